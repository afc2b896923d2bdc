"""All that a sensor could see in one frame."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from pcdet.datasets.simulator.twin import people, vehicles
from pcdet.datasets.simulator.twin.layouts import RealFrame
from pcdet.datasets.simulator.twin.parts import Part, Size
from pcdet.datasets.simulator.twin.surroundings import Street, guess_street, place_clutter
from pcdet.datasets.simulator.twin.terrain import Terrain, fit_terrain
from pcdet.seeding import derive_seed

_VEHICLES = {"Car": vehicles.car, "Van": vehicles.van, "Truck": vehicles.truck, "Tram": vehicles.tram}
_PEOPLE = {"Pedestrian": people.pedestrian, "Person_sitting": people.sitter, "Cyclist": people.cyclist}
_FILLS = (0.94, 0.89, 0.95), (1, 0.98, 1)
"""The least and the most of its box that an object takes up."""
_SLIPS = (0.035, 0.025, 0.012)
"""How far a label is off, as standard deviations of x, y and the heading."""


@dataclass(frozen=True, eq=False)
class World:
    terrain: Terrain
    street: Street
    parts: np.ndarray
    """A row for each `Part`."""
    poses: np.ndarray
    """(parts, 4): x, y, z and heading of the shape that each belongs to."""


def build_world(frame: RealFrame, seed: int, rng: Generator) -> World:
    boxes = frame.boxes
    terrain, street = fit_terrain(boxes, frame.plane, rng), guess_street(boxes, rng)
    kinds, clutter = place_clutter(boxes, frame.occlusions, street, rng)
    places = np.vstack([boxes, clutter])[:, [0, 1, 6]]
    places[: len(boxes)] += rng.normal(0, _SLIPS, (len(boxes), 3))
    floors = terrain.at(places)
    # An object reaches from the ground to the top of its box.
    heights = np.clip(boxes[:, 2] + boxes[:, 5] / 2 - floors[: len(boxes)], 0.8 * boxes[:, 5], 1.2 * boxes[:, 5])
    shapes = [
        _object(name, box, height, seed, rng) for name, box, height in zip(frame.names, boxes, heights, strict=True)
    ]
    shapes += [kind.shape(size, rng) for kind, size in zip(kinds, clutter[:, 3:6].tolist(), strict=True)]
    parts = np.array([part for shape in shapes for part in shape], np.float64).reshape(-1, len(Part._fields))
    poses = np.insert(places, 2, floors, axis=1)
    return World(terrain, street, parts, np.repeat(poses, [len(shape) for shape in shapes], axis=0))


def _object(name: str, box: np.ndarray, height: float, seed: int, rng: Generator) -> list[Part]:
    """A tracked object keeps its labelled size over a drive, so the size decides its looks."""
    looks = np.random.default_rng(derive_seed(seed, "looks", name, *(f"{side:.2f}" for side in box[3:6])))
    size: Size = tuple((looks.uniform(*_FILLS) * (box[3], box[4], height)).tolist())
    if name in _PEOPLE:
        return _PEOPLE[name](size, looks, rng.uniform(0, 2 * np.pi))
    return _VEHICLES.get(name, vehicles.trailer)(size, looks)
