"""The chance of each sighting, and the frames whose objects are newest and scarcest for their cost."""

from typing import NamedTuple

import numpy as np

from pcdet.selection.ranking import Chosen

_SCENE_LEEWAY = 2
"""Looks are at most this many times as far apart as their scenes: in a copy, a new place is the detector's noise."""
SHARPNESS = 2.0
"""Focal loss leaves scores too close to one half. Doubling the logits undoes that."""
_MAX_OFFSET, _HALVINGS = 10.0, 40
_UNSEEN = 0.5
"""Added to each count, so that a class with no box yet is still looked for."""


class Sightings(NamedTuple):
    """Where objects may be, in the same number of slots for each frame.

    A sighting's *look* is its place and its frame's scene. Two looks of one object lie well within 1 of each other.
    """

    chances: np.ndarray
    """(frames, slots, classes): that each is an object of each class. Zero in an unused slot."""
    covers: np.ndarray
    """(frames, slots) bool: once it is bought, those that look like it are worth less."""
    places: np.ndarray
    """(frames, slots, 2)."""
    scenes: np.ndarray
    """(frames, width)."""


class _Novelty:
    """Each sighting's distance from the nearest covered look, updated only when it is asked for."""

    def __init__(self, pool: Sightings, bought: Sightings, whole_frames: bool) -> None:
        self._pool, self._whole_frames = pool, whole_frames
        self._scenes, self._places = bought.scenes, bought.places[bought.covers]
        self._scene_of_place = bought.covers.nonzero()[0]
        self._squares, self._compared = np.ones(pool.covers.shape, np.float32), np.zeros(len(pool.scenes), int)

    def cover(self, frame: int) -> None:
        places = self._pool.places[frame, self._pool.covers[frame]]
        self._scene_of_place = np.r_[self._scene_of_place, np.full(len(places), len(self._scenes))]
        self._scenes, self._places = np.vstack([self._scenes, self._pool.scenes[frame]]), np.r_[self._places, places]

    def is_stale(self, frame: int) -> bool:
        return self._compared[frame] < len(self._places)

    def refresh(self, frame: int) -> np.ndarray:
        """(slots,), for a stale frame: the distance to the fourth power, up to 1. A near-copy is left with little."""
        unseen, self._compared[frame] = slice(self._compared[frame], None), len(self._places)
        owners = self._scene_of_place[unseen]
        gaps = self._scenes[owners[0] :] - self._pool.scenes[frame]
        between_scenes = np.vecdot(gaps, gaps)[owners - owners[0]]
        ceiling = min(1, _SCENE_LEEWAY**2 * between_scenes.min()) if self._whole_frames else 1
        alike = between_scenes < ceiling
        (x, y), (own_x, own_y) = self._places[unseen][alike].T, self._pool.places[frame].T[..., None]
        nearest = ((x - own_x) ** 2 + (y - own_y) ** 2 + between_scenes[alike]).min(1, initial=ceiling)
        self._squares[frame] = np.minimum(self._squares[frame], nearest)
        return self._squares[frame] ** 2


def cover_cheaply(
    pool: Sightings, bought: Sightings, stock: np.ndarray, costs: np.ndarray, count: int, whole_frames: bool = True
) -> Chosen:
    """Greedily add the frame that most raises Σ_c ln(stock_c + new objects of class c) for its cost.

    A frame's gain can only shrink, so it is compared with what was bought only when its old gain leads.
    Without `whole_frames`, each row is a single sighting, and buying it says nothing of the rest of its scene.
    """
    count = min(count, len(costs))
    novelty, objects = _Novelty(pool, bought, whole_frames), pool.chances.sum(1, dtype=float)
    taken, picks = np.zeros(len(costs), bool), []

    def gain(frames: int | slice) -> np.ndarray:
        return np.log1p(objects[frames] / stock).sum(-1) / costs[frames]

    for _ in range(count):
        gains = np.where(taken, -np.inf, gain(slice(None)))
        while novelty.is_stale(best := int(gains.argmax())):
            objects[best] = novelty.refresh(best) @ pool.chances[best]
            gains[best] = gain(best)
        picks.append((best, gains[best]))
        stock, taken[best] = stock + objects[best], True
        novelty.cover(best)
    return Chosen.of(picks)


def fit_offsets(logits: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """(classes,): those with which σ(SHARPNESS × logits + offsets) sums to `counts` over the rows."""
    low, high = np.full(len(counts), -_MAX_OFFSET), np.full(len(counts), _MAX_OFFSET)
    for _ in range(_HALVINGS):
        middle = (low + high) / 2
        expected = (1 + np.tanh((SHARPNESS * logits + middle) / 2)).sum(0) / 2
        too_many = expected > counts + _UNSEEN
        low, high = np.where(too_many, low, middle), np.where(too_many, middle, high)
    return (low + high) / 2
