"""Things that nobody labels. Many have the size of a car, a pedestrian or a cyclist."""

from collections.abc import Callable
from dataclasses import dataclass

from numpy.random import Generator

from pcdet.datasets.simulator.twin.parts import REFLECTOR, Part, Size, block, rod, stretched
from pcdet.datasets.simulator.twin.people import bicycle

_BURIED = -0.6
"""Long things reach this far down, so that they leave no gap over uneven ground."""


@dataclass(frozen=True)
class Kind:
    shape: Callable[[Size, Generator], list[Part]]
    smallest: Size
    largest: Size
    per_frame: float
    """How many are tried. Those that would be in the way are left out."""
    setback: tuple[float, float]
    """Its near side lies so many metres from the edge of the road."""
    aligned: bool = True
    overhang: float = 0
    """How far it may spread beyond its box, above the roofs of cars."""


def _solid(size: Size, rng: Generator) -> list[Part]:
    length, width, height = size
    return [block((-length / 2, length / 2), width, (_BURIED, height), rng.uniform(0.25, 0.6))._replace(depth=0.02)]


def _building(size: Size, rng: Generator) -> list[Part]:
    length, width, _ = size
    sill = rng.uniform(0.9, 1.6)
    windows = [
        Part(x, 0, sill + 0.7, 1.1, width + 0.04, 1.4, 0.06) for x in range(2 - int(length / 2), int(length / 2), 3)
    ]
    return _solid(size, rng) + windows


def _fence(size: Size, rng: Generator) -> list[Part]:
    return [part._replace(gaps=rng.uniform(0.3, 0.8)) for part in _solid(size, rng)]


def _rail(size: Size, rng: Generator) -> list[Part]:
    length, width, height = size
    albedo = rng.uniform(0.25, 0.5)
    posts = [rod((x * length, _BURIED), (x * length, height), 0.08, albedo) for x in (-0.45, -0.15, 0.15, 0.45)]
    return [block((-length / 2, length / 2), width, (height - 0.3, height), albedo), *posts]


def _hedge(size: Size, rng: Generator) -> list[Part]:
    trimmed = block((-0.5, 0.5), 1, (-0.2, 1), rng.uniform(0.35, 0.6))
    return stretched([trimmed._replace(front=0.04, back=0.04, side=0.12, corner=0.2, gaps=0.08, depth=0.3)], size)


def _bush(size: Size, rng: Generator) -> list[Part]:
    leaves = Part(0, 0, 0.4, 0.8, 0.8, 1.2, rng.uniform(0.3, 0.6), rounded=True, gaps=0.2, depth=0.35)
    centres = rng.uniform((-0.2, -0.2, 0.2), (0.2, 0.2, 0.7), (2, 3))
    shoots = [leaves._replace(x=x, y=y, z=z, length=0.6, width=0.6, height=0.6) for x, y, z in centres]
    return stretched([leaves, *shoots], size)


def _tree(size: Size, rng: Generator) -> list[Part]:
    """`size` is that of the trunk, up to the crown."""
    thickness, _, height = size
    spread = rng.uniform(1.5, 5)
    crown = Part(0, 0, height + spread / 2, spread, spread, spread, 0.42, rounded=True, gaps=0.35, depth=1)
    return [rod((0, -0.1), (rng.uniform(-0.15, 0.15), height + 1), thickness, rng.uniform(0.3, 0.55)), crown]


def _post(size: Size, rng: Generator) -> list[Part]:
    return [rod((0, -0.1), (0, size[2]), size[0], rng.uniform(0.2, 0.7))]


def _sign(size: Size, rng: Generator) -> list[Part]:
    _, width, height = size
    face = REFLECTOR if rng.random() < 0.6 else 0.35
    return [rod((0, -0.1), (0, height), 0.07, 0.4), Part(-0.04, 0, height - width / 2, 0.03, width, width, face)]


def _meter(size: Size, rng: Generator) -> list[Part]:
    """A parking meter, a letter box or a litter bin: a body on a leg."""
    albedo = rng.uniform(0.15, 0.65)
    body = block((-0.5, 0.5), 1, (rng.uniform(0.3, 0.6), 1), albedo)._replace(corner=0.06, rounded=rng.random() < 0.3)
    return stretched([block((-0.17, 0.17), 0.3, (0, 0.7), albedo), body], size)


def _container(size: Size, rng: Generator) -> list[Part]:
    """A bin, a cabinet or a skip."""
    albedo, shoulder = rng.uniform(0.07, 0.5), rng.uniform(0.6, 0.9)
    lid = block((-0.5, 0.5), 1, (shoulder, 1), albedo)._replace(front=rng.uniform(0, 0.3), back=rng.uniform(0, 0.3))
    return stretched(
        [block((-0.5, 0.5), 1, (0.04, shoulder), albedo)._replace(corner=0.06), lid._replace(side=0.1)], size
    )


def _scooter(size: Size, rng: Generator) -> list[Part]:
    fairing = Part(-0.1, 0, 0.55, 0.75 * size[0], 0.45, 0.55, rng.uniform(0.08, 0.45), rounded=True)
    return [*bicycle(size, rng), fairing, Part(0.25 * size[0], 0, 0.8, 0.3, 0.45, 0.8, fairing.albedo, rounded=True)]


HEDGE = Kind(_hedge, (2, 0.7, 0.9), (7, 1.8, 2), 9, (1, 7))
BUSH = Kind(_bush, (0.6, 0.6, 0.8), (2.6, 2, 2.2), 11, (0.5, 12), aligned=False)
FENCE = Kind(_fence, (3, 0.05, 0.9), (10, 0.08, 2), 4, (1, 6))
WALL = Kind(_solid, (3, 0.25, 0.6), (12, 0.4, 2.2), 7, (1.5, 8))

# In the order of placing, so that small things find room.
KINDS = (
    Kind(_post, (0.08, 0.08, 3), (0.28, 0.28, 7), 6, (0.2, 5)),  # lamp posts
    Kind(_post, (0.08, 0.08, 0.7), (0.35, 0.35, 1.3), 4, (0, 3)),  # bollards
    Kind(_sign, (0.1, 0.35, 1.3), (0.15, 0.8, 3), 4, (0.2, 4)),
    Kind(_meter, (0.25, 0.3, 1.1), (0.5, 0.6, 1.9), 2, (0.3, 4)),
    Kind(_container, (0.4, 0.4, 0.9), (1.3, 0.8, 1.6), 3, (0.5, 6)),
    Kind(_container, (2.2, 1.3, 1.1), (4.6, 2, 2), 1, (0, 8)),
    Kind(bicycle, (1.6, 0.55, 1.05), (1.9, 0.6, 1.1), 2, (0.3, 5), aligned=False),
    Kind(_scooter, (1.7, 0.6, 1.2), (2.1, 0.7, 1.3), 0.6, (0, 4), aligned=False),
    Kind(_tree, (0.15, 0.15, 2.4), (0.65, 0.65, 4), 16, (0.5, 20), aligned=False, overhang=2.5),
    BUSH,
    HEDGE,
    FENCE,
    WALL,
    Kind(_rail, (6, 0.1, 0.65), (12, 0.15, 1), 1.5, (0, 1.5)),
    Kind(_solid, (5, 0.3, 0.1), (12, 1.8, 0.16), 6, (0, 0.1)),  # kerbs
    Kind(_building, (7, 5, 4), (20, 10, 10), 26, (2, 12)),
    Kind(_bush, (4, 4, 3), (10, 8, 8), 20, (3, 30), aligned=False),  # thickets
)
