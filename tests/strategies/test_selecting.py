import csv
import logging
from collections import Counter
from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest

from pcdet.errors import UserError
from pcdet.registry import STRATEGIES, STRATEGY_NAMES
from pcdet.runs.selection import PickedFrame, Selection
from pcdet.selection.balance import label_entropy
from pcdet.strategies import Picks, RankingStrategy, Strategy
from pcdet.strategies.base import Signal
from pcdet.strategies.contract.rig import build_rig
from pcdet.strategies.scanner import Scanner
from pcdet.strategies.selecting import run_strategy, select_frames


@pytest.fixture
def rig():
    return build_rig("second_iou")


@pytest.fixture
def trunk_runs(rig, monkeypatch):
    runs, propose = Counter(), type(rig.detector).propose
    monkeypatch.setattr(
        type(rig.detector), "propose", lambda self, frames: runs.update(frames.ids) or propose(self, frames)
    )
    return runs


def with_cap(rig, size):
    return rig.with_settings(active=rig.config.active.model_copy(update={"memory_cap_gib": size / 2**30}))


def run(strategy, rig, count=3):
    return run_strategy(strategy, Scanner(rig.config, rig.detector, rig.scans, 0), rig.pool_ids, {}, count)


def rows_of(path):
    with path.open(newline="") as file:
        return list(csv.reader(file))


def test_random_is_uniform_and_reads_nothing(rig):
    picks = Counter(
        frame_id for turn in range(300) for frame_id in select_frames(rig.config, None, None, "abcd", {}, 2, turn).ids
    )
    assert sorted(picks) == list("abcd")
    assert all(125 < times < 175 for times in picks.values())


def test_a_model_based_strategy_asks_for_a_detector(rig):
    with pytest.raises(UserError, match="'entropy' needs a trained detector"):
        replace(rig.with_strategy("entropy"), detector=None).select(2)


def test_an_empty_pool_gives_an_empty_selection(rig):
    assert replace(rig.with_strategy("crb"), pool_ids=[]).select(2).ids == []


@pytest.mark.parametrize("name", STRATEGY_NAMES[1:])
def test_the_trunk_runs_once_per_pool_frame(rig, trunk_runs, name):
    rig.with_strategy(name, **({"instalments": 1, "tsne_sample": 4} if name == "ddfh" else {})).select(2)
    assert [trunk_runs[frame_id] for frame_id in rig.pool_ids] == [1] * 12


def test_past_the_memory_cap_only_the_shortlist_runs_again(rig, trunk_runs):
    rig = rig.with_strategy("crb", candidates=5)
    capped = with_cap(rig, 5 * 4 * 16 * 16).select(1)
    assert {frame_id for frame_id, runs in trunk_runs.items() if runs == 2} == set(capped.stages[0][1])
    assert capped.stages == rig.select(1).stages


@pytest.mark.parametrize("name", ["coreset", "badge", "crb", "stone"])
def test_wide_signals_are_reduced_under_the_cap_whatever_the_batch_size(rig, caplog, name):
    caplog.set_level(logging.INFO)
    rig = with_cap(rig.with_strategy(name), 15 * 4 * 40)
    assert rig.select(3).ids == rig.with_settings(inference_batch_size=5).select(3).ids
    assert f"reduced at random to {40 if name == 'coreset' else 50}" in caplog.text


@pytest.mark.parametrize("name", ["crb", "stone"])
@pytest.mark.parametrize("stages", [stages for size in (1, 2, 3) for stages in combinations((1, 2, 3), size)])
def test_earlier_stages_keep_their_sizes_and_the_last_gives_the_count(rig, name, stages):
    selection = rig.with_strategy(name, stages=stages).select(2)
    sizes = {1: 10 if name == "crb" else 8, 2: 6}
    survivors = [ids for _, ids in selection.stages]
    assert list(map(len, survivors)) == [*(sizes[stage] for stage in stages[:-1]), 2]
    assert all(set(later) <= set(earlier) for earlier, later in combinations(survivors, 2))
    assert list(survivors[-1]) == selection.ids


@pytest.mark.parametrize("name", ["crb", "stone"])
def test_with_no_stage_the_picks_are_randoms(rig, name):
    assert replace(rig.with_strategy(name, stages=[]), detector=None).select(4).ids == rig.select(4).ids


def test_a_stage_never_keeps_fewer_than_the_count(rig):
    assert [len(ids) for _, ids in rig.with_strategy("crb", candidates=1, prototypes=9).select(3).stages] == [3, 3, 3]


@pytest.mark.parametrize("form", ["softmax", "floor"])
def test_crb_ranks_by_label_entropy_and_starts_its_last_stage_from_the_best(rig, form):
    ranked = rig.with_strategy("crb", stages=[1], label_entropy=form).select(12)
    scores = [frame.score for frame in ranked.frames]
    assert scores == sorted(label_entropy(np.array([frame.predicted for frame in ranked.frames]), form), reverse=True)
    assert rig.with_strategy("crb", stages=[3], label_entropy=form).select(2).ids[0] == ranked.ids[0]


@pytest.mark.parametrize("clustering", ["kmedoids", "kmeans", "gmm"])
def test_crb_runs_with_each_clustering(rig, clustering):
    assert len(set(rig.with_strategy("crb", clustering=clustering).select(2).stages[1][1])) == 6


def test_stone_balances_against_the_labelled_boxes(rig):
    labels = next(iter(rig.labelled.values()))[np.zeros(40, int)]
    shares = []
    for class_index in range(3):
        owned = {"lopsided": replace(labels, classes=np.full(40, class_index))}
        selection = replace(rig.with_strategy("stone", stages=[3]), labelled=owned).select(3)
        shares.append(np.sum([frame.predicted for frame in selection.frames], 0))
    assert np.array_equal(np.diag(shares), np.min(shares, 0))
    assert np.ptp(shares, axis=0).any()


def test_stone_can_rank_by_gradient_entropy(rig):
    stone = STRATEGIES["stone"](stages=(1,), objective="rank")

    class GradientEntropy(RankingStrategy):
        def score(self, view):
            q = stone.gradient(view).abs()
            q = q / q.sum(1, keepdim=True)
            return (-q.xlogy(q).sum(1)).log1p()

    assert run(stone, rig).ids == run(GradientEntropy(), rig).ids


def answering(answer):
    return type(
        "Fixed", (), {"name": "fixed", "needs": Signal.NONE, "fit": lambda *_: None, "select": lambda *_: answer}
    )()


def test_too_few_picks_are_filled_with_a_warning(rig, caplog):
    selection = run(answering(Picks([5], [0.5])), rig)
    assert len(set(selection.ids)) == 3
    assert selection.frames[0].score == 0.5
    assert "fixed fell back to random order for the last 2 frames" in caplog.text


@pytest.mark.parametrize(
    "answer", [[0, 1], Picks([1, 1]), Picks([12]), Picks([-1]), Picks([0.5]), Picks(["000001"]), Picks([0, 1], [1.0])]
)
def test_faulty_picks_are_refused(rig, answer):
    with pytest.raises(UserError, match="Strategy 'fixed'"):
        run(answering(answer), rig)


def test_a_signal_must_have_a_row_per_frame(rig):
    class Collapsing(Strategy):
        def select(self, pool, labelled, count, rng):
            pool.map(lambda view: view.confidence.mean())

    with pytest.raises(UserError, match="one row for each frame"):
        run(Collapsing(), rig)


def test_files_hold_scores_boxes_and_survivors(rig, tmp_path):
    selection = rig.with_strategy("crb").select(2)
    selection.first(1).write(tmp_path)
    header, row = rows_of(tmp_path / "selection.csv")
    assert header == ["frame_id", "score", "predicted_Car", "predicted_Pedestrian", "predicted_Cyclist"]
    frame_id, score, predicted, _ = selection.frames[0]
    assert (row[0], float(row[1]), tuple(map(int, row[2:]))) == (frame_id, pytest.approx(score, rel=1e-5), predicted)
    stages = Counter(stage for _, stage in rows_of(tmp_path / "stages.csv")[1:])
    assert stages == {"concise_labels": 10, "prototypes": 6, "density_balance": 2}
    Selection.of(["000001"]).write(tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["selection.csv"]


def test_ids_stay_text_in_a_spreadsheet(tmp_path):
    ids = ["=1+1", "-2", "+a", "@b", "'c", 'd,"e"', "000007"]
    Selection(tuple(map(PickedFrame, ids)), ("Car",)).write(tmp_path)
    rows = rows_of(tmp_path / "selection.csv")[1:]
    assert [row[0] for row in rows] == ["'=1+1", "'-2", "'+a", "'@b", "''c", 'd,"e"', "000007"]
    assert {tuple(row[1:]) for row in rows} == {("", "")}


def test_a_missed_class_is_named_without_saying_that_thrift_gave_it_up(rig, caplog):
    rig.blind_to("Cyclist").with_strategy("thrift").select(2)
    assert "Cyclist in the pool. Where thrift relies on detections, it fell back" in caplog.text
