import numpy as np
import pytest
from scipy.stats import rankdata

from pcdet.selection.discrepancy import LABELLED, ClassBoxes, frame_scores, pick_in_instalments, quantiles, tsne_layout

FRAMES = 8


def class_boxes(seed, labelled, unlabelled=20):
    rng = np.random.default_rng(seed)
    frames = np.r_[np.full(labelled, LABELLED), np.sort(rng.integers(FRAMES - 1, size=unlabelled))]
    features = rng.normal(size=(len(frames), 4)) * [1, 10, 100, 0]
    return ClassBoxes(features, frames, components=2, rng=rng)


def quantile_of(values):
    return dict(zip(values, (rankdata(list(values.values())) - 1) / (len(values) - 1), strict=True))


def test_quantiles_by_hand():
    assert quantiles(np.array([5.0, 1, 5, 9, 0])).tolist() == [0.625, 0.25, 0.625, 1, 0]


@pytest.mark.filterwarnings("ignore:invalid value")
def test_scores_equal_a_loop_over_boxes():
    classes, unseen = [class_boxes(0, labelled=9), class_boxes(1, labelled=3)], class_boxes(2, labelled=0, unlabelled=5)
    picked = np.arange(FRAMES) == 1
    assert (unseen.frames == 1).sum() < 2
    gaps, familiarity, variances, correlations = {}, {}, {}, {}
    for number, boxes in enumerate(classes):
        known = np.isin(boxes.frames, [LABELLED, 1])
        for row in np.flatnonzero(~known):
            frame, log_known = boxes.frames[row], boxes.log_known(known)[row]
            gaps[frame, number, row], familiarity[frame, number, row] = boxes.log_all[row] - log_known, log_known
            joined = boxes.features[known | (boxes.frames == frame)]
            variances[frame, number] = joined.var(0).mean()
            correlations[frame, number] = np.abs(np.nan_to_num(np.corrcoef(joined.T)))[~np.eye(4, dtype=bool)].mean()
    novelty = {key: 1 - value for key, value in quantile_of(familiarity).items()}
    variety = {key: value * (1 - quantile_of(correlations)[key]) for key, value in quantile_of(variances).items()}

    def mean(values, frame, ones):
        return np.mean([value for key, value in values.items() if key[0] == frame] + [1] * ones or [0])

    scores = frame_scores([*classes, unseen], picked)
    for frame in np.flatnonzero(~picked):
        ones = (unseen.frames == frame).sum()
        expected = mean(quantile_of(gaps), frame, ones) + mean(novelty, frame, ones)
        assert scores[frame] == pytest.approx(expected + mean(quantile_of(variety), frame, min(ones, 1)))


def test_instalments_share_out_a_remainder_and_leave_empty_frames_last():
    factors = np.r_[np.ones(FRAMES - 1), np.nan]
    picks = pick_in_instalments([class_boxes(0, labelled=5)], factors, count=FRAMES, instalments=3).indices
    assert sorted(picks) == list(range(FRAMES))
    assert picks[-1] == FRAMES - 1


def test_points_outside_the_fitted_sample_land_in_their_own_cluster():
    rng, cluster_of = np.random.default_rng(0), np.arange(300) % 3
    points = 20 * rng.normal(size=(3, 10))[cluster_of] + rng.normal(size=(300, 10))
    layout = tsne_layout(points, perplexity=100, max_fitted=45, rng=rng)
    centres = np.stack([layout[cluster_of == cluster].mean(0) for cluster in range(3)])
    assert np.array_equal(np.linalg.norm(layout[:, None] - centres, axis=2).argmin(1), cluster_of)


def test_identical_points_share_one_place():
    assert not tsne_layout(np.ones((6, 3)), 100, 50, np.random.default_rng(0)).any()
