"""A frame with its labels and detections, drawn with no display."""

from dataclasses import dataclass
from itertools import product

import numpy as np

from pcdet.structures.boxes import OTHER_CLASS, Detections, Labels

BACKGROUND, INK, FAINT = "#0f141a", "#e6e9ee", "#6b7684"
_LABEL, _DETECTION, _OTHER = "#35e0a1", "#ff8a3d", "#c792ea"
_MAX_POINTS = 300_000


@dataclass(frozen=True, eq=False)
class Outline:
    corners: np.ndarray
    """(8, 3). Bits 2, 1 and 0 of a row's index are set at the box's front, left and top."""
    text: str


@dataclass(frozen=True, eq=False)
class Layer:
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
    """Those that reach `min_score`; None if no detector was asked."""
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

    def layers(self) -> list[Layer]:
        if self.labels is None:
            layers = [Layer("Not labelled", _LABEL, [])]
        else:
            known, other = (self.labels[(self.labels.classes == OTHER_CLASS) == which] for which in (False, True))
            names = [self.classes[position] for position in known.classes]
            layers = [Layer(f"Labels: {len(known)}", _LABEL, _outlines(known.geometry, names))]
            if len(other):
                layers.append(
                    Layer(f"Other classes: {len(other)}", _OTHER, _outlines(other.geometry, [""] * len(other)))
                )
        if (found := self.detections) is not None:
            texts = [
                f"{self.classes[position]} {score:.2f}"
                for position, score in zip(found.classes, found.scores, strict=True)
            ]
            title = f"Detections scoring {self.min_score:g} or more: {len(found)}"
            layers.append(Layer(title, _DETECTION, _outlines(found.geometry, texts), predicted=True))
        return layers


def _outlines(boxes: np.ndarray, texts: list[str]) -> list[Outline]:
    return list(map(Outline, box_corners(boxes), texts))


def box_corners(boxes: np.ndarray) -> np.ndarray:
    """(n, 8, 3), in an `Outline`'s order."""
    x, y, z = np.moveaxis(np.array(list(product((-0.5, 0.5), repeat=3))) * boxes[:, None, 3:6], -1, 0)
    cos, sin = np.cos(boxes[:, 6:]), np.sin(boxes[:, 6:])
    return np.stack([x * cos - y * sin, x * sin + y * cos, z], axis=-1) + boxes[:, None, :3]
