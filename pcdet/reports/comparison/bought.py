"""What each variant has bought: its classes, its boxes' point densities, and its frames from above."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any, Self

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.colors import to_rgba_array
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, NullLocator, StrMethodFormatter

from pcdet.ops.geometry import enclosing_box
from pcdet.reports.comparison.learning import looks
from pcdet.reports.comparison.runs import Group, Variant
from pcdet.reports.figures import QUIET, WIDTH, Look, Sheet, label, nth_look
from pcdet.reports.scene import box_corners
from pcdet.reports.tables import NOTHING, Table
from pcdet.structures.boxes import OTHER_CLASS, Boxes

THUMBNAILS = 6
_PIXELS, _GAP, _CAPTION = 160, 8, 32
_ROW = 0.19
"""Inches for each variant."""


@dataclass(frozen=True, eq=False)
class BoughtFrame:
    boxes: Boxes
    densities: np.ndarray
    """Each box has so many points per cubic metre."""
    occupied: np.ndarray
    """The pixels that hold a point, seen from above."""
    outlines: np.ndarray
    """(boxes, 4, 2), in those pixels. NaN for a box that is out of sight."""

    @classmethod
    def of(cls, points: np.ndarray, labels: Boxes, extent: Sequence[float]) -> Self:
        """The picture is a square around the detector's range, with x upwards."""
        boxes = labels[labels.classes != OTHER_CLASS]
        inside = points[enclosing_box(points, boxes.geometry) >= 0]
        counts = np.array([(enclosing_box(inside, box[None]) == 0).sum() for box in boxes.geometry])
        low, high = np.reshape(extent, (2, 3))[:, :2]

        def pixels(places: np.ndarray) -> np.ndarray:
            return _PIXELS * (0.5 - (places[..., :2] - (low + high) / 2) / (high - low).max())[..., ::-1]

        across, down = pixels(points).T
        occupied = np.histogram2d(down, across, _PIXELS, [(0, _PIXELS)] * 2)[0] > 0
        outlines = pixels(box_corners(boxes.geometry)[:, [0, 2, 6, 4]])
        outlines[((outlines.max(1) < 0) | (outlines.min(1) > _PIXELS)).any(1)] = np.nan
        return cls(boxes, counts / boxes.geometry[:, 3:6].prod(1), occupied, outlines.clip(0, _PIXELS))


@dataclass(frozen=True)
class Purchases:
    """A sample of one variant's queried frames."""

    frames: Sequence[BoughtFrame]
    """Spread evenly over its seeds and rounds."""
    shown: Sequence[tuple[str, BoughtFrame]]
    """The first picks of one seed's rounds, with their captions."""

    def densities(self, class_index: int) -> np.ndarray:
        return np.concatenate([[], *(frame.densities[frame.boxes.classes == class_index] for frame in self.frames)])


def balance_table(group: Group) -> Table:
    rows = []
    for variant in group.variants:
        frames = fmean(run.summary.queried_frames(run.summary.last) for run in variant.runs)
        boxes = _class_boxes(variant)
        total = boxes.sum()
        shares = (f"{count:,.0f} ({count / total:.1%})" if total else NOTHING for count in boxes)
        rows.append(
            [variant.name, f"{frames:,.0f}", f"{total:,.0f}", f"{total / frames:.1f}" if frames else NOTHING, *shares]
        )
    header = ["Strategy", "Frames", "Boxes", "Boxes a frame", *group.config.data.classes]
    note = "At the end of each run, without the initial set: means over seeds. Shares are of the column Boxes."
    return Table("Queried boxes by class", header, rows, note)


def regions_table(group: Group) -> Table:
    rows = []
    for variant in group.variants:
        lasts = ((run.summary, run.summary.last) for run in variant.runs)
        counts = [(last.frames, last.regions, last.empty_regions, last.boxes, run.cost(last)) for run, last in lasts]
        rows.append([variant.name, *(f"{mean:,.1f}" for mean in np.mean(counts, axis=0))])
    header = ["Strategy", "Frames opened", "Regions", "Empty regions", "Boxes", "Cost"]
    return Table("Regions and their cost", header, rows, f"Means over seeds, after the last round. {group.cost.method}")


def plot_balance(group: Group) -> Figure:
    classes, variants = group.config.data.classes, group.variants
    sheet = Sheet(0.5 + _ROW * len(variants), _class_legend(classes), group.simulated)
    axes = _rows_of_variants(sheet, variants, columns=1, top=0.05)[0]
    boxes = np.array(list(map(_class_boxes, variants)))
    for index, (counts, ends) in enumerate(zip(boxes.T, boxes.cumsum(1).T, strict=True)):
        axes.barh(range(len(variants)), counts, 0.7, ends - counts, color=nth_look(index).colour, ec="w", lw=0.5)
    axes.set(xlabel="Queried boxes", xlim=(0, 1.02 * max(1, boxes.sum(1).max())))
    axes.xaxis.set_major_locator(MaxNLocator(8, steps=(1, 2, 5, 10), integer=True))
    return sheet.figure


def plot_densities(group: Group, samples: Mapping[Variant, Purchases]) -> Figure:
    """Plot the densities of the four classes with the most boxes."""
    classes = group.config.data.classes
    totals = [sum(len(sample.densities(index)) for sample in samples.values()) for index in range(len(classes))]
    shown = sorted(np.argsort(totals, kind="stable")[-4:])
    sheet = Sheet(0.65 + _ROW * len(samples), [], group.simulated)
    for axes, index in zip(_rows_of_variants(sheet, list(samples), len(shown), top=0.2), shown, strict=True):
        most = 10.0
        for row, (variant, sample) in enumerate(samples.items()):
            values, look = sample.densities(index), looks(group)[variant]
            if len(values):
                low, lower, median, upper, high = np.percentile(values, [5, 25, 50, 75, 95])
                axes.hlines([row, row], [low, lower], [high, upper], look.colour, linewidths=[0.7, 4])
                axes.plot(median, row, "o", color=look.colour, markerfacecolor="w", markersize=4)
                most = max(most, high)
            place = axes.get_yaxis_transform()
            axes.text(1, row, f"{len(values):,}", transform=place, ha="right", va="center", size=6, color=QUIET)
        axes.set_xscale("symlog", linthresh=1, linscale=0.4)
        axes.set(title=label(classes[index], 24), xlabel="Points per m³", xlim=(-0.2, 5 * most))
        axes.xaxis.set(major_formatter=StrMethodFormatter("{x:,.0f}"), minor_locator=NullLocator())
    return sheet.figure


def plot_thumbnails(group: Group, samples: Mapping[Variant, Purchases]) -> Figure:
    """One image holds them all, which keeps the figure quick and small."""
    across, down = _PIXELS + _GAP, _PIXELS + _CAPTION
    mosaic = np.full((down * len(samples), across * THUMBNAILS), 255, np.uint8)
    height = len(mosaic) * (WIDTH - 0.4) / mosaic.shape[1]
    sheet = Sheet(height + 0.1, _class_legend(group.config.data.classes), group.simulated)
    axes = sheet.panels(1, 1, left=0.25, top=0.05, gaps=(0, 0), bottom=0.05)[0, 0]
    for row, (variant, sample) in enumerate(samples.items()):
        y = row * down
        axes.text(-_GAP, y + _PIXELS / 2, label(variant.name, 20), rotation=90, ha="right", va="center", size=7)
        for column, (caption, frame) in enumerate(sample.shown):
            x = column * across
            mosaic[y : y + _PIXELS, x : x + _PIXELS] = np.where(frame.occupied, 160, 246)
            edges = [nth_look(index).colour for index in frame.boxes.classes]
            look: dict[str, Any] = {"edgecolors": edges, "facecolors": to_rgba_array(edges, 0.4), "linewidths": 0.6}
            axes.add_collection(PolyCollection(list(frame.outlines + np.array((x, y))), **look))
            axes.text(x, y + _PIXELS + 4, label(caption, 19), va="top", size=6, color=QUIET)
    corners = (0, mosaic.shape[1], len(mosaic), 0)
    axes.imshow(mosaic, cmap="gray", vmin=0, vmax=255, interpolation="none", extent=corners)
    axes.set(xlim=corners[:2], ylim=corners[2:])
    axes.set_axis_off()
    return sheet.figure


def _class_boxes(variant: Variant) -> np.ndarray:
    return np.mean([run.summary.queried_class_boxes(run.summary.last) for run in variant.runs], axis=0)


def _class_legend(classes: Sequence[str]) -> list[tuple[str, Look]]:
    return [(name, Look(nth_look(index).colour, "", width=5)) for index, name in enumerate(classes)]


def _rows_of_variants(sheet: Sheet, variants: Sequence[Variant], columns: int, top: float) -> Sequence[Axes]:
    names = [label(variant.name, 32) for variant in variants]
    panels = sheet.panels(1, columns, left=0.25 + 0.062 * max(map(len, names)), top=top, gaps=(0, 0.2))[0]
    panels[0].set_yticks(range(len(names)), names)
    panels[0].set_ylim(len(names) - 0.5, -0.5)
    for axes in panels:
        axes.grid(False, axis="y")
        axes.tick_params(axis="y", length=0)
        axes.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    return panels
