"""Selecting from an outside detector's boxes, and what a strategy may rely on in its pool."""

from dataclasses import replace

import numpy as np
import pytest
import torch

import pcdet
from pcdet.engine.inference import detect
from pcdet.engine.runtime import Runtime
from pcdet.errors import UserError
from pcdet.evaluation.plain.detections import write_predictions
from pcdet.registry import STRATEGY_NAMES
from pcdet.strategies import Picks, Strategy
from pcdet.strategies.contract.rig import build_rig
from pcdet.strategies.scanner import Scanner
from pcdet.strategies.selecting import run_strategy
from pcdet.strategies.sources import Predictions
from tests.fixtures.configs import tiny_config


@pytest.fixture(scope="module")
def rig():
    return build_rig("second_iou")


@pytest.fixture(scope="module")
def predictions(rig, tmp_path_factory):
    ids, folder = [*rig.pool_ids, *rig.labelled], tmp_path_factory.mktemp("predictions")
    found = detect(rig.detector, rig.scans, ids, rig.config, Runtime.from_config(rig.config))
    write_predictions(folder, found, rig.config.data.classes)
    return folder


@pytest.mark.parametrize(
    ("name", "options"), [("thrift", {}), ("crb", {"stages": [1, 3]}), ("stone", {"stages": [2, 3]})]
)
def test_saved_boxes_give_the_detectors_own_picks(rig, predictions, name, options):
    rig = rig.with_strategy(name, **options)
    saved = replace(rig, detector=Predictions(predictions, rig.config, rig.pool_ids))
    assert [one.predicted for one in saved.select(4).frames] == [one.predicted for one in rig.select(4).frames]
    assert saved.select(4).ids == rig.select(4).ids


@pytest.mark.parametrize("name", sorted(set(STRATEGY_NAMES) - {"random", "thrift"}))
def test_a_strategy_names_the_signals_that_saved_boxes_lack(rig, predictions, name):
    saved = replace(rig.with_strategy(name), detector=Predictions(predictions, rig.config, rig.pool_ids))
    with pytest.raises(UserError, match=f"Strategy '{name}' needs [a-z ]+, but .* holds detections alone"):
        saved.select(2)


def test_the_command_names_a_frame_without_a_file_and_a_score_that_is_no_probability(tiny_root, tmp_path):
    config = tiny_config("second", tiny_root, "active.strategy.name=thrift")
    (folder := tmp_path / "boxes").mkdir()
    for number in range(11):
        (folder / f"{number:06}.txt").write_text("8 0 -1 2 0.6 1.7 0 Cyclist 0.9\n" * (number == 5))
    with pytest.raises(UserError, match=r"no predictions for 1 frame\(s\) \(000011\)"):
        pcdet.select(config, None, 1, tmp_path / "out", predictions=folder)
    (folder / "000011.txt").write_text("8 0 -1 4 2 1.5 0 Car 7.5\n")
    with pytest.raises(UserError, match=r"000011\.txt has a score outside 0 to 1"):
        pcdet.select(config, None, 1, tmp_path / "out", predictions=folder)
    (folder / "000011.txt").write_text("")
    assert pcdet.select(config, None, 1, tmp_path / "out", predictions=folder).ids == ["000005"]


def test_positions_in_the_pool_never_move(rig):
    seen = []

    class Watcher(Strategy):
        def select(self, pool, labelled, count, rng):
            before = list(pool.ids)
            seen.append((before, len(pool.map(lambda view: view.confidence)), list(pool.ids), count))
            return Picks(range(count))

    blank = rig.with_clouds({rig.pool_ids[3]: np.empty((0, 4), np.float32)})
    with torch.no_grad():
        selection = run_strategy(Watcher(), Scanner(rig.config, rig.detector, blank.scans, 0), rig.pool_ids, {}, 12)
    ((before, rows, after, count),) = seen
    assert before == after and rows == count == len(before) == 11
    assert selection.ids == [*before, rig.pool_ids[3]]
