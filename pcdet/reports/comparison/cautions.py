"""What a reader must know before trusting a report's figures."""

from collections.abc import Iterator, Sequence

from pcdet.evaluation.scores import SIMULATED_NOTE
from pcdet.reports.comparison.grouping import differing_keys, obstacles
from pcdet.reports.comparison.runs import STRATEGY_KEYS, Group, LeftOut
from pcdet.reports.page import Note

_MAX_NAMED = 6


def cautions(group: Group, groups: Sequence[Group], left_out: Sequence[LeftOut]) -> Iterator[Note]:
    """Those about the whole report come with its first group."""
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
