"""The boxes that one variant saves against another, seed by seed."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from pcdet.reports.comparison.runs import Group, Run, Variant
from pcdet.reports.estimates import Curve, Estimate
from pcdet.reports.measures import Budget, Cost, mean_ap
from pcdet.reports.page import Note
from pcdet.reports.tables import NOTHING, Table, number

_METHOD = (
    "In each seed, both curves are read where they first reach the target, linearly between rounds, so Random "
    "needs fewer boxes than it bought if it was as good earlier. Figures are "
    "means over seeds, with Student's 95% interval where there are two or more."
)
_REMARKS = {
    "void": "A seed is void if Random was at the target before it queried a box.",
    "never": "If any seed never reaches the target, only a bound is known: it would need more boxes than it bought.",
    "*": "* The curve later falls below the target again, so its first crossing may be luck.",
}


@dataclass(frozen=True)
class SeedSaving:
    """One seed's two curves, of mAP against boxes, and the mAP that they are to reach."""

    seed: int
    ours: Curve
    reference: Curve
    target: float

    @property
    def needs(self) -> float | None:
        return self.ours.cost_to_reach(self.target)

    @property
    def reference_needs(self) -> float:
        """Less than it spent, if it was as good earlier. So a curve saves nothing against itself."""
        return self.reference.cost_to_reach(self.target) or 0.0

    @property
    def is_void(self) -> bool:
        """The reference needed no box for the target, so there is nothing to save."""
        return not self.reference_needs

    @property
    def saved(self) -> float | None:
        return None if self.needs is None else self.reference_needs - self.needs

    @property
    def saved_at_most(self) -> float:
        """A curve that never gets there would need more than it has spent."""
        return self.reference_needs - (self.ours.spent if self.needs is None else self.needs)

    @property
    def share_of_spent(self) -> float | None:
        """The boxes needed, as a share of all that the reference queried."""
        return (
            None
            if self.needs is None or self.is_void or not self.reference.spent
            else self.needs / self.reference.spent
        )


@dataclass(frozen=True)
class Saving:
    """Leaving out the seeds that miss the target would flatter, so with any of them there is only a bound."""

    by_seed: tuple[SeedSaving, ...]

    @property
    def counted(self) -> list[SeedSaving]:
        return [seed for seed in self.by_seed if not seed.is_void]

    @property
    def reached(self) -> int:
        return sum(seed.needs is not None for seed in self.counted)

    @property
    def is_known(self) -> bool:
        return 0 < self.reached == len(self.counted)

    @property
    def boxes(self) -> Estimate:
        return Estimate.of(seed.saved for seed in self.counted if self.is_known)

    @property
    def share_of_spent(self) -> Estimate:
        return Estimate.of(seed.share_of_spent for seed in self.counted if self.is_known)

    @property
    def boxes_at_most(self) -> float | None:
        return Estimate.of(seed.saved_at_most for seed in self.counted).mean

    @property
    def reference_needs(self) -> float | None:
        return Estimate.of(seed.reference_needs for seed in self.counted).mean


def saving(variant: Variant, reference: Variant, cost: Cost, lower_final: bool = False) -> Saving:
    """The target is the reference's final mAP or, with `lower_final`, the lower of the two, which both reach."""
    by_seed = []
    for run, other in _pairs(variant, reference):
        ours, theirs = (cost.curve(one.summary, mean_ap) for one in (run, other))
        if ours.points and theirs.points:
            by_seed.append(
                SeedSaving(run.seed, ours, theirs, min(ours.final, theirs.final) if lower_final else theirs.final)
            )
    return Saving(tuple(by_seed))


def gain(variant: Variant, reference: Variant, budget: Budget) -> Estimate:
    """The variant's mAP less the reference's, in the seeds where both reach the budget."""
    pairs = ([budget.read(run.summary, mean_ap) for run in pair] for pair in _pairs(variant, reference))
    return Estimate.of(ours - theirs for ours, theirs in pairs if ours is not None and theirs is not None)


def baseline(variant: Variant, group: Group) -> Variant | None:
    """The Random that is most like it in its other settings. A Random that trains differently gets the plain one."""

    def differing(other: Variant) -> list[str]:
        return [key for key, value in variant.first.settings.items() if other.first.settings.get(key) != value]

    randoms = [one for one in group.variants if one.first.is_random]
    if variant in randoms:
        plain = (one for one in randoms if one.name == "random" and one is not variant)
        randoms = [one for one in plain if not any(key.startswith("active.") for key in differing(one))]
    return min(randoms, key=lambda one: len(differing(one)), default=None)


def _pairs(variant: Variant, reference: Variant) -> list[tuple[Run, Run]]:
    by_seed = {run.seed: run for run in reference.runs}
    return [(run, by_seed[run.seed]) for run in variant.runs if run.seed in by_seed]


def savings_blocks(group: Group) -> Iterator[Table | Note]:
    references = {variant: other for variant in group.variants if (other := baseline(variant, group))}
    if not references:
        lacking = "strategy besides Random" if any(one.first.is_random for one in group.variants) else "run of Random"
        yield Note(f"There is no {lacking} to compare. savings.csv compares every pair of strategies that there is.")
        return
    if len([variant for variant in group.variants if variant.first.is_random]) > 1:
        yield Note("Each is held against:", [f"{one.name}: {other.name}" for one, other in references.items()])
    savings = {variant: saving(variant, other, group.cost) for variant, other in references.items()}
    yield _table("Boxes saved in reaching Random's final mAP", savings, f"{_METHOD} {group.cost.method}")
    short = [variant for variant, found in savings.items() if found.reached < len(found.counted)]
    if short:
        lower = {variant: saving(variant, references[variant], group.cost, lower_final=True) for variant in short}
        note = "For those that stop short of Random's final mAP, each seed's target is the lower of the two final mAPs."
        yield _table("Boxes saved in reaching the lower final mAP", lower, f"{note} {_METHOD} {group.cost.method}")


def _table(title: str, savings: Mapping[Variant, Saving], note: str) -> Table:
    header = ["Strategy", "Seeds that reach it", "Random needs", "Boxes saved", "Share", "By seed"]
    rows = [[variant.name, *_cells(found)] for variant, found in savings.items()]
    remarks = (remark for mark, remark in _REMARKS.items() if any(mark in row[-1] for row in rows))
    return Table(title, header, rows, " ".join([note, *remarks]))


def _cells(found: Saving) -> list[str]:
    by_seed = "; ".join(map(_outcome, found.by_seed)) or "no seed in common"
    if (needs := found.reference_needs) is None or (most := found.boxes_at_most) is None:
        return [*[NOTHING] * 4, by_seed]
    bound = "" if found.is_known else "under "
    saved = found.boxes.with_interval(",.0f") if found.is_known else bound + number(most, ",.0f")
    share = bound + number(most / needs, ".0%")
    return [f"{found.reached} of {len(found.counted)}", f"{needs:,.0f}", saved, share, by_seed]


def _outcome(seed: SeedSaving) -> str:
    if seed.is_void or seed.saved is None:
        return "void" if seed.is_void else "never"
    return number(seed.saved, ",.0f") + "*" * seed.ours.falls_back(seed.target)
