"""The boxes saved against Random, in words and tables."""

from collections.abc import Iterator, Mapping

from pcdet.reports.comparison.runs import Group, Variant
from pcdet.reports.comparison.savings import Race, Saving, baseline, saving
from pcdet.reports.page import Note
from pcdet.reports.tables import NOTHING, Table, number

_METHOD = (
    "In each seed, both curves are read where they first reach the target, linearly between rounds, so Random "
    "needs fewer boxes than it bought if it was as good earlier. Figures are "
    "means over seeds, with Student's 95% interval where there are two or more. Boxes are queried boxes."
)
_REMARKS = {
    "void": "A seed is void if Random was at the target before it queried a box.",
    "never": "If any seed never reaches the target, only a bound is known: it would need more boxes than it bought.",
    "*": "* The curve later falls below the target again, so its first crossing may be luck.",
}


def savings_blocks(group: Group) -> Iterator[Table | Note]:
    references = {variant: other for variant in group.variants if (other := baseline(variant, group))}
    if not references:
        lacking = "strategy besides Random" if any(one.first.is_random for one in group.variants) else "run of Random"
        yield Note(f"There is no {lacking} to compare. savings.csv compares every pair of strategies that there is.")
        return
    if len([variant for variant in group.variants if variant.first.is_random]) > 1:
        yield Note("Each is held against:", [f"{one.name}: {other.name}" for one, other in references.items()])
    savings = {variant: saving(variant, other) for variant, other in references.items()}
    yield _table("Boxes saved in reaching Random's final mAP", savings, _METHOD)
    short = [variant for variant, found in savings.items() if found.reached < len(found.counted)]
    if short:
        lower = {variant: saving(variant, references[variant], lower_final=True) for variant in short}
        note = "For those that stop short of Random's final mAP, each seed's target is the lower of the two final mAPs."
        yield _table("Boxes saved in reaching the lower final mAP", lower, f"{note} {_METHOD}")


def _table(title: str, savings: Mapping[Variant, Saving], note: str) -> Table:
    header = ["Strategy", "Seeds that reach it", "Random needs", "Boxes saved", "Share", "By seed"]
    rows = [[variant.name, *_cells(found)] for variant, found in savings.items()]
    remarks = (remark for mark, remark in _REMARKS.items() if any(mark in row[-1] for row in rows))
    return Table(title, header, rows, " ".join([note, *remarks]))


def _cells(found: Saving) -> list[str]:
    by_seed = "; ".join(map(_outcome, found.races)) or "no seed in common"
    if (needs := found.reference_needs) is None or (most := found.boxes_at_most) is None:
        return [*[NOTHING] * 4, by_seed]
    bound = "" if found.is_known else "under "
    saved = found.boxes.with_interval(",.0f") if found.is_known else bound + number(most, ",.0f")
    share = bound + number(most / needs, ".0%")
    return [f"{found.reached} of {len(found.counted)}", f"{needs:,.0f}", saved, share, by_seed]


def _outcome(race: Race) -> str:
    if race.is_void or race.saved is None:
        return "void" if race.is_void else "never"
    return number(race.saved, ",.0f") + "*" * race.ours.falls_back(race.target)
