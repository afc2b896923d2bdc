"""What every strategy must do, as tests that pytest runs for each subclass of `StrategyContract`."""

import shutil
from collections.abc import Mapping
from copy import deepcopy
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import pytest
import torch

from pcdet.datasets.base import open_dataset
from pcdet.datasets.kitti_format.layout import Layout
from pcdet.runs.selection import Selection
from pcdet.strategies import RankingStrategy, Strategy, create_strategy
from pcdet.strategies.contract.rig import POOL_SIZE, Rig, build_rig

COUNT = 3


class StrategyContract:
    """Subclass it as `Test...`, and set `strategy`. Each test runs on every detector."""

    strategy: ClassVar[type[Strategy]]
    options: ClassVar[Mapping[str, Any]] = {}

    @pytest.fixture(scope="class", params=["second", "second_iou", "pv_rcnn"])
    @classmethod
    def rig(cls, request: pytest.FixtureRequest) -> Rig:
        return build_rig(request.param).with_strategy(cls.strategy.name, **cls.options)

    @pytest.fixture(scope="class")
    @classmethod
    def usual(cls, rig: Rig) -> Selection:
        return rig.select(COUNT)

    def test_picks_the_asked_number_of_distinct_pool_frames(self, rig: Rig, usual: Selection) -> None:
        _assert_picks(usual, rig, COUNT)

    def test_picks_all_of_a_pool_that_is_too_small(self, rig: Rig) -> None:
        small = replace(rig, pool_ids=rig.pool_ids[:1])
        _assert_picks(small.select(COUNT), small, 1)

    def test_works_without_labelled_frames(self, rig: Rig) -> None:
        _assert_picks(replace(rig, labelled={}).select(COUNT), rig, COUNT)

    def test_batch_size_and_pool_order_change_nothing(self, rig: Rig) -> None:
        outlier_id = rig.pool_ids[7]
        rig = rig.with_clouds({outlier_id: rig.scans.points(outlier_id)[::4] * np.array([1, -1, 0.5, 20], "f4")})
        first, second = rig.select(COUNT), _reordered(rig).with_settings(inference_batch_size=5).select(COUNT)
        assert (first.ids, first.stages) == (second.ids, second.stages), "the picks depend on batch size or order"
        _assert_same_scores(first, second)

    def test_scores_and_boxes_stay_with_their_frames(self, rig: Rig, usual: Selection) -> None:
        strategy = create_strategy(rig.config)
        for frame in usual.frames:
            with torch.no_grad():
                (found,) = rig.detector(rig.frames([frame.id])).per_frame()
            expected = tuple(found.class_counts(len(usual.classes))) if strategy.needs else ()
            assert frame.predicted == expected, f"{frame.id} is listed with another frame's boxes"
        if isinstance(strategy, RankingStrategy):
            _assert_same_scores(replace(rig, pool_ids=usual.ids[:1]).select(1), usual.first(1))

    def test_pool_labels_change_nothing(self, rig: Rig, usual: Selection, tmp_path: Path) -> None:
        """Half of the label files go to other frames, and the rest are removed."""
        data = rig.config.data.model_copy(update={"root": shutil.copytree(rig.config.data.root, tmp_path / "data")})
        files = [Layout(data.root).labels[frame_id] for frame_id in rig.pool_ids]
        for removed, scrambled in zip(files[::2], files[1::2], strict=True):
            removed.replace(scrambled)
        changed = replace(rig.with_settings(data=data), scans=open_dataset(data).scans)
        assert changed.select(COUNT).ids == usual.ids, "the picks depend on the pool's labels, or are not seeded"

    def test_leaves_the_detector_as_it_was(self, rig: Rig, usual: Selection) -> None:
        detector = deepcopy(rig.detector).train()
        before, random_state = deepcopy(detector.state_dict()), torch.get_rng_state()
        assert replace(rig, detector=detector).select(COUNT).ids == usual.ids, "the picks depend on training mode"
        torch.testing.assert_close(detector.state_dict(), before, rtol=0, atol=0)
        assert all(module.training for module in detector.modules()), "the detector's mode has changed"
        assert all(weight.requires_grad and weight.grad is None for weight in detector.parameters())
        assert torch.equal(torch.get_rng_state(), random_state), "torch's global generator was used: seed from `rng`"

    def test_survives_a_detector_that_misses_a_class_or_all(self, rig: Rig, caplog: pytest.LogCaptureFixture) -> None:
        for weak in rig.blind_to("Cyclist"), rig.blind():
            caplog.clear()
            _assert_picks(weak.select(COUNT), rig, COUNT)
            assert ("fell back" in caplog.text) == bool(create_strategy(rig.config).needs)

    def test_frames_with_no_points_in_range_go_last(self, rig: Rig) -> None:
        clouds = np.empty((0, 4)), np.array([[500, 0, 0, 0]]), np.array([[10, 0, 50, 0]])
        blank = dict(zip(rig.pool_ids[2::4], (cloud.astype(np.float32) for cloud in clouds), strict=True))
        selection = rig.with_clouds(blank).select(POOL_SIZE - 1)
        _assert_picks(selection, rig, POOL_SIZE - 1)
        if create_strategy(rig.config).needs:
            assert not blank.keys() & selection.ids[: -len(blank) + 1], "a blank frame came before one with points"
        only_blank = replace(rig.with_clouds(blank), pool_ids=list(blank))
        _assert_picks(only_blank.select(2), only_blank, 2)


def _reordered(rig: Rig) -> Rig:
    return replace(rig, pool_ids=rig.pool_ids[::-1], labelled=dict(reversed(list(rig.labelled.items()))))


def _assert_picks(selection: Selection, rig: Rig, count: int) -> None:
    assert len(selection.ids) == len(set(selection.ids) & set(rig.pool_ids)) == count, f"picked {selection.ids}"


def _assert_same_scores(first: Selection, second: Selection) -> None:
    actual, desired = ([frame.score for frame in selection.frames] for selection in (first, second))
    np.testing.assert_allclose(actual, desired, rtol=1e-3, atol=1e-7)
