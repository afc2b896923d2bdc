"""The view from above, as a PNG."""

import warnings
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from pcdet.files import replacing
from pcdet.reports.scene import BACKGROUND, FAINT, INK, Layer, Scene

_STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # A frame's or class's name is text, whatever it holds.
    "font.size": 9,
    "legend.frameon": False,
    **dict.fromkeys(["figure.facecolor", "axes.facecolor"], BACKGROUND),
    **dict.fromkeys(["text.color", "axes.labelcolor", "xtick.color", "ytick.color"], INK),
    "axes.edgecolor": FAINT,
}
_INCHES, _DPI = 11, 150


def write_picture(scene: Scene, path: Path) -> None:
    layers = scene.layers()
    low, high = _window(scene, layers)
    width, height = np.maximum(_INCHES * (high - low) / (high - low).max(), (7, 3))
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        figure = Figure((width, height + 0.6), _DPI, layout="constrained")
        axes = figure.subplots()
        points, colours = scene.coloured_points()
        axes.scatter(points[:, 0], points[:, 1], s=0.8, c=colours / 255, linewidths=0)
        for layer in layers:
            _draw(axes, layer)
        x, y, _, far_x, far_y, _ = scene.range
        axes.add_patch(Rectangle((x, y), far_x - x, far_y - y, fill=False, color=FAINT, ls=":", label="data.range"))
        axes.plot(0, 0, "+", color=INK, label="Sensor")
        axes.set(xlim=(low[0], high[0]), ylim=(low[1], high[1]), xlabel="x (m)", ylabel="y (m)", aspect="equal")
        axes.set_title(scene.title, loc="left")
        figure.legend(loc="outside lower center", ncols=len(layers) + 2)
        with replacing(path) as scratch:
            figure.savefig(scratch, format="png")


def _window(scene: Scene, layers: list[Layer]) -> tuple[np.ndarray, np.ndarray]:
    """Every box, and the points within the range. If there is neither, whatever there is."""
    limits, points = np.reshape(scene.range, (2, 3))[:, :2], scene.points[:, :2]
    inside = points[((points >= limits[0]) & (points <= limits[1])).all(axis=1)]
    shown = inside if len(inside) else np.vstack([points, limits])
    shown = np.vstack([shown, (0, 0), *(outline.corners[:, :2] for layer in layers for outline in layer.outlines)])
    margin = 0.04 * np.ptp(shown, axis=0).max() + 0.5
    return shown.min(axis=0) - margin, shown.max(axis=0) + margin


def _draw(axes: Axes, layer: Layer) -> None:
    style: dict[str, Any] = {"color": layer.colour, "linewidth": 0.9, "linestyle": "--" if layer.predicted else "-"}
    axes.plot([], [], label=layer.title, **style)
    for outline in layer.outlines:
        ring = outline.corners[[4, 0, 2, 6, 4], :2]
        centre, front = ring[:4].mean(axis=0), ring[[0, 3]].mean(axis=0)
        axes.plot(*np.vstack([ring, front, centre]).T, **style)
        edge, side = (ring[:, 1].min(), "top") if layer.predicted else (ring[:, 1].max(), "bottom")
        axes.text(centre[0], edge, outline.text, color=layer.colour, size=6, ha="center", va=side, clip_on=True)
