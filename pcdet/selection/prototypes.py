"""Points that stand for the clusters of a set."""

import warnings
from typing import Literal

import numpy as np

from pcdet.selection.ranking import first_least
from pcdet.selection.spread import Distances, kmeans_seeds

Clustering = Literal["kmeans++", "kmedoids", "kmeans", "gmm"]

_MAX_ITERATIONS = 100


def choose_prototypes(points: np.ndarray, count: int, method: Clustering, rng: np.random.Generator) -> np.ndarray:
    """Distinct points, one per cluster. Every method starts from greedy k-means++ seeds."""
    count = min(count, len(points))
    distances = Distances(points, tabulate=True)
    seeds = kmeans_seeds(distances, int(rng.integers(len(points))), count, rng, trials=2 + int(np.log(count)))
    if method == "kmeans++" or not distances.to_nearest(points[seeds]).any():
        return seeds
    if method == "kmedoids":
        return k_medoids(distances, seeds)
    centres = _lloyd_centres(points, seeds) if method == "kmeans" else _mixture_means(points, seeds)
    return nearest_unused(distances.from_points(centres))


def k_medoids(distances: Distances, seeds: np.ndarray) -> np.ndarray:
    """Alternate nearest-medoid assignment with taking each cluster's member of least summed distance."""
    medoids = seeds.copy()
    for _ in range(_MAX_ITERATIONS):
        previous = medoids.copy()
        cluster_of = distances.from_rows(previous).argmin(0)
        cluster_of[previous] = -1
        for cluster, medoid in enumerate(previous):
            # The medoid goes first, so that it keeps its place in a tie.
            members = np.r_[medoid, np.flatnonzero(cluster_of == cluster)]
            medoids[cluster] = members[first_least(np.sqrt(distances.among(members)).sum(1))]
        if np.array_equal(medoids, previous):
            break
    return medoids


def nearest_unused(distances: np.ndarray) -> np.ndarray:
    """For each row in turn, the nearest column that no earlier row took."""
    barrier = np.zeros(distances.shape[1])
    taken = []
    for row in distances:
        taken.append(first_least(row + barrier))
        barrier[taken[-1]] = np.inf
    return np.array(taken)


def _lloyd_centres(points: np.ndarray, seeds: np.ndarray) -> np.ndarray:
    from sklearn.cluster import KMeans

    return KMeans(len(seeds), init=points[seeds], n_init=1, max_iter=_MAX_ITERATIONS).fit(points).cluster_centers_


def _mixture_means(points: np.ndarray, seeds: np.ndarray) -> np.ndarray:
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.mixture import GaussianMixture

    # The floor under the variances is absolute, and gradients are tiny.
    scale = points.std(dtype=float)
    scaled = points / scale
    mixture = GaussianMixture(
        len(seeds), covariance_type="diag", init_params="random_from_data", means_init=scaled[seeds], random_state=0
    )
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return (mixture.fit(scaled).means_ * scale).astype(points.dtype)
