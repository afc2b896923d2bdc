"""The rows of the CSV files."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import permutations

from pcdet.reports.comparison.runs import Group, Variant
from pcdet.reports.comparison.savings import saving
from pcdet.reports.exports import Row
from pcdet.reports.publishing import round_figures


def result_rows(groups: Sequence[Group]) -> Iterator[Row]:
    """A name that several groups use gets its group's number, so that grouping by `strategy` mixes nothing."""
    uses = Counter(member.name for group in groups for member in group.members)
    for group in groups:
        for member in group.members:
            name = member.name if uses[member.name] == 1 else f"{member.name} (group {group.number})"
            for run in member.runs:
                for one in run.rounds:
                    overall = {"round": one.index, "frames": one.frames, "boxes": None, "map": one.mean_ap}
                    class_ap = {f"ap_{name}": ap for name, ap in one.class_ap.items()}
                    figures = overall | class_ap if run.supervised else round_figures(run.summary, one)
                    seconds = {f"{stage}_seconds": spent for stage, spent in one.seconds.items()}
                    yield {"strategy": name, "seed": run.seed, **figures, **seconds, **origin(group), **one.metrics}


def origin(group: Group) -> Row:
    return {"group": group.number, "simulated": str(group.simulated).lower()}


def saving_rows(group: Group) -> Iterator[Row]:
    for variant, reference in permutations(group.variants, 2):
        found = saving(variant, reference)
        share, boxes = found.share_of_spent, found.boxes
        yield {
            **_pair(variant, reference),
            "seeds": len(found.counted),
            "seeds_reached": found.reached,
            "share_of_reference_boxes": share.mean,
            **dict(zip(("share_low", "share_high"), share.interval or (None, None), strict=True)),
            "boxes_saved": boxes.mean,
            **dict(zip(("saved_low", "saved_high"), boxes.interval or (None, None), strict=True)),
            "boxes_saved_at_most": None if found.is_known else found.boxes_at_most,
            **origin(group),
        }


def race_rows(group: Group) -> Iterator[Row]:
    for variant, reference in permutations(group.variants, 2):
        for race in saving(variant, reference).races:
            yield {
                **_pair(variant, reference),
                "seed": race.seed,
                "target_map": race.target,
                "boxes_needed": race.needs,
                "reference_boxes": race.reference.spent,
                "share_of_reference_boxes": race.share_of_spent,
                "reference_boxes_needed": race.reference_needs,
                "boxes_saved": None if race.is_void else race.saved,
                "boxes_spent": race.ours.spent,
                "falls_back": str(race.ours.falls_back(race.target)).lower(),
                **origin(group),
            }


def _pair(variant: Variant, reference: Variant) -> Row:
    return {"strategy": variant.name, "reference": reference.name}
