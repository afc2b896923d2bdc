"""DDFH's scores: how a frame's boxes differ from the labelled ones, and how much variety they add."""

import warnings
from collections.abc import Callable

import numpy as np

from pcdet.selection.ranking import Chosen, top_k

LogDensity = Callable[[np.ndarray], np.ndarray]

LABELLED = -1
"""Stands for the frame of a box that is not in the pool."""

_REGULARISER = 0.01
_MAX_MIXTURE_SAMPLES = 10_000
_NEIGHBOURS = 5


def fit_mixture(features: np.ndarray, components: int, rng: np.random.Generator) -> LogDensity:
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.mixture import BayesianGaussianMixture

    sample = features[rng.permutation(len(features))[:_MAX_MIXTURE_SAMPLES]]
    mixture = BayesianGaussianMixture(
        n_components=min(components, len(sample)),
        reg_covar=_REGULARISER,
        # The usual prior is the sample's covariance, which is singular when there are few boxes.
        covariance_prior=np.cov(sample.T) + _REGULARISER * np.eye(sample.shape[1]),
        init_params="k-means++",
        max_iter=1000,
        random_state=rng.integers(2**32),
    )
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return mixture.fit(sample).score_samples


def quantiles(values: np.ndarray) -> np.ndarray:
    """Each value's place among them all, from 0 to 1. Equal values share the middle of their places."""
    _, inverse, counts = np.unique(values, return_inverse=True, return_counts=True)
    places = np.cumsum(counts) - (counts + 1) / 2
    return places[inverse] / (len(values) - 1) if len(values) > 1 else np.full(len(values), 0.5)


class ClassBoxes:
    """The standardised features of one class's boxes, labelled or in the pool."""

    def __init__(self, features: np.ndarray, frames: np.ndarray, components: int, rng: np.random.Generator) -> None:
        """`frames` holds each box's pool frame, in ascending order, after those that are `LABELLED`."""
        spread = features.std(0)
        self.features = (features - features.mean(0)) / np.where(spread > 1e-9, spread, np.inf)
        self.frames = frames
        self._components, self._rng = components, rng
        self.log_all = fit_mixture(self.features, components, rng)(self.features)
        self._log_known, self._known_count = self.log_all, 0

    def log_known(self, known: np.ndarray) -> np.ndarray:
        """Every box's log density under a mixture of the `known` ones, a set that only grows."""
        if known.sum() != self._known_count:
            self._known_count = known.sum()
            self._log_known = fit_mixture(self.features[known], self._components, self._rng)(self.features)
        return self._log_known

    def variety(self, known: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The other boxes' frames; and the mean variance and mean absolute correlation once each joins the known."""
        base, rest = self.features[known], self.features[~known]
        frames, starts, sizes = np.unique(self.frames[~known], return_index=True, return_counts=True)
        totals = (len(base) + sizes)[:, None]
        means = (base.sum(0) + np.add.reduceat(rest, starts)) / totals
        products = np.stack([np.add.reduceat(rest * column[:, None], starts) for column in rest.T], 1)
        covariances = (base.T @ base + products) / totals[..., None] - means[:, :, None] * means[:, None]
        variances = np.diagonal(covariances, axis1=1, axis2=2)
        deviations = np.sqrt(np.where(variances > 1e-12, variances, np.inf))  # So an undefined correlation is 0.
        first, second = np.triu_indices(variances.shape[1], 1)
        correlations = covariances[:, first, second] / (deviations[:, first] * deviations[:, second])
        return frames, variances.mean(1), np.abs(correlations).mean(1)


def frame_scores(classes: list[ClassBoxes], picked: np.ndarray) -> np.ndarray:
    """(frames,): mean discrepancy + mean novelty + mean heterogeneity. Zero with no box of these classes."""
    frame_count = len(picked)
    boxes, groups, unknown_boxes, unknown_groups = [np.empty((3, 0))], [np.empty((3, 0))], [], []
    for each in classes:
        known = (each.frames == LABELLED) | picked[each.frames]
        if known.sum() < 2:
            unknown_boxes += each.frames[~known].tolist()
            unknown_groups += np.unique(each.frames[~known]).tolist()
        elif not known.all():
            boxes.append(np.stack([each.frames, each.log_all, each.log_known(known)])[:, ~known])
            groups.append(np.stack(each.variety(known)))

    def mean_per_frame(frames: np.ndarray, values: np.ndarray, unknown_frames: list[int]) -> np.ndarray:
        """A class with next to no labelled boxes scores 1."""
        frames, values = np.r_[frames, unknown_frames].astype(int), np.r_[values, np.ones(len(unknown_frames))]
        return np.bincount(frames, values, frame_count) / np.bincount(frames, minlength=frame_count).clip(min=1)

    box_frames, log_all, log_known = np.concatenate(boxes, 1)
    group_frames, variances, correlations = np.concatenate(groups, 1)
    heterogeneity = quantiles(quantiles(variances) * (1 - quantiles(correlations)))
    return (
        mean_per_frame(box_frames, quantiles(log_all - log_known), unknown_boxes)
        + mean_per_frame(box_frames, 1 - quantiles(log_known), unknown_boxes)
        + mean_per_frame(group_frames, heterogeneity, unknown_groups)
    )


def pick_in_instalments(classes: list[ClassBoxes], factors: np.ndarray, count: int, instalments: int) -> Chosen:
    """The frames of highest `frame_scores` times factor, scored afresh for each instalment. NaN factors go last."""
    picked = np.zeros(len(factors), bool)
    picks: list[tuple[int, float]] = []
    count = min(count, len(factors))
    for instalment in np.array_split(range(count), min(instalments, count)):
        scores, left = frame_scores(classes, picked) * factors, np.flatnonzero(~picked)
        best = left[top_k(scores[left], len(instalment))]
        picked[best] = True
        picks += zip(best.tolist(), scores[best].tolist(), strict=True)
    return Chosen.of(picks)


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
