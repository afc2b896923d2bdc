"""Lays many vectors out in a plane."""

import numpy as np

_NEIGHBOURS = 5


def tsne_layout(points: np.ndarray, perplexity: float, max_fitted: int, rng: np.random.Generator) -> np.ndarray:
    """(points, 2). t-SNE places a random sample of `max_fitted`; the rest go among their nearest neighbours in it."""
    from sklearn.manifold import TSNE
    from sklearn.neighbors import KNeighborsRegressor

    order = rng.permutation(len(points))
    fitted, others = order[:max_fitted], order[max_fitted:]
    layout = np.zeros((len(points), 2))
    if points.shape[1] < 2 or not np.ptp(points[fitted], axis=0).any():
        return layout
    tsne = TSNE(perplexity=min(perplexity, (len(fitted) - 1) / 3), init="pca", random_state=rng.integers(2**32))
    layout[fitted] = tsne.fit_transform(points[fitted])
    if len(others):
        neighbours = KNeighborsRegressor(min(_NEIGHBOURS, len(fitted)), weights="distance", algorithm="brute")
        layout[others] = neighbours.fit(points[fitted], layout[fitted]).predict(points[others])
    return layout
