"""Learning curves, in a grid of panels under one legend."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, StrMethodFormatter

from pcdet.reports.figures import Look, Sheet, label

_STEPS = (1, 2, 5, 10)
_CROWD = 8
"""From this many lines on, the panels are taller."""
_MAX_BANDS = 4
"""More would hide each other, and give way to bars."""


@dataclass(frozen=True)
class Point:
    cost: float
    value: float
    spread: float = math.nan
    complete: bool = True
    """Every seed has a part in it."""


@dataclass(frozen=True)
class Line:
    name: str
    look: Look
    points: Sequence[Point]
    level: bool = False
    """Its one point holds at any cost."""


@dataclass(frozen=True)
class Panel:
    lines: Sequence[Line]
    x_label: str
    y_label: str
    title: str = ""


def plot_curves(grid: Sequence[Sequence[Panel]], row_height: float, simulated: bool) -> Figure:
    """The panels of a row share their y axis. Those of a column share their x axis."""
    legend = [(line.name, line.look) for line in grid[0][0].lines]
    top = 0.2 if grid[0][0].title else 0.08
    row_height *= 1 if len(legend) < _CROWD else 1.25
    sheet = Sheet(top + len(grid) * (row_height + 0.12) + 0.28, legend, simulated)
    rows = sheet.panels(len(grid), len(grid[0]), left=0.5, top=top, gaps=(0.12, 0.2))
    for row, panels in zip(rows, grid, strict=True):
        for axes, panel in zip(row, panels, strict=True):
            _draw(axes, panel.lines)
            axes.xaxis.set_major_locator(MaxNLocator(12 // len(row) + 1, steps=_STEPS, integer=True, min_n_ticks=1))
            axes.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
            axes.yaxis.set_major_locator(MaxNLocator(6, steps=_STEPS))
            if panels is grid[0]:
                axes.set_title(label(panel.title), y=1, pad=4)
            if panels is grid[-1]:
                axes.set_xlabel(panel.x_label)
        low, high = row[0].get_ylim()
        high = max(high, low + 1)
        row[0].set(ylabel=label(panels[0].y_label, 24), ylim=(max(low, -0.03 * high), high))
    return sheet.figure


def _draw(axes: Axes, lines: Sequence[Line]) -> None:
    banded = sum(not line.level for line in lines) <= _MAX_BANDS
    for line in filter(lambda line: line.points, lines):
        colour = line.look.colour
        costs, values, spreads = np.array([(one.cost, one.value, one.spread) for one in line.points]).T
        if line.level:
            axes.axhline(values[0], **line.look.style())
            if spreads[0] > 0:
                axes.axhspan(values[0] - spreads[0], values[0] + spreads[0], color=colour, alpha=0.07, linewidth=0)
            continue
        if banded and np.isfinite(spreads).sum() > 1:
            axes.fill_between(costs, values - spreads, values + spreads, color=colour, alpha=0.12, linewidth=0)
        else:
            axes.vlines(costs, values - spreads, values + spreads, colors=colour, alpha=0.5, linewidth=0.6)
        style = line.look.style()
        axes.plot(costs, values, **style)
        if (partial := np.array([not one.complete for one in line.points])).any():
            style |= {"linestyle": "", "markerfacecolor": "w"}
            axes.plot(costs[partial], values[partial], **style)
