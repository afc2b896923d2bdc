"""The boxes that one variant saves against another, seed by seed."""

from dataclasses import dataclass

from pcdet.reports.comparison.runs import Group, Run, Variant
from pcdet.reports.estimates import Curve, Estimate
from pcdet.reports.measures import BOXES, Budget, mean_ap


@dataclass(frozen=True)
class Race:
    """One seed's two curves, of mAP against queried boxes, and the mAP that they race to."""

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
        """Of all the reference's queried boxes."""
        return (
            None
            if self.needs is None or self.is_void or not self.reference.spent
            else self.needs / self.reference.spent
        )


@dataclass(frozen=True)
class Saving:
    """Leaving out the seeds that miss the target would flatter, so with any of them there is only a bound."""

    races: tuple[Race, ...]

    @property
    def counted(self) -> list[Race]:
        return [race for race in self.races if not race.is_void]

    @property
    def reached(self) -> int:
        return sum(race.needs is not None for race in self.counted)

    @property
    def is_known(self) -> bool:
        return 0 < self.reached == len(self.counted)

    @property
    def boxes(self) -> Estimate:
        return Estimate.of(race.saved for race in self.counted if self.is_known)

    @property
    def share_of_spent(self) -> Estimate:
        return Estimate.of(race.share_of_spent for race in self.counted if self.is_known)

    @property
    def boxes_at_most(self) -> float | None:
        return Estimate.of(race.saved_at_most for race in self.counted).mean

    @property
    def reference_needs(self) -> float | None:
        return Estimate.of(race.reference_needs for race in self.counted).mean


def saving(variant: Variant, reference: Variant, lower_final: bool = False) -> Saving:
    """The target is the reference's final mAP or, with `lower_final`, the lower of the two, which both reach."""
    races = []
    for run, other in _pairs(variant, reference):
        ours, theirs = (BOXES.curve(one.summary, mean_ap) for one in (run, other))
        if ours.points and theirs.points:
            races.append(Race(run.seed, ours, theirs, min(ours.final, theirs.final) if lower_final else theirs.final))
    return Saving(tuple(races))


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
