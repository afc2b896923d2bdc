import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit

from pcdet.selection.coverage import SHARPNESS, Sightings, cover_cheaply, fit_offsets

generators = st.integers(0, 1000).map(np.random.default_rng)


def sightings(rng, frames, slots=4):
    chances = rng.dirichlet(np.ones(4), (frames, slots))[..., :3] * (rng.random((frames, slots, 1)) < 0.7)
    places, scenes = rng.normal(0, 0.5, (frames, slots, 2)), rng.normal(0, 0.3, (frames, 3))
    return Sightings(chances, chances.sum(-1) > 0.5, places, scenes)


def looks(seen, frame):
    return [np.r_[place, seen.scenes[frame]] for place in seen.places[frame]]


def covering(seen, frame):
    return [look for look, covers in zip(looks(seen, frame), seen.covers[frame], strict=True) if covers]


def distance(look, other):
    return min(np.linalg.norm(look - other), 2 * np.linalg.norm(look[2:] - other[2:]))


def plain_greedy(pool, bought, stock, costs):
    covered = [look for frame in range(len(bought.scenes)) for look in covering(bought, frame)]

    def new_objects(frame):
        nearest = [min([1, *(distance(look, other) for other in covered)]) for look in looks(pool, frame)]
        return np.array(nearest) ** 4 @ pool.chances[frame]

    left = list(range(len(costs)))
    while left:
        gains = [(np.log(stock + new_objects(frame)) - np.log(stock)).sum() / costs[frame] for frame in left]
        best = left.pop(np.argmax(gains))
        yield best, max(gains)
        stock = stock + new_objects(best)
        covered += covering(pool, best)


@given(generators, st.integers(0, 3))
def test_lazy_covering_equals_plain_greedy(rng, labelled):
    problem = sightings(rng, 10), sightings(rng, labelled), rng.uniform(1, 20, 3), rng.uniform(1, 5, 10)
    expected, gains = zip(*plain_greedy(*problem), strict=True)
    chosen = cover_cheaply(*problem, count=12)
    assert chosen.indices.tolist() == list(expected)
    assert chosen.scores == pytest.approx(gains, rel=1e-4, abs=1e-12)


@given(generators)
def test_offsets_make_the_expected_boxes_the_true_ones(rng):
    logits, counts = rng.normal(-1, 1, (200, 3)), np.array([rng.integers(1, 150), 3, 0])
    assert expit(SHARPNESS * logits + fit_offsets(logits, counts)).sum(0) == pytest.approx(counts + 0.5)


@pytest.mark.parametrize("logits", [np.empty((0, 2)), np.full((3, 2), -1e4), np.full((3, 2), 1e4)])
def test_offsets_stay_finite_where_none_fit(logits):
    assert np.isfinite(fit_offsets(logits, np.array([0, 50]))).all()
