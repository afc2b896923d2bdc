import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pcdet.datasets.simulator.twin.casting import GROUND, cast
from pcdet.datasets.simulator.twin.parts import Part
from pcdet.datasets.simulator.twin.surroundings import Street
from pcdet.datasets.simulator.twin.terrain import EXTENT, Terrain, fit_terrain
from pcdet.datasets.simulator.twin.world import World

AZIMUTHS = np.linspace(-0.3, 0.3, 21)
BEARINGS = np.column_stack([np.cos(AZIMUTHS), np.sin(AZIMUTHS)])
SLOPES, ORIGINS = np.linspace(-0.2, 0.1, 12), np.full(12, 0.2)
ABYSS = Terrain(np.full((EXTENT + 1, 2 * EXTENT + 1), -100.0))


def cast_at(parts, pose=(8, 0, 0, 0), terrain=ABYSS):
    rows = np.array(parts, float).reshape(-1, len(Part._fields))
    world = World(terrain, Street(0, 3, 3), rows, np.tile(np.array(pose, float), (len(parts), 1)))
    return cast(world, BEARINGS, SLOPES, ORIGINS, np.random.default_rng(0))


def along_rays(distances):
    """(azimuths, beams, steps, 3)."""
    x, y = BEARINGS.T[:, :, None, None] * distances
    return np.stack(np.broadcast_arrays(x, y, ORIGINS[:, None] + SLOPES[:, None] * distances), -1)


def holds(part, pose, points):
    ground = ((points[..., 0] - pose[0]) + 1j * (points[..., 1] - pose[1])) * np.exp(-1j * pose[3])
    upright = ((ground.real - part.x) + 1j * (points[..., 2] - pose[2] - part.z)) * np.exp(1j * part.pitch)
    x, y, z = upright.real, ground.imag - part.y, upright.imag
    if part.rounded:
        return (x / part.length) ** 2 + (y / part.width) ** 2 + (z / part.height) ** 2 <= 0.25
    risen = z / part.height + 0.5
    from_end = np.minimum(part.length * (0.5 - part.front * risen) - x, part.length * (0.5 - part.back * risen) + x)
    from_side = part.width * (0.5 - part.side * risen) - np.abs(y)
    return (np.abs(risen - 0.5) <= 0.5) & (from_end >= 0) & (from_side >= 0) & (from_end + from_side >= part.corner)


@given(st.integers(0, 10_000), st.booleans())
def test_rays_stop_where_a_walk_along_them_enters_the_part(seed, rounded):
    rng = np.random.default_rng(seed)
    cuts = dict(zip(("front", "back", "side", "corner"), rng.uniform(0, 0.3, 4), strict=True))
    part = Part(*rng.uniform(-0.5, 0.5, 3), *rng.uniform(1, 3, 3), 0.3, rounded, rng.uniform(-3, 3), **cuts)
    pose = (8, rng.uniform(-1, 1), -0.3, rng.uniform(-3, 3))
    distances = cast_at([part], pose).distances
    steps = np.arange(4, 12, 0.02)
    inside = holds(part, pose, along_rays(steps))
    walked = inside.any(axis=2)
    assert walked.any()
    assert distances[walked] == pytest.approx(steps[inside.argmax(axis=2)][walked] - 0.01, abs=0.0101)
    # A walk can step over a sliver, so each hit is checked by itself too.
    found = np.isfinite(distances)
    assert holds(part, pose, along_rays(np.where(found, distances, 0)[..., None] + 1e-5))[found].all()


def test_rays_land_on_uneven_ground():
    boxes = np.array([[15, 1, -0.6, 4, 2, 1.5, 0], [30, -4, -1.4, 4, 2, 1.5, 0]])
    terrain = fit_terrain(boxes, None, np.random.default_rng(0))
    hits = cast_at([], terrain=terrain)
    landed = np.isfinite(hits.distances)
    points = along_rays(np.where(landed, hits.distances, 0)[..., None])[landed][:, 0]
    assert landed[:, SLOPES < -0.05].all()
    assert not landed[:, SLOPES > 0.02].any()
    assert (hits.struck == GROUND).all()
    assert points[:, 2] == pytest.approx(terrain.at(points), abs=0.005)


def test_gaps_let_their_share_of_rays_through_to_what_is_behind():
    wall, fence = Part(2, 0, 0, 0.1, 20, 20, 0.3), Part(0, 0, 0, 0.1, 20, 20, 0.3, gaps=0.7)
    hits = cast_at([wall, fence])
    assert (hits.struck == 0).mean() == pytest.approx(0.7, abs=0.08)
    assert hits.distances * BEARINGS[:, :1] == pytest.approx(np.where(hits.struck == 0, 9.95, 7.95))
    assert hits.facing == pytest.approx(BEARINGS[:, :1] / np.hypot(1, SLOPES))
