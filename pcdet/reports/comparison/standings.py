"""AP at a budget: ours, and the published figures beside it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from pcdet.reports.comparison.published import PaperProtocol, PublishedRow, Results
from pcdet.reports.comparison.runs import Group, Variant
from pcdet.reports.comparison.savings import baseline, gain
from pcdet.reports.estimates import Estimate
from pcdet.reports.measures import FRAMES, Budget, Cost, Measure, class_ap, mean_ap
from pcdet.reports.tables import NOTHING, Table

_METHOD = (
    "Each seed is interpolated linearly between its two nearest rounds, and a seed "
    "that stops short is left out, never extrapolated."
)


@dataclass(frozen=True)
class Column:
    heading: str
    level: str
    measure: Measure
    is_headline: bool


def default_budget(group: Group, protocol: PaperProtocol | None) -> Budget:
    """The runs' own box budget, else a published one, else a round figure. Every finished run reaches it."""
    reach = _common_reach(group, group.cost)
    own = [run.config.active.box_budget for variant in group.variants for run in variant.runs]
    published = [table.at.amount for table in _published(group, protocol) if table.at.cost is group.cost]
    step = 10 ** max(0, len(str(reach)) - 2)
    amounts = (amount for amount in (*own, *published) if amount and amount <= reach)
    return Budget(group.cost.unit, next(amounts, reach // step * step))


def last_common_frames(group: Group) -> Budget:
    return Budget("frames", _common_reach(group, FRAMES))


def _common_reach(group: Group, cost: Cost) -> int:
    """A run that broke off early does not hold the others back."""
    begun = [run.summary for variant in group.variants for run in variant.runs if len(run.rounds) > 1]
    return min((int(cost.spent(run, run.last)) for run in [run for run in begun if run.finished] or begun), default=0)


def estimate(member: Variant, measure: Measure, budget: Budget) -> Estimate:
    """Training on all labels has one figure, whatever the budget."""
    if member.first.supervised:
        return Estimate.of(measure(run.summary.last) for run in member.runs)
    return Estimate.of(budget.read(run.summary, measure) for run in member.runs)


def columns(group: Group) -> list[Column]:
    """Each class at each difficulty, then the class means in each kind of AP."""
    metric, classes = group.metric, group.scored_classes
    each = [
        Column(name, level.name, metric.measure(level, [name]), False) for name in classes for level in metric.plotted
    ]
    return each + [
        Column(f"Mean {level.kind}", level.name, metric.measure(level, classes), level.suffix == metric.headline)
        for level in metric.levels
    ]


def main_table(group: Group, budget: Budget, protocol: PaperProtocol | None) -> Table:
    optional = {
        "Gain over Random": [_gain(member, group, budget) for member in group.members],
        "Published": [_published_map(member, group, budget, protocol) for member in group.members],
    }
    shown = {name: cells for name, cells in optional.items() if set(cells[: len(group.variants) or None]) != {NOTHING}}
    measures = [mean_ap, *map(class_ap, group.scored_classes)]
    rows = [
        [member.name, _seeds(member, budget), *(estimate(member, one, budget).with_spread() for one in measures), *rest]
        for member, *rest in zip(group.members, *shown.values(), strict=True)
    ]
    note = f"The score is {group.metric.description}, in percent: mean ± standard deviation over seeds."
    note += _method(group, budget)
    ends = [budget.cost.spent(run.summary, run.summary.last) for variant in group.variants for run in variant.runs]
    if ends and min(ends) < budget.amount:
        note += f" The shortest run ends at {min(ends):,} {budget.cost.noun}, and the longest at {max(ends):,}."
    if "Gain over Random" in shown:
        note += " The gain in mAP is paired by seed, with its 95% interval."
    title = f"AP at {budget}" if group.variants else "AP with all labels"
    return Table(title, ["Strategy", "Seeds", "mAP", *group.scored_classes, *shown], rows, note)


def level_table(group: Group, budget: Budget) -> Table:
    shown = columns(group)
    rows = [[member.name, *_means(member, shown, budget)] for member in group.members]
    title = f"AP by class and {group.metric.aspect}" + f" at {budget}" * bool(group.variants)
    return _wide(title, shown, rows, f"Means over seeds.{_method(group, budget)}")


def published_tables(group: Group, protocol: PaperProtocol | None) -> Iterator[Table]:
    for table, matches in _published(group, protocol).items():
        shown = [column for column in columns(group) if column.heading in matches[0][1].ap]
        rows = []
        for member, row in matches:
            theirs = (figure for heading in dict.fromkeys(one.heading for one in shown) for figure in row.ap[heading])
            rows.append([f"{member.name}, ours (seeds: {_seeds(member, table.at)})", *_means(member, shown, table.at)])
            rows.append([f"{member.name}, published", *(f"{figure:.2f}" for figure in theirs)])
        title = "Ours and the published AP" + f" at {table.at}" * bool(group.variants)
        yield _wide(title, shown, rows, f"From {table.source}.{_method(group, table.at)}")


def _published(group: Group, protocol: PaperProtocol | None) -> dict[Results, list[tuple[Variant, PublishedRow]]]:
    found: dict[Results, list[tuple[Variant, PublishedRow]]] = (
        {table: [] for table in protocol.tables} if protocol else {}
    )
    for member in group.members:
        for table, row in protocol.figures(member) if protocol else ():
            found[table].append((member, row))
    return {table: matches for table, matches in found.items() if matches}


def _published_map(member: Variant, group: Group, budget: Budget, protocol: PaperProtocol | None) -> str:
    for table, row in protocol.figures(member) if protocol else ():
        if table.at == budget or member.first.supervised:
            heading = next(column.heading for column in columns(group) if column.is_headline)
            levels = [column.is_headline for column in columns(group) if column.heading == heading]
            return f"{row.ap[heading][levels.index(True)]:.2f}"
    return NOTHING


def _method(group: Group, budget: Budget) -> str:
    return f" {budget.cost.method} {_METHOD}" if group.variants else ""


def _gain(member: Variant, group: Group, budget: Budget) -> str:
    reference = None if member.first.supervised else baseline(member, group)
    return gain(member, reference, budget).with_interval("+.2f") if reference else NOTHING


def _seeds(member: Variant, budget: Budget) -> str:
    seeds = estimate(member, mean_ap, budget).seeds
    return str(seeds) if seeds == len(member.runs) else f"{seeds} of {len(member.runs)}"


def _means(member: Variant, shown: Sequence[Column], budget: Budget) -> list[str]:
    means = (estimate(member, column.measure, budget).mean for column in shown)
    return [NOTHING if mean is None else f"{mean:.2f}" for mean in means]


def _wide(title: str, shown: Sequence[Column], rows: Sequence[Sequence[str]], note: str) -> Table:
    header = ["Strategy", *(column.level.replace("moderate", "mod.") for column in shown)]
    return Table(title, header, rows, note, groups=["", *(column.heading for column in shown)])
