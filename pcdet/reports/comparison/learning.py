"""A group's learning curves."""

import math
from collections.abc import Iterator, Mapping
from itertools import chain, count, zip_longest

from matplotlib.figure import Figure

from pcdet.reports.comparison.runs import Group, Variant
from pcdet.reports.estimates import Estimate
from pcdet.reports.figures import INK, QUIET, Line, Look, Panel, Point, nth_look, plot_curves
from pcdet.reports.measures import FRAMES, Cost, Measure, class_ap, mean_ap

MAX_CLASSES, MAX_LEVELS = 12, 5

_ORDER = (
    *("crb", "stone", "thrift", "entropy", "coreset", "badge"),
    *("llal", "mc_mi", "mc_reg", "ltc", "consensus", "bait", "kecor", "ddfh"),
)
_OWN_LOOKS = {"random": Look(INK, "o", width=1.4), **{name: nth_look(index) for index, name in enumerate(_ORDER)}}


def looks(group: Group) -> Mapping[Variant, Look]:
    """A built-in strategy looks the same in every report. Its further variants, and plugins, take what is free."""
    chosen: dict[Variant, Look] = {}
    for variant in sorted(group.variants, key=lambda one: (one.name != one.first.strategy, len(one.first.options))):
        if (look := _OWN_LOOKS.get(variant.first.strategy)) and look not in chosen.values():
            chosen[variant] = look
    free = (look for look in map(nth_look, count()) if look not in chosen.values())
    variants = {variant: chosen.get(variant) or next(free) for variant in group.variants}
    colours = chain([QUIET], (look.colour for look in free))
    return variants | {ceiling: Look(next(colours), "", ":") for ceiling in group.ceilings}


def plot_headline(group: Group) -> Figure:
    panels = [Panel(list(_lines(group, cost, mean_ap)), cost.label, "mAP (%)") for cost in (group.cost, FRAMES)]
    return plot_curves([panels], 2.1, group.simulated)


def plot_classes(group: Group, cost: Cost) -> Figure:
    """A row for each class and one for their mean; a column for each difficulty."""
    metric, classes = group.metric, group.scored_classes
    rows = [(name, [name]) for name in classes[:MAX_CLASSES]] + [("Mean", classes)] * (len(classes) > 1)
    if metric.levels:
        grid = [
            [
                Panel(list(_lines(group, cost, metric.measure(level, names))), cost.label, f"{title} (%)", level.title)
                for level in metric.plotted[:MAX_LEVELS]
            ]
            for title, names in rows
        ]
    else:
        grid = [
            [Panel(list(_lines(group, cost, class_ap(name))), cost.label, f"{name} (%)")]
            for name in classes[:MAX_CLASSES]
        ]
    return plot_curves(grid, 1.3, group.simulated)


def _lines(group: Group, cost: Cost, measure: Measure) -> Iterator[Line]:
    """A point is one round's mean over the seeds that have finished it."""
    for member, look in looks(group).items():
        points = []
        for rounds in zip_longest(*(cost.curve(run.summary, measure).points for run in member.runs)):
            costs, values = map(Estimate, zip(*filter(None, rounds), strict=True))
            spread = math.nan if values.spread is None else values.spread
            points.append(Point(costs.mean or 0, values.mean or 0, spread, complete=all(rounds)))
        yield Line(member.name, look, points, level=member.first.supervised)
