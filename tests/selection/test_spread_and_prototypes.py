from typing import get_args

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from pcdet.selection.prototypes import Clustering, choose_prototypes, nearest_unused
from pcdet.selection.spread import Distances, k_centre, kmeans_seeds

seeds = st.integers(0, 1000)
methods = pytest.mark.parametrize("method", get_args(Clustering))


def cloud(seed, count=30, width=5):
    return np.random.default_rng(seed).normal(size=(count, width)).astype(np.float32)


@pytest.mark.parametrize("tabulate", [False, True])
def test_distances_equal_scipy(tabulate):
    points, others, rows = cloud(0), cloud(1, 600), np.array([7, 2, 9])
    distances, expected = Distances(points, tabulate), cdist(points, points, "sqeuclidean")
    np.testing.assert_allclose(distances.from_rows(rows), expected[rows], rtol=1e-4)
    np.testing.assert_allclose(distances.among(rows), expected[rows][:, rows], rtol=1e-4)
    np.testing.assert_allclose(distances.to_nearest(others), cdist(points, others, "sqeuclidean").min(1), rtol=1e-3)


@given(seeds, st.integers(0, 4))
def test_k_centre_equals_brute_force(seed, centre_count):
    points, centres = cloud(seed), cloud(seed + 1, centre_count)
    picks = []
    for _ in range(8):
        covered = np.vstack([centres, points[picks]])
        picks.append(cdist(points, covered if len(covered) else points.mean(0)[None]).min(1).argmax())
    assert k_centre(points, centres, 8).indices.tolist() == picks


def test_seeds_are_drawn_by_squared_distance():
    distances, rng = Distances(np.array([[0.0], [1], [3]])), np.random.default_rng(0)
    seconds = [kmeans_seeds(distances, 0, 2, rng)[1] for _ in range(2000)]
    assert np.bincount(seconds) / 2000 == pytest.approx([0, 0.1, 0.9], abs=0.02)


def test_of_several_draws_the_one_that_leaves_least_stays():
    points = np.array([[0.0], [9], [10], [11], [-12]])
    assert kmeans_seeds(Distances(points), 0, 2, np.random.default_rng(0), trials=50).tolist() == [0, 2]


@methods
def test_each_cluster_gets_a_prototype(method):
    cluster_of = np.arange(40) % 5
    points = 1e-6 * (30 * cloud(0, 5, 20)[cluster_of] + cloud(1, 40, 20))
    prototypes = choose_prototypes(points, 5, method, np.random.default_rng(0))
    assert sorted(cluster_of[prototypes]) == list(range(5))
    for prototype in prototypes:
        members = np.flatnonzero(cluster_of == cluster_of[prototype])
        if method == "kmedoids":
            assert prototype == members[cdist(points[members], points[members]).sum(1).argmin()]
        elif method != "kmeans++":
            assert prototype == members[cdist(points[members], points[members].mean(0)[None]).argmin()]


@methods
@pytest.mark.parametrize("distinct", [1, 3, 9])
def test_prototypes_are_distinct_among_duplicates(method, distinct):
    points = cloud(0, distinct)[np.arange(12) % distinct]
    assert len(set(choose_prototypes(points, 8, method, np.random.default_rng(0)))) == 8


@methods
def test_rounding_does_not_decide_between_the_two_members_of_a_cluster(method):
    points = cloud(0, 50, 200)
    rounded = points * (1 + 2e-7 * cloud(1, 50, 200))
    first, second = (choose_prototypes(each, 30, method, np.random.default_rng(0)) for each in (points, rounded))
    assert first.tolist() == second.tolist()


def test_a_taken_point_yields_to_the_next_nearest():
    assert nearest_unused(np.array([[3.0, 1, 2], [5, 0, 4]])).tolist() == [1, 2]
