"""What is plotted against what: the AP figures that each metric has, and the costs."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from statistics import fmean

from pcdet.datasets.kitti_format.objects import kitti_name
from pcdet.reports.estimates import Curve
from pcdet.reports.summary import RoundSummary, RunSummary

Measure = Callable[[RoundSummary], float | None]


@dataclass(frozen=True)
class Cost:
    unit: str
    spent: Callable[[RunSummary, RoundSummary], float]
    noun: str
    method: str = "The initial set is not counted."

    @property
    def label(self) -> str:
        return self.noun.capitalize()

    def curve(self, run: RunSummary, measure: Measure) -> Curve:
        values = ((one, measure(one)) for one in run.rounds)
        return Curve(tuple((self.spent(run, one), value) for one, value in values if value is not None))


BOXES = Cost("boxes", RunSummary.queried_boxes, "queried boxes")
FRAMES = Cost("frames", RunSummary.queried_frames, "queried frames")
COST = Cost(
    "cost",
    RunSummary.cost,
    "boxes in all",
    "Every box counts, the initial ones too, and an empty region counts as a part of one.",
)


def box_cost(runs: Iterable[RunSummary]) -> Cost:
    """As the papers count, unless a run buys single boxes. Its initial set may then be a large part of all."""
    return COST if any(run.buys_boxes for run in runs) else BOXES


@dataclass(frozen=True)
class Budget:
    unit: str
    amount: int

    @property
    def cost(self) -> Cost:
        return next(cost for cost in (BOXES, FRAMES, COST) if cost.unit == self.unit)

    def read(self, run: RunSummary, measure: Measure) -> float | None:
        return self.cost.curve(run, measure).at(self.amount)

    def __str__(self) -> str:
        return f"{self.amount:,} {self.cost.noun}"


def mean_ap(one: RoundSummary) -> float | None:
    return one.mean_ap


def class_ap(name: str) -> Measure:
    return lambda one: one.class_ap.get(name)


@dataclass(frozen=True)
class Level:
    """A difficulty or a range of distances, in one kind of AP."""

    kind: str
    name: str
    suffix: str
    """A key of metrics.json is a class's name and this."""

    @property
    def title(self) -> str:
        return f"{self.kind}, {self.name}"


@dataclass(frozen=True)
class Metric:
    description: str
    levels: tuple[Level, ...] = ()
    """Those of the first kind are plotted."""
    headline: str = ""
    """The suffix of the level that mAP averages."""
    spell: Callable[[str], str] = str
    """This turns a class's name in the config into that in metrics.json."""
    aspect: str = "difficulty"
    """What its levels differ in."""

    @property
    def plotted(self) -> list[Level]:
        return [level for level in self.levels if level.kind == self.levels[0].kind]

    def figures(self, metrics: Mapping[str, float], classes: Iterable[str], suffix: str) -> dict[str, float]:
        return {name: metrics[key] for name in classes if (key := self.spell(name) + suffix) in metrics}

    def measure(self, level: Level, classes: Iterable[str]) -> Measure:
        """The mean over those of the classes that were scored."""

        def mean(one: RoundSummary) -> float | None:
            figures = self.figures(one.metrics, classes, level.suffix)
            return fmean(figures.values()) if figures else None

        return mean


_KINDS = {"3d": "3D", "bev": "BEV"}
KITTI = Metric(
    "KITTI's moderate 3D AP at 40 recall steps",
    tuple(
        Level(title, name, f"_{kind}/{name}_R40")
        for kind, title in _KINDS.items()
        for name in ("easy", "moderate", "hard")
    ),
    "_3d/moderate_R40",
    kitti_name,
)
WAYMO = Metric(
    "Waymo's level 2 AP",
    tuple(Level(kind, f"level {level}", f"_L{level}/{kind}") for kind in ("AP", "APH") for level in (1, 2)),
    "_L2/AP",
    str.capitalize,
)


def metric_of(metrics: Mapping[str, float], classes: Iterable[str]) -> Metric:
    """Told by its keys, since a plugin's data set may use any of them."""
    # "all" comes first, then the bands by their near ends.
    spans = sorted({key.rpartition("/")[2] for key in metrics}, key=lambda span: (_near_end(span), span))
    levels = (Level(title, span, f"_{kind}/{span}") for kind, title in _KINDS.items() for span in spans)
    plain = Metric("plain 3D AP at all distances", tuple(levels), "_3d/all", aspect="distance")
    known = (metric for metric in (KITTI, WAYMO, plain) if metric.figures(metrics, classes, metric.headline))
    return next(known, Metric("the data set's own AP"))


def _near_end(span: str) -> float:
    return float(start[0]) if (start := re.match(r"\d+(\.\d+)?", span)) else -1
