"""The rows of the CSV files."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import permutations

from pcdet.reports.comparison.runs import Group, Variant
from pcdet.reports.comparison.savings import saving
from pcdet.reports.comparison.standings import estimate
from pcdet.reports.measures import Budget, class_ap, mean_ap
from pcdet.reports.tables import Row, as_csv


def csv_files(groups: Sequence[Group], budgets: Sequence[Sequence[Budget]]) -> dict[str, str]:
    """`budgets` has those of each group's tables."""
    at_budget = (
        row for group, each in zip(groups, budgets, strict=True) for one in each for row in _budget_rows(group, one)
    )
    pair = ["strategy", "reference"]
    return {
        "results.csv": as_csv(list(_result_rows(groups)), ["strategy", "seed", "round", "frames", "boxes", "map"]),
        "at_budget.csv": as_csv(list(at_budget), ["strategy"]),
        "savings.csv": as_csv([row for group in groups for row in _saving_rows(group)], pair),
        "savings_by_seed.csv": as_csv([row for group in groups for row in _seed_rows(group)], pair),
    }


def _budget_rows(group: Group, budget: Budget) -> Iterator[Row]:
    measures = {"map": mean_ap} | {f"ap_{name}": class_ap(name) for name in group.scored_classes}
    for level in group.metric.levels:
        measures[f"mean{level.suffix}"] = group.metric.measure(level, group.scored_classes)
        measures |= {name + level.suffix: group.metric.measure(level, [name]) for name in group.scored_classes}
    for variant in group.variants:
        for name, measure in measures.items():
            found = estimate(variant, measure, budget)
            figures = {"mean": found.mean, "std": found.spread, "seeds": found.seeds}
            place: Row = {"queried": budget.amount, "unit": budget.unit}
            yield {"strategy": variant.name, **place, "measure": name, **figures, **_origin(group)}


def _result_rows(groups: Sequence[Group]) -> Iterator[Row]:
    """A name that several groups use gets its group's number, so that grouping by `strategy` mixes nothing."""
    uses = Counter(member.name for group in groups for member in group.members)
    for group in groups:
        for member in group.members:
            name = member.name if uses[member.name] == 1 else f"{member.name} (group {group.number})"
            for run in member.runs:
                for one in run.rounds:
                    figures = run.summary.figures(one)
                    seconds = {f"{stage}_seconds": spent for stage, spent in one.seconds.items()}
                    yield {"strategy": name, "seed": run.seed, **figures, **seconds, **_origin(group), **one.metrics}


def _origin(group: Group) -> Row:
    return {"group": group.number, "simulated": str(group.simulated).lower()}


def _saving_rows(group: Group) -> Iterator[Row]:
    for variant, reference in permutations(group.variants, 2):
        found = saving(variant, reference, group.cost)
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
            **_origin(group),
        }


def _seed_rows(group: Group) -> Iterator[Row]:
    for variant, reference in permutations(group.variants, 2):
        for seed in saving(variant, reference, group.cost).by_seed:
            yield {
                **_pair(variant, reference),
                "seed": seed.seed,
                "target_map": seed.target,
                "boxes_needed": seed.needs,
                "reference_boxes": seed.reference.spent,
                "share_of_reference_boxes": seed.share_of_spent,
                "reference_boxes_needed": seed.reference_needs,
                "boxes_saved": None if seed.is_void else seed.saved,
                "boxes_spent": seed.ours.spent,
                "falls_back": str(seed.ours.falls_back(seed.target)).lower(),
                **_origin(group),
            }


def _pair(variant: Variant, reference: Variant) -> Row:
    return {"strategy": variant.name, "reference": reference.name}
