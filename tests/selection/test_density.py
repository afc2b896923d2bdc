import numpy as np
import pytest
from sklearn.neighbors import KernelDensity

from pcdet.selection.density import BoxDensities, ClassDensity, balance_densities


def refitted_divergence(densities, low, high, bandwidth):
    if not len(densities):
        return 1
    log_f = (
        KernelDensity(bandwidth=bandwidth).fit(densities[:, None]).score_samples(np.linspace(low, high, 400)[:, None])
    )
    return 2 / np.pi * np.arctan(np.pi / 2 * max(0, -np.log(high - low) - log_f.mean()))


def test_incremental_estimates_equal_scikit_learn():
    frames, values = np.array([0, 0, 2, 3, 3, 3]), np.array([12.0, 40, 25, 5, 33, 58])
    estimate = ClassDensity(frames, values, (10, 50), bandwidth=5)
    assert estimate.divergence() == 1
    estimate.add(0)
    estimate.add(1)
    assert estimate.divergence() == pytest.approx(refitted_divergence(values[:2], 10, 50, 5))
    expected = [refitted_divergence(values[np.isin(frames, [0, other])], 10, 50, 5) for other in (2, 3)]
    assert estimate.divergence_with_each()[1:] == pytest.approx(expected)


def test_a_box_far_from_the_range_leaves_the_divergence_finite():
    divergence = ClassDensity(np.array([0]), np.array([1e5]), (0, 50), bandwidth=5).divergence_with_each()
    assert 0.999 < divergence[0] < 1


@pytest.mark.parametrize("absent", ["candidate", "union"])
def test_greedy_equals_refitting_at_every_step(absent):
    rng = np.random.default_rng(0)
    frames, classes, values = np.sort(rng.integers(20, size=70)), rng.integers(3, size=70), rng.gamma(3, 8, 70)
    shortlist = rng.permutation(np.unique(frames))[:10]

    def total(picks):
        return sum(
            refitted_divergence(values[np.isin(frames, picks) & of_class], *np.percentile(values[of_class], [5, 95]), 7)
            if absent == "union" or (of_class & (frames == picks[-1])).any()
            else 1
            for of_class in classes == np.arange(3)[:, None]
        )

    expected = [shortlist[0]]
    while len(expected) < 6:
        expected.append(
            min((frame for frame in shortlist if frame not in expected), key=lambda f: total([*expected, f]))
        )
    estimates = BoxDensities(frames, classes, values).estimates(shortlist, (5, 95), 7)
    assert shortlist[balance_densities(estimates, 10, 6, absent)].tolist() == expected


def test_without_a_class_that_has_a_range_the_order_is_kept():
    estimates = BoxDensities(np.array([1, 2]), np.array([0, 0]), np.array([9.0, 9])).estimates(np.arange(4), (5, 95), 5)
    assert estimates == []
    assert balance_densities(estimates, 4, 3, "candidate").tolist() == [0, 1, 2]
