"""Picks that tell a Bayesian linear model the most. Each costs one rank-one update, and no kernel matrix is formed."""

import numpy as np

from pcdet.selection.ranking import Chosen


def posterior_covariance(known: np.ndarray, noise: float) -> np.ndarray:
    """A⁻¹, where A = σ²I + Σ φφᵀ over the known rows."""
    return np.linalg.inv(noise**2 * np.eye(known.shape[1]) + known.T @ known)


def greedy_log_determinant(features: np.ndarray, covariance: np.ndarray, diagonal: np.ndarray, count: int) -> Chosen:
    """Maximise ln det(K_S + diag(diagonal_S)), where K = Φ covariance Φᵀ. It stops at a pivot that is not positive.

    This is pivoted Cholesky, with the eliminations kept in the covariance. The scores are the pivots.
    """
    pivots = np.vecdot(features @ covariance, features) + diagonal
    picks = []
    for _ in range(min(count, len(features))):
        best = int(pivots.argmax())
        if not pivots[best] > 0:
            break
        picks.append((best, pivots[best]))
        step = covariance @ features[best] / np.sqrt(pivots[best])
        covariance = covariance - np.outer(step, step)
        pivots -= (features @ step) ** 2
        pivots[best] = -np.inf
    return Chosen.of(picks)


def greedy_trace(features: np.ndarray, covariance: np.ndarray, fisher: np.ndarray, count: int) -> Chosen:
    """Repeatedly take the row that most lowers tr(covariance fisher). The scores are those reductions."""
    numerators = np.vecdot(features @ (covariance @ fisher @ covariance), features)
    denominators = 1 + np.vecdot(features @ covariance, features)
    unused = np.ones(len(features), bool)
    picks = []
    for _ in range(min(count, len(features))):
        gains = np.where(unused, numerators / denominators, -np.inf)
        best = int(gains.argmax())
        picks.append((best, gains[best]))
        unused[best] = False
        step = covariance @ features[best] / np.sqrt(denominators[best])
        along, across = features @ step, features @ (covariance @ (fisher @ step))
        numerators += along * (along * (step @ fisher @ step) - 2 * across)
        denominators -= along**2
        covariance = covariance - np.outer(step, step)
    return Chosen.of(picks)
