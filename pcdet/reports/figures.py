"""The look that all plots share, learning curves in a grid of panels, and their ways out."""

import io
import math
import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator, StrMethodFormatter

from pcdet.reports.tables import printable

INK, QUIET = "#111827", "#4b5563"
WIDTH = 7.0
"""Inches: both columns of a paper, so that the fonts come out at their nominal size."""

_STYLE: dict[str, Any] = {
    "font.size": 8,
    "axes.titlesize": 8,
    "xtick.labelsize": 7,
    "ytick.labelsize": 7,
    "text.parse_math": False,  # A name is text, whatever it holds.
    "svg.fonttype": "none",
    "svg.hashsalt": "pcdet",
    "pdf.fonttype": 42,  # Publishers refuse the default, Type 3.
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.linewidth": 0.6,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "grid.color": "#e5e7eb",
    "grid.linewidth": 0.5,
    "legend.frameon": False,
}
_STEPS = (1, 2, 5, 10)
_CROWD = 8
"""From this many lines on, the panels are taller."""
_MAX_BANDS = 4
"""More would hide each other, and give way to bars."""


@dataclass(frozen=True)
class Look:
    colour: str
    marker: str
    dashes: str = "-"
    width: float = 1.1

    def style(self) -> dict[str, Any]:
        shape = {"marker": self.marker, "markersize": 3.6, "markeredgewidth": 0.7}
        line = {"color": self.colour, "linestyle": self.dashes, "linewidth": self.width}
        return {**line, **shape, "zorder": 2 + self.width}  # A heavier line lies on top.


# Okabe and Ito's colours, then Paul Tol's muted ones, dashed. Both sets are made for the colour-blind.
_LOOKS = (
    *map(Look, ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9"), "s^Dvph"),
    *(
        Look(colour, marker, "--")
        for colour, marker in zip(
            ("#332288", "#882255", "#117733", "#999933", "#cc6677", "#44aa99", "#aa4499", "#777777"),
            "<>PX*dxo",
            strict=True,
        )
    ),
)


def nth_look(index: int) -> Look:
    """The earlier ones are the easier to tell apart."""
    lap, place = divmod(index, len(_LOOKS))
    look = _LOOKS[place]
    return Look(look.colour, _LOOKS[(place + lap) % len(_LOOKS)].marker, "-." if lap else look.dashes)


def label(name: str, length: int = 44) -> str:
    """A long name loses its middle, since variants differ at their ends."""
    name = printable(name)
    return name if len(name) <= length else f"{name[: length // 2 - 1]}…{name[-(length // 2) :]}"


class Sheet:
    """A figure with its legend on top. It is laid out by hand, in inches, which takes a third of the time."""

    def __init__(self, height: float, legend: Sequence[tuple[str, Look]], simulated: bool) -> None:
        names = [label(name) for name, _ in legend]
        fitting = int(WIDTH / (0.5 + 0.062 * max(map(len, names), default=0)))
        rows = math.ceil(len(names) / fitting)
        self._below, total = height, height + 0.17 * rows + 0.08
        self.figure = Figure((WIDTH, total + 0.16 * simulated))
        if simulated:
            self.figure.text(0.5, 1 - 0.03 / total, "Simulated data", ha="center", va="top", color="#b45309")
        if legend:
            handles = [Line2D([], [], **look.style()) for _, look in legend]
            place: dict[str, Any] = {
                "loc": "upper center",
                "bbox_to_anchor": (0.5, total / self.figure.get_figheight()),
            }
            place |= {"ncols": math.ceil(len(names) / rows), "columnspacing": 1.3, "borderaxespad": 0.1}
            drawn = self.figure.legend(handles, ["-"] * len(names), **place)
            # A legend would drop a name that begins with an underscore.
            for text, name in zip(drawn.get_texts(), names, strict=True):
                text.set_text(name)

    def panels(
        self, rows: int, columns: int, left: float, top: float, gaps: tuple[float, float], bottom: float = 0.4
    ) -> np.ndarray:
        """(rows, columns) axes. A row shares its y axis, and a column its x axis."""
        total, right = self.figure.get_figheight(), WIDTH - 0.15
        height = (self._below - top - bottom - gaps[0] * (rows - 1)) / rows
        width = (right - left - gaps[1] * (columns - 1)) / columns
        across = {"left": left / WIDTH, "right": right / WIDTH, "wspace": gaps[1] / width}
        layout = across | {"bottom": bottom / total, "top": (self._below - top) / total, "hspace": gaps[0] / height}
        return self.figure.subplots(rows, columns, sharex="col", sharey="row", squeeze=False, gridspec_kw=layout)


@contextmanager
def styled() -> Iterator[None]:
    """Figures are drawn and saved within this, whatever the user's matplotlibrc says."""
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")
        yield


def as_svg(figure: Figure) -> str:
    """An element for a page, with none of the ids that would repeat in its next figure."""
    text = io.StringIO()
    figure.savefig(text, format="svg", metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"]))
    return re.sub(r'<g id="\w[\w.]*"', "<g", "<svg" + text.getvalue().partition("<svg")[2])


def as_pdf(figure: Figure) -> bytes:
    data = io.BytesIO()
    figure.savefig(data, format="pdf", metadata={"CreationDate": None})
    return data.getvalue()


def as_png(figure: Figure) -> bytes:
    data = io.BytesIO()
    figure.savefig(data, format="png", dpi=150)
    return data.getvalue()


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
