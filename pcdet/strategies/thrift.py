"""Thrift, our own strategy: the most new objects of scarce classes for each box that is paid for."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal, TypeVar

import numpy as np
from pydantic import PositiveFloat

from pcdet.selection.coverage import SHARPNESS, Sightings, cover_cheaply, fit_offsets
from pcdet.strategies.base import Picks, Signal, Strategy
from pcdet.structures.boxes import OTHER_CLASS, Boxes

if TYPE_CHECKING:
    from torch import Tensor

    from pcdet.strategies.box_pool import BoxPool, OpenBoxes
    from pcdet.strategies.pool import LabelledSet, Pool
    from pcdet.strategies.view import View
    from pcdet.structures.batches import Frames

Part = Literal["cost", "scarcity", "novelty", "weak"]
Amounts = TypeVar("Amounts", np.ndarray, "Tensor")

SLOTS = 32
"""Sightings valued per frame. All of them count towards its cost."""
_HEAD_START = 5.0
"""This is added to each class's boxes, so that one with none is worth much but not everything."""
_FAINT = 0.02
"""A sighting with less chance than this covers nothing."""
_LEAST_RADIUS = 0.5
_ENOUGH_POINTS = 50
_BANDS = 3
_KINDS = 2 * _BANDS
_CELL, _CELLS = 8.0, 8
"""A scene counts points in cells of so many metres, on a grid that repeats after so many."""
_LEAST_SPREAD = 0.1
"""Scenes are compared in units of the pool's spread. That of a sensor which stands still is only noise."""


class Thrift(Strategy):
    """New objects of scarce classes, for the fewest boxes."""

    name = "thrift"

    frame_cost: PositiveFloat = 1
    """What it costs to open and check a frame, counted in boxes."""
    reach: PositiveFloat = 5
    """In a like scene, a sighting within so many metres of a bought one may be the same object."""
    parts: tuple[Part, ...] = ("cost", "scarcity", "novelty")
    """These parts are on. `weak` also counts the candidates that are no detections, by a calibrated chance."""

    _offsets: np.ndarray
    _stock: np.ndarray

    @property
    def needs(self) -> Signal:
        return Signal.DETECTIONS | (Signal.CLASS_LOGITS if "weak" in self.parts else Signal.NONE)

    def fit(self, labelled: LabelledSet, rng: np.random.Generator) -> None:
        counts = labelled.true_class_counts
        self._stock, self._offsets = _HEAD_START + counts, np.zeros(len(counts))
        if labelled and "weak" in self.parts:
            logits, peaks = labelled.map_many(lambda view: [view.class_logits, _peaks(view)], keep=True)
            self._offsets = fit_offsets(logits[peaks], counts)

    def select(self, pool: Pool, labelled: LabelledSet, count: int, rng: np.random.Generator) -> Picks:
        boxes, *columns = pool.map_many(self._describe)
        sightings = Sightings(*columns)
        bought = Sightings(*(labelled.map_many(self._describe)[1:] or [column[:0] for column in columns]))
        costs = self.frame_cost + boxes * ("cost" in self.parts)
        return Picks(*cover_cheaply(*_in_spreads(sightings, bought), self._as_valued(self._stock), costs, count))

    def select_boxes(self, pool: BoxPool, labelled: LabelledSet, count: int, rng: np.random.Generator) -> Picks:
        """A class counts as several kinds here, so that its boxes are seen from near and far, and from all sides."""
        boxes, is_novel = pool.boxes, "novelty" in self.parts
        known = [labelled.labels[frame_id] for frame_id in labelled.ids]
        edges = np.quantile(np.hypot(*boxes.geometry[:, :2].T), np.arange(1, _BANDS) / _BANDS)
        kinds = np.eye(len(pool.classes) * _KINDS)
        own = (kinds[_kinds(one[one.classes != OTHER_CLASS], edges)].sum(0) for one in known)
        stock = self._as_valued(sum(own, np.full(len(kinds), _HEAD_START / _KINDS)))
        chances = self._as_valued(boxes.scores[:, None] * kinds[_kinds(boxes, edges)])[:, None]

        points, scenes = np.split(pool.map_boxes(_points_and_scene), [1], axis=1)
        sightings = Sightings(
            chances, np.full((len(scenes), 1), is_novel), boxes.geometry[:, None, :2] / self.reach, scenes
        )
        looks = [one.geometry if one.regions is None else one.regions for one in known]
        places = np.concatenate([boxes.geometry[:0], *looks])[:, None, :2] / self.reach
        their_scenes = labelled.map(lambda view: _scenes(view.frames)) if known else scenes[:0]
        their_scenes = their_scenes.repeat(list(map(len, looks)), axis=0)
        bought = Sightings(chances[:0], np.full((len(places), 1), is_novel), places, their_scenes)

        prices = boxes.scores + pool.empty_cost * (1 - boxes.scores) if "cost" in self.parts else 1
        # An object with few points cannot be pasted further out.
        costs = prices / np.clip(points[:, 0] / _ENOUGH_POINTS, _FAINT, 1)
        return Picks(*cover_cheaply(*_in_spreads(sightings, bought), stock, costs, count, whole_frames=False))

    def _describe(self, view: View) -> list[Tensor]:
        """Each frame's expected boxes, then the fields of its `Sightings`."""
        chances = self._chances(view)
        valued = self._as_valued(chances)
        worth = (valued / valued.new_tensor(self._as_valued(self._stock))).sum(-1)
        slots = worth.argsort(dim=1, descending=True, stable=True)[:, :SLOTS, None]
        valued, places = valued.take_along_dim(slots, 1), view.detections.boxes[..., :2].take_along_dim(slots, 1)
        covers = valued.sum(-1) >= _FAINT
        covers[:, 0] = True  # Or a frame in which nothing is seen would not cover its own copies.
        covers &= "novelty" in self.parts
        return [chances.sum((1, 2)), valued, covers, places / self.reach, _scenes(view.frames)]

    def _chances(self, view: View) -> Tensor:
        """(frames, R, classes): that each candidate is an object of each class."""
        if "weak" not in self.parts:
            return (view.detections.kept[..., None] & view.is_of_class(view.detections.classes)).float()
        logits = view.class_logits
        chances = (SHARPNESS * logits + logits.new_tensor(self._offsets)).sigmoid() * _peaks(view)[..., None]
        return chances / chances.sum(-1, keepdim=True).clamp(min=1)

    def _as_valued(self, per_class: Amounts) -> Amounts:
        """Without scarcity, all classes are one."""
        return per_class if "scarcity" in self.parts else per_class.sum(-1)[..., None]


def _kinds(boxes: Boxes | OpenBoxes, edges: np.ndarray) -> np.ndarray:
    """Each box's class, its band of distance and whether it shows its side or its end, as one number."""
    x, y, *_, heading = boxes.geometry.T
    is_side_on = np.cos(2 * (heading - np.arctan2(y, x))) < 0
    return boxes.classes * _KINDS + 2 * np.searchsorted(edges, np.hypot(x, y)) + is_side_on


def _in_spreads(pool: Sightings, bought: Sightings) -> tuple[Sightings, Sightings]:
    spread = np.float32(max(pool.scenes.var(0, dtype=float).sum() ** 0.5, _LEAST_SPREAD))
    return pool._replace(scenes=pool.scenes / spread), bought._replace(scenes=bought.scenes / spread)


def _points_and_scene(view: View) -> Tensor:
    """(frames, R, 1 + cells): each detection's number of points, and then its frame's scene."""
    import torch

    counts = view.point_counts[..., None].float()
    return torch.cat([counts, _scenes(view.frames)[:, None].expand(-1, counts.shape[1], -1)], -1)


def _peaks(view: View) -> Tensor:
    """(frames, R) bool: the candidates, however weak, whose centres lie under no better one."""
    boxes = view.detections.boxes
    gaps = (boxes[:, :, None, :2] - boxes[:, None, :, :2]).norm(dim=-1)
    radii = (boxes[..., 3:5].amax(-1) / 2).clamp(min=_LEAST_RADIUS)
    return view.valid & ~(gaps < radii[:, None]).tril(-1).any(-1)


def _scenes(frames: Frames) -> Tensor:
    """(frames, cells): the square root of each cell's share of the points."""
    column, row = (frames.points[:, :2] / _CELL).floor().long().remainder(_CELLS).unbind(1)
    counts = ((frames.frame_of_point * _CELLS + row) * _CELLS + column).bincount(minlength=len(frames) * _CELLS**2)
    counts = counts.view(len(frames), -1)
    return (counts / counts.sum(1, keepdim=True).clamp(min=1)).sqrt()
