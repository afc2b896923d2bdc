"""How a group's runs were made, and what a reader must know before trusting their figures."""

from collections.abc import Iterable, Iterator, Sequence
from statistics import fmean

from pcdet.evaluation.scores import SIMULATED_NOTE
from pcdet.reports.comparison.grouping import differing_keys, obstacles, spell
from pcdet.reports.comparison.published import Departure, PaperProtocol
from pcdet.reports.comparison.runs import STRATEGY_KEYS, Group, LeftOut, Run, Variant
from pcdet.reports.page import Block, Listing, Note
from pcdet.reports.tables import NOTHING, Table, duration, printable

_MAX_NAMED = 6
_ALWAYS = (
    "Selection never sees the pool's labels. The CRB and STONE codes sample RoIs against its true boxes.",
    "Detections for selection come from a pass without dropout. The code takes its last random pass.",
    "Each round starts with a new optimiser. The code carries the old one's state over.",
    "BatchNorm's statistics are estimated afresh at the end of each training.",
    "Padding is never sampled as a RoI, and background RoIs are drawn without replacement.",
)
_BY_STRATEGY = {
    "badge": "BADGE follows its paper. In the released code, its picks index another ordering of the pool.",
    "coreset": "Coreset follows its paper. The released code uses the mean distance, not the least.",
    "mc_reg": "MC-reg follows its paper. The released code does not run.",
    "crb": "CRB's densities are compared on 400 points across the target's range, a grid that is ours.",
    "stone": "STONE's first stage and its sizes are our reading of the paper, from which the released code differs.",
    "kecor": "KECOR's proxy learns targets assigned to its own RoIs. The code pairs them with other RoIs' targets.",
}


def cautions(group: Group, groups: Sequence[Group], left_out: Sequence[LeftOut]) -> Iterator[Note]:
    """The warnings for a group. Those about the whole report come with its first."""
    if group is groups[0] and len(groups) > 1:
        others = [
            f"Group {one.number} differs in {_some(obstacles(group.runs[0], one.runs[0]))}." for one in groups[1:]
        ]
        yield Note(
            f"The runs cannot all be compared, so they form {len(groups)} groups, each reported apart.", others, True
        )
    if group is groups[0] and left_out:
        yield Note("These folders are left out:", list(map(str, left_out)), True)
    members = group.members
    if unfinished := [
        f"{one.name}, seed {run.seed}: {run.state}" for one in members for run in one.runs if not run.finished
    ]:
        yield Note("Some runs are not finished. Their finished rounds count.", unfinished, True)
    firsts = [variant.first for variant in group.variants]
    if keys := [key for key in differing_keys(firsts) if not key.startswith(STRATEGY_KEYS)]:
        yield Note(f"These runs differ in more than their strategies: in {_some(keys)}.", warning=True)
    named = (
        (one.name, note) for one in members for run in one.runs for each in run.rounds for note in each.selection_notes
    )
    if notes := [f"{name}: {note}" for name, note in dict.fromkeys(named)]:
        yield Note("In some rounds, a strategy could not work as it should:", notes, True)
    roots = dict.fromkeys(str(run.config.data.root.resolve()) for run in group.runs)
    if len(roots) > 1 and not all(run.validation for run in group.runs):
        text = (
            "The runs name several data folders. Their frame ids agree, so they are taken for copies of one data set:"
        )
        yield Note(text, list(roots), True)


def metric_notes(group: Group) -> Iterator[Note]:
    notes = dict.fromkeys(note for run in group.runs for note in run.summary.ap_notes if note != SIMULATED_NOTE)
    return (Note(f"Note: {note.removeprefix('* ')}") for note in notes)


def _some(names: Sequence[str]) -> str:
    more = len(names) - _MAX_NAMED
    return ", ".join(names[:_MAX_NAMED]) + f" and {more} more" * (more > 0) if names else "the data"


def time_table(group: Group) -> Table:
    rows = []
    for variant in group.variants:
        stages = variant.first.summary.last.seconds
        spent = [fmean(sum(one.seconds[stage] for one in run.rounds) for run in variant.runs) for stage in stages]
        selections = [one.seconds["select"] for run in variant.runs for one in run.rounds[1:]]
        each = duration(fmean(selections)) if selections else NOTHING
        rows.append([variant.name, *map(duration, [*spent, sum(spent)]), each])
    header = ["Strategy", *map(str.capitalize, stages), "Total", "One selection"]
    note = "Wall time of a run's finished rounds: means over seeds. Where runs share round 0, it counts in each."
    return Table("Time per stage", header, rows, note)


def versions_table(group: Group) -> Table:
    users: dict[str, list[Run]] = {}
    for run in group.runs:
        for versions in run.versions:
            users.setdefault(str(versions or "Not recorded"), []).append(run)
    rows = [[versions, _who(group, runs)] for versions, runs in users.items()]
    return Table("Versions", ["Trained with", "Runs"], rows, prose=True)


def run_listing(group: Group) -> Listing:
    lines = (f"{one.name}, seed {run.seed}, {run.state}: {run.folder}" for one in group.members for run in one.runs)
    return Listing("The folders of the runs", "\n".join(map(printable, lines)))


def differences_table(group: Group) -> Table | None:
    """How each variant's settings differ from those of the first."""
    first, rows = group.members[0], []
    for member in group.members:
        keys = [key for key in differing_keys([first.first, member.first]) if not key.startswith(STRATEGY_KEYS)]
        keys = [key for key in keys if not (member.first.supervised and key.startswith("active."))]
        changes = {**member.first.options, **{key: member.first.value_of(key) for key in keys}}
        if changes:
            listed = ", ".join(f"{key}={spell(value, 'none')}" for key, value in changes.items())
            rows.append([member.name, member.first.strategy, listed])
    note = f"Listed are options that are not the strategy's defaults, and settings that are not {first.name}'s."
    return Table("Variants", ["Name", "Strategy", "Settings"], rows, note, prose=True) if rows else None


def departure_blocks(group: Group, protocol: PaperProtocol | None) -> Iterator[Block]:
    if protocol is None:
        yield Note("The papers use KITTI and Waymo. They have no protocol for these data, and no figure to compare.")
    else:
        yield from _setting_departures(group, protocol)
    strategies = dict.fromkeys(run.strategy for run in group.runs)
    own = [_BY_STRATEGY[name] for name in strategies if name in _BY_STRATEGY]
    yield Note("Whatever the settings, pcdet departs from the released code in these ways:", [*_ALWAYS, *own])


def _setting_departures(group: Group, protocol: PaperProtocol) -> Iterator[Block]:
    users: dict[Departure, list[Run]] = {}
    for variant in group.members:
        seeds = [Departure("Seeds", "3", str(len(variant.runs)), True)] * (len(variant.runs) != 3)
        for run in variant.runs:
            for departure in [*protocol.departures(run), *(() if run.supervised else seeds)]:
                users.setdefault(departure, []).append(run)
    rows = [[one.what + " *" * one.harmless, one.published, one.here, _who(group, runs)] for one, runs in users.items()]
    network = [row for row in rows if row[0].startswith("model.") and row[0] != "model.name"]
    if folded := len(network) > 5:
        rows = [
            *(row for row in rows if row not in network),
            ["model", "", f"{len(network)} settings differ", "see below"],
        ]
    note = f"The nearest published protocol is that of the config {protocol.config}. "
    note += "A departure withholds the published figures, unless it is marked *."
    header = ["Setting", "Published", "Here", "Runs"]
    yield Table("Departures from the published protocol", header, rows, note, prose=True) if rows else Note("None.")
    if folded:
        lines = (f"{what}: {published} -> {here} ({who})" for what, published, here, who in network)
        yield Listing("The model's departures", "\n".join(lines))


def _who(group: Group, runs: Sequence[Run]) -> str:
    if len(runs) == len(group.runs):
        return "all"
    if runs == [run for variant in group.variants for run in variant.runs] and len(group.variants) > 1:
        return "every strategy"
    return ", ".join(_parts(group.members, runs))


def _parts(members: Iterable[Variant], runs: Sequence[Run]) -> Iterator[str]:
    for member in members:
        if seeds := [str(run.seed) for run in member.runs if run in runs]:
            yield member.name + ("" if len(seeds) == len(member.runs) else f" (seed {', '.join(seeds)})")
