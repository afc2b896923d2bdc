import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pcdet import load_config, train, train_active
from pcdet.config.schema import TrainConfig
from pcdet.datasets.base import open_dataset
from pcdet.datasets.database import GroundTruthDatabase
from pcdet.engine import self_training, training
from pcdet.engine.checkpoints import load_detector
from pcdet.engine.inference import detect
from pcdet.engine.pseudo_labels import PseudoLabels, Thresholds, calibrate
from pcdet.engine.runtime import Runtime
from pcdet.engine.schedule import Schedule
from pcdet.ops.geometry import pairwise_bev_iou
from pcdet.structures.boxes import PSEUDO, Detections, Labels, region_around
from tests.fixtures.configs import tiny_config
from tests.fixtures.people import add_clouds, export, people_config, picks
from tests.fixtures.runs import every_file, interrupt, read_csv, read_weights, results, trust_every_guess

STAGED = ("train.steps=9", "train.self_training.stages=2", "train.self_training.frames=5", "active.rounds=1")


@pytest.fixture(autouse=True)
def bold(monkeypatch):
    trust_every_guess(monkeypatch)


def cars(*xs):
    return np.float32([[x, 0, -1, 4, 2, 1.5, 0] for x in xs]).reshape(-1, 7)


def guessed(run, folder):
    return json.loads((run / folder / "pseudo_labels.json").read_text())["frames"]


@pytest.mark.parametrize("model", ["second", "second_iou", "pv_rcnn"])
def test_stages_share_the_steps_and_learn_from_a_sample_of_the_pool(tiny_root, tmp_path, monkeypatch, model):
    stages, original = [], self_training.train_detector
    monkeypatch.setattr(self_training, "train_detector", lambda *args: stages.append(args) or original(*args))
    config = tiny_config(model, tiny_root, *STAGED, "active.rounds=0")
    (first,) = train_active(config, tmp_path).rounds
    bought, pool = picks(tmp_path, 0), open_dataset(config.data).ids("train")
    assert [stage[0].train.steps for stage in stages] == [3, 3, 3]
    assert [len(stage[2]) for stage in stages] == [4, 9, 9]
    for stage in stages[1:]:
        extra = {one: labels for one, labels in stage[2].items() if one not in bought}
        assert set(extra) < set(pool) and {origin for labels in extra.values() for origin in labels.origins} == {PSEUDO}
    assert first.boxes == sum(labels.class_counts(3).sum() for labels in stages[0][2].values())
    assert [path.name for path in tmp_path.rglob("*.pth")] == ["checkpoint.pth"]


@pytest.fixture(scope="module")
def unbroken(tiny_root, tmp_path_factory):
    with pytest.MonkeyPatch.context() as monkeypatch:
        trust_every_guess(monkeypatch)
        train_active(tiny_config("second_iou", tiny_root, *STAGED), run := tmp_path_factory.mktemp("unbroken"))
    return run


@pytest.mark.parametrize("call", [2, 4, 9, 15])
def test_an_interrupted_run_equals_an_unbroken_one(unbroken, tiny_root, tmp_path, monkeypatch, call):
    config = tiny_config("second_iou", tiny_root, *STAGED)
    interrupt(monkeypatch, training.Optimiser, "step", call)
    with pytest.raises(KeyboardInterrupt):
        train_active(config, tmp_path)
    train_active(config, tmp_path)
    assert results(tmp_path) == results(unbroken)


def test_a_copy_of_a_validation_scan_is_never_learnt_from(tiny_root, tmp_path):
    root = shutil.copytree(tiny_root, tmp_path / "data")
    config = tiny_config("second", root, *STAGED, "train.self_training.frames=99", "active.rounds=0")
    train_active(config, tmp_path / "first")
    copy, *others = guessed(tmp_path / "first", "round_0/stage_0")
    dataset = open_dataset(config.data)
    shutil.copy(dataset.layout.scans[dataset.ids("val")[0]], dataset.layout.scans[copy])
    train_active(config, tmp_path / "second")
    assert list(guessed(tmp_path / "second", "round_0/stage_0")) == others


def test_with_every_frame_labelled_there_is_one_stage(tiny_root, tmp_path):
    train(tiny_config("second", tiny_root, *STAGED), tmp_path / "staged")
    train(tiny_config("second", tiny_root, "train.steps=9"), tmp_path / "plain")
    assert read_weights(tmp_path / "staged/checkpoint.pth") == read_weights(tmp_path / "plain/checkpoint.pth")


def test_no_pseudo_box_passes_as_peoples(tmp_path):
    ids = add_clouds(root := tmp_path / "clouds", range(12))
    export(root, ids[:4])
    before, run = every_file(root), tmp_path / "run"
    train_active(people_config(root, *STAGED), run)
    assert any(frame["classes"] for frame in guessed(run, "round_0/stage_0").values())
    assert every_file(root) == before and not (run / "imports").exists()
    assert list(json.loads((run / "round_0/training_set.json").read_text())["frames"]) == ids[:4]
    assert [(row["frames"], row["boxes"]) for row in read_csv(run / "rounds.csv")] == [("4", "7")]


def test_people_have_the_last_word_where_they_looked_and_their_boxes_are_half_of_those_pasted(tiny_root):
    found = Detections(
        cars(5, 10, 15, 20, 25, 40), np.zeros(6, int), np.float32([0.9, 0.9, 0.9, 0.3, 0.3, 0.1]), np.arange(6)
    )
    pseudo = PseudoLabels.of({"000000": found}, Thresholds(*np.float32([[0.5], [0.2]])), ["Car"])
    truth = Labels(cars(5.3), np.zeros(1, int), np.ones(1, bool)).within(region_around(cars(5, 10, 20)))
    labels = pseudo.labels("000000", truth)
    assert labels.geometry[:, 0].tolist() == pytest.approx([5.3, 15]) and labels.origins.tolist() == ["", PSEUDO]
    assert labels.coverage.holds(cars(10, 20, 25, 40)).tolist() == [True, True, False, True] and not labels.is_whole
    config = tiny_config("second", tiny_root, "augment.paste.min_points={Car: 0}", "augment.paste.clear_only=false")
    database = GroundTruthDatabase.collect(open_dataset(config.data).scans, {"000000": labels}, config, {})
    assert database.is_pseudo.tolist() == [False, True]
    many = replace(database, by_class=(np.array([0, 1, 1, 1, 1, 1]),))
    assert many.draw(0, 2000, np.random.default_rng(0), repeats=True).mean() == pytest.approx(0.5, abs=0.05)


@given(st.integers(1, 9), st.integers(0, 60), st.integers(1, 4))
def test_partial_frames_take_turns_beside_the_whole_ones(whole, partial, batch_size):
    ids = [f"{number:03}" for number in range(whole + partial)]
    schedule = Schedule(ids, TrainConfig(steps=200, batch_size=batch_size), 0, 0, ids[whole:])
    steps = [step for epoch in range(schedule.epochs) for step in schedule.epoch(epoch)]
    first = [frame_id for step in steps if step.visit == 0 for frame_id in step.ids]
    assert [step.number for step in steps] == list(range(200)) and {
        len(step.ids) for step in steps
    } <= schedule.batch_sizes()
    assert set(ids[:whole]) <= set(first) and len(first) == len(set(first)) == whole + min(partial, 3 * whole)
    assert {frame_id for step in steps for frame_id in step.ids} == set(ids)


def test_a_trained_detectors_threshold_keeps_its_true_boxes_and_few_others(shared_data, kitti_sample):
    folder = shared_data / "openpcdet/second_iou"
    config = load_config(folder / "config.yaml", [f"data.root={kitti_sample}", "model.min_score=0.1"])
    dataset, runtime = open_dataset(config.data), Runtime.from_config(config)
    detector = load_detector(config, folder / "checkpoint.pth", runtime)
    labelled = {frame_id: dataset.labels(frame_id) for frame_id in dataset.ids("train")[::24]}
    thresholds = calibrate(detector, dataset.scans, labelled, config)
    assert 0.2 < thresholds.sure[0] < 0.95 and thresholds.sure[1:].tolist() == [1, 1]
    found = detect(detector, dataset.scans, dataset.ids("val")[::4], config, runtime)
    pseudo = PseudoLabels.of(found, thresholds, config.data.classes)
    overlaps = [pairwise_bev_iou(pseudo.labels(one, None).geometry, dataset.labels(one).geometry) for one in found]
    is_true = np.concatenate([one.max(axis=1, initial=0) > 0.3 for one in overlaps])
    assert len(is_true) > 40 and is_true.mean() > 0.75


def test_a_users_own_checkpoint_in_the_folder_is_left_alone(tiny_root, tmp_path):
    train(config := tiny_config("second", tiny_root), tmp_path)
    shutil.copy(tmp_path / "checkpoint.pth", tmp_path / "best.pth")
    train(config, tmp_path)
    assert (tmp_path / "best.pth").exists()
