"""A frame with its labels and detections, drawn with no display: from above as a PNG, and in 3D as one offline page."""

import warnings
from base64 import b64encode
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from pcdet.files import replacing, write_text
from pcdet.structures.boxes import OTHER_CLASS, Detections, Labels

BACKGROUND, INK, FAINT = "#0f141a", "#e6e9ee", "#6b7684"
_LABEL, _DETECTION, _OTHER = "#35e0a1", "#ff8a3d", "#c792ea"
_MAX_POINTS = 300_000
_STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # A frame's or class's name is text, whatever it holds.
    "font.size": 9,
    "legend.frameon": False,
    **dict.fromkeys(["figure.facecolor", "axes.facecolor"], BACKGROUND),
    **dict.fromkeys(["text.color", "axes.labelcolor", "xtick.color", "ytick.color"], INK),
    "axes.edgecolor": FAINT,
}
_INCHES, _DPI = 11, 150


@dataclass(frozen=True, eq=False)
class Outline:
    corners: np.ndarray
    """(8, 3). Bits 2, 1 and 0 of a row's index are set at the box's front, left and top."""
    text: str


@dataclass(frozen=True, eq=False)
class Overlay:
    title: str
    colour: str
    outlines: list[Outline]
    predicted: bool = False


@dataclass(frozen=True, eq=False)
class Scene:
    title: str
    points: np.ndarray
    labels: Labels | None
    detections: Detections | None
    """These reach `min_score`. There are none if no detector was asked."""
    min_score: float
    classes: tuple[str, ...]
    range: tuple[float, ...]

    def coloured_points(self) -> tuple[np.ndarray, np.ndarray]:
        """(n, 3) positions, the lowest first, and their (n, 3) uint8 colours: lighter with height."""
        points = self.points[:: len(self.points) // _MAX_POINTS + 1, :3]
        points = points[np.argsort(points[:, 2], kind="stable")]
        low, high = self.range[2::3]
        ramp = np.array([(52, 78, 120), (84, 130, 190), (190, 218, 245), (255, 255, 255)])
        stops = np.linspace(low, high, len(ramp))
        return points, np.column_stack([np.interp(points[:, 2], stops, band) for band in ramp.T]).astype(np.uint8)

    def layers(self) -> list[Overlay]:
        if self.labels is None:
            layers = [Overlay("Not labelled", _LABEL, [])]
        else:
            known, other = (self.labels[(self.labels.classes == OTHER_CLASS) == which] for which in (False, True))
            names = [self.classes[position] for position in known.classes]
            layers = [Overlay(f"Labels: {len(known)}", _LABEL, _outlines(known.geometry, names))]
            if len(other):
                layers.append(
                    Overlay(f"Other classes: {len(other)}", _OTHER, _outlines(other.geometry, [""] * len(other)))
                )
        if (found := self.detections) is not None:
            texts = [
                f"{self.classes[position]} {score:.2f}"
                for position, score in zip(found.classes, found.scores, strict=True)
            ]
            title = f"Detections scoring {self.min_score:g} or more: {len(found)}"
            layers.append(Overlay(title, _DETECTION, _outlines(found.geometry, texts), predicted=True))
        return layers


def _outlines(boxes: np.ndarray, texts: list[str]) -> list[Outline]:
    return list(map(Outline, box_corners(boxes), texts))


def box_corners(boxes: np.ndarray) -> np.ndarray:
    """(n, 8, 3), in an `Outline`'s order."""
    x, y, z = np.moveaxis(np.array(list(product((-0.5, 0.5), repeat=3))) * boxes[:, None, 3:6], -1, 0)
    cos, sin = np.cos(boxes[:, 6:]), np.sin(boxes[:, 6:])
    return np.stack([x * cos - y * sin, x * sin + y * cos, z], axis=-1) + boxes[:, None, :3]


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


def _window(scene: Scene, layers: list[Overlay]) -> tuple[np.ndarray, np.ndarray]:
    """Every box, and the points within the range. If there is neither, whatever there is."""
    limits, points = np.reshape(scene.range, (2, 3))[:, :2], scene.points[:, :2]
    inside = points[((points >= limits[0]) & (points <= limits[1])).all(axis=1)]
    shown = inside if len(inside) else np.vstack([points, limits])
    shown = np.vstack([shown, (0, 0), *(outline.corners[:, :2] for layer in layers for outline in layer.outlines)])
    margin = 0.04 * np.ptp(shown, axis=0).max() + 0.5
    return shown.min(axis=0) - margin, shown.max(axis=0) + margin


def _draw(axes: Axes, layer: Overlay) -> None:
    style: dict[str, Any] = {"color": layer.colour, "linewidth": 0.9, "linestyle": "--" if layer.predicted else "-"}
    axes.plot([], [], label=layer.title, **style)
    for outline in layer.outlines:
        ring = outline.corners[[4, 0, 2, 6, 4], :2]
        centre, front = ring[:4].mean(axis=0), ring[[0, 3]].mean(axis=0)
        axes.plot(*np.vstack([ring, front, centre]).T, **style)
        edge, side = (ring[:, 1].min(), "top") if layer.predicted else (ring[:, 1].max(), "bottom")
        axes.text(centre[0], edge, outline.text, color=layer.colour, size=6, ha="center", va=side, clip_on=True)


def write_page(scene: Scene, path: Path) -> None:
    points, colours = scene.coloured_points()
    layers = scene.layers()
    data = {
        "points": b64encode(points.astype("<f4").tobytes()).decode(),
        "colours": b64encode(colours.tobytes()).decode(),
        "range": scene.range,
        "layers": [
            {
                "colour": layer.colour,
                "predicted": layer.predicted,
                "boxes": [{"corners": box.corners.round(3).tolist(), "text": box.text} for box in layer.outlines],
            }
            for layer in layers
        ],
    }
    templates = Environment(loader=PackageLoader("pcdet", "reports"), autoescape=True, undefined=StrictUndefined)
    page = templates.get_template("scene.html.jinja")
    write_text(path, page.render(scene=scene, layers=layers, data=data, background=BACKGROUND, ink=INK, faint=FAINT))
