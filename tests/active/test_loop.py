import gc
import os
import shutil
import signal
import subprocess
import sys
import threading
from pathlib import Path

import pytest
import torch

from pcdet.active import loop
from pcdet.commands.train import train
from pcdet.commands.train_active import train_active
from pcdet.datasets.base import open_dataset
from pcdet.datasets.kitti import Kitti
from pcdet.engine import training
from pcdet.engine.runtime import Runtime
from pcdet.errors import UserError
from tests.fixtures.configs import tiny_config
from tests.fixtures.people import picks
from tests.fixtures.runs import every_file, interrupt, read_csv, read_weights, results

CLASSES = ("Car", "Pedestrian", "Cyclist")
SCHEDULE = (
    *("active.initial=4", "active.per_round=2", "active.rounds=2", "active.strategy.name=crb"),
    *("train.epochs=2", "train.batch_size=2", "model.min_score=0"),
)
RECIPE = "base=recipes/efficient"
QUICK = ("active.strategy.name=random", "train.epochs=1", "train.batch_size=6")


def configure(root, *overrides, model="second_iou"):
    return tiny_config(model, root, *SCHEDULE, *overrides)


def label_file(root, frame_id):
    return root / f"training/label_2/{frame_id}.txt"


def count_boxes(root, ids, classes=CLASSES):
    lines = [line for frame_id in ids for line in label_file(root, frame_id).read_text().splitlines()]
    return sum(line.split()[0] in classes for line in lines)


@pytest.fixture(scope="module")
def unbroken(tiny_root, tmp_path_factory):
    run = tmp_path_factory.mktemp("unbroken")
    train_active(configure(tiny_root), run)
    return run


@pytest.fixture
def run(tmp_path):
    return tmp_path / "a run é"


@pytest.fixture
def root(tiny_root, tmp_path):
    return shutil.copytree(tiny_root, tmp_path / "data")


def test_the_run_lists_what_it_bought(unbroken, tiny_root):
    rows, labelled = read_csv(unbroken / "rounds.csv"), []
    assert list(rows[0])[:3] == ["round", "frames", "boxes"]
    assert [(row["round"], row["frames"]) for row in rows] == [("0", "4"), ("1", "6"), ("2", "8")]
    for index, row in enumerate(rows):
        labelled += picks(unbroken, index)
        assert int(row["frames"]) == len(set(labelled))
        assert int(row["boxes"]) == count_boxes(tiny_root, labelled)
        assert int(row["queried_boxes"]) == count_boxes(tiny_root, labelled[4:])
        assert [int(row[f"boxes_{c}"]) for c in CLASSES] == [count_boxes(tiny_root, labelled, [c]) for c in CLASSES]
        assert {"checkpoint.pth", "metrics.json"} < {path.name for path in (unbroken / f"round_{index}").iterdir()}
    assert results(unbroken)["tensorboard", "rounds/boxes"] == [(int(row["round"]), int(row["boxes"])) for row in rows]
    assert "These data are simulated" in (unbroken / "report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("recipe", [[], [RECIPE]])
@pytest.mark.parametrize("model", ["second", "pv_rcnn"])
def test_the_other_detectors_complete_a_loop(tiny_root, run, model, recipe):
    summary = train_active(configure(tiny_root, *recipe, "active.rounds=1", "train.epochs=1", model=model), run)
    assert [one.frames for one in summary.rounds] == [4, 6]
    assert read_weights(run / "round_0/checkpoint.pth") != read_weights(run / "round_1/checkpoint.pth")


def test_unlabelled_frames_labels_are_never_opened_and_change_nothing(unbroken, root, run, monkeypatch):
    bought = [frame_id for index in range(3) for frame_id in picks(unbroken, index)]
    unsold = sorted(set(open_dataset(configure(root).data).ids("train")) - set(bought))
    label_file(root, unsold[0]).unlink()
    label_file(root, unsold[1]).write_text("not a label")
    for frame_id in unsold[2:]:
        shutil.copy(label_file(root, bought[0]), label_file(root, frame_id))

    history, find, select = [], Kitti.label_file, loop.select_frames
    monkeypatch.setattr(Kitti, "label_file", lambda self, frame_id: history.append(frame_id) or find(self, frame_id))
    monkeypatch.setattr(loop, "select_frames", lambda *args: (select(*args), history.append("selected"))[0])
    train_active(configure(root), run)

    assert results(run) == results(unbroken)
    opened = [event for event in history if event in {*bought, *unsold, "selected"}]
    assert opened == [*bought[:4], "selected", *bought[4:6], "selected", *bought[6:]]


def test_round_0_depends_on_the_seed_and_not_on_the_strategy(unbroken, tiny_root, tmp_path):
    train_active(configure(tiny_root, "active.strategy.name=random", "active.rounds=0"), tmp_path / "random")
    train_active(configure(tiny_root, *QUICK, "seed=1", "active.rounds=0"), tmp_path / "seed")
    assert results(tmp_path / "random/round_0") == results(unbroken / "round_0")
    assert picks(tmp_path / "seed", 0) != picks(unbroken, 0)


def retrained(config, run, folder):
    """The weights that round 1's labels give outside the loop."""
    dataset = open_dataset(config.data)
    labelled = {frame_id: dataset.labels(frame_id) for frame_id in sorted(picks(run, 0) + picks(run, 1))}
    return read_weights(
        training.train_detector(config, dataset.scans, labelled, folder, Runtime.from_config(config), 1)
    )


def test_each_round_starts_from_untrained_weights(unbroken, tiny_root, run):
    assert retrained(configure(tiny_root), unbroken, run) == read_weights(unbroken / "round_1/checkpoint.pth")


def test_with_the_recipe_each_round_starts_from_the_last_and_resumes_in_a_moved_folder(tiny_root, tmp_path):
    config = configure(
        tiny_root, RECIPE, "train.steps=53", "train.batch_size=1", "active.rounds=1", "active.per_round=1"
    )
    train_active(config, whole := tmp_path / "whole")
    with pytest.MonkeyPatch.context() as monkeypatch, pytest.raises(KeyboardInterrupt):
        interrupt(monkeypatch, training, "one_cycle", call=53 + 52)
        train_active(config, tmp_path / "begun")
    train_active(config, moved := (tmp_path / "begun").rename(tmp_path / "moved"))
    assert results(moved) == results(whole)
    warm = retrained(config.changed("train", pretrained=whole / "round_0/checkpoint.pth"), whole, tmp_path / "warm")
    assert warm == read_weights(whole / "round_1/checkpoint.pth")


def test_the_recipe_needs_no_label_that_was_not_bought(root, run):
    config = configure(root, RECIPE, "active.strategy.name=thrift")
    train_active(config, run)
    bought = [frame_id for index in range(3) for frame_id in picks(run, index)]
    for frame_id in set(open_dataset(config.data).ids("train")) - set(bought):
        label_file(root, frame_id).write_text("not a label")
    train_active(config, again := run.with_name("again"))
    assert results(again) == results(run)


def test_round_0_may_have_its_own_epoch_count(tiny_root, run):
    train_active(configure(tiny_root, *QUICK, "active.initial_epochs=2", "active.rounds=1"), run)
    assert [len(results(run)[f"round_{index}/tensorboard", "loss/total"]) for index in (0, 1)] == [2, 1]


def test_a_frame_budget(tiny_root, run):
    table = train_active(configure(tiny_root, *QUICK, "active.per_round=3", "active.rounds=1"), run).table()
    assert "Frame budget: used 3 of 3 (100.0%)" in table
    assert "7 of 12 (58.3%) training frames" in table


def test_a_box_budget_keeps_the_frame_that_crosses_it(tiny_root, run):
    config = configure(tiny_root, *QUICK, "active.per_round=8", "active.rounds=5", "active.box_budget=12")
    table = train_active(config, run).table()
    spent = count_boxes(tiny_root, picks(run, 1))
    assert count_boxes(tiny_root, picks(run, 1)[:-1]) < 12 <= spent
    assert [row["overshoot"] for row in read_csv(run / "rounds.csv")] == ["0", str(spent - 12)]
    assert f"used {spent} of 12 ({spent / 12:.1%}); overshoot {spent - 12}" in table
    assert train_active(config, run).table() == table


@pytest.mark.parametrize(("initial", "frames"), [(9, [9, 12]), (50, [12])])
def test_a_budget_beyond_the_pool_stops_when_it_is_empty(tiny_root, run, initial, frames):
    budgets = (f"active.initial={initial}", "active.per_round=20", "active.box_budget=9999")
    summary = train_active(configure(tiny_root, *QUICK, *budgets), run)
    assert [one.frames for one in summary.rounds] == frames
    assert "the pool is empty" in summary.table()


def test_a_run_interrupted_at_every_stage_equals_an_unbroken_one(unbroken, tiny_root, run):
    def write_of(name):
        return Path, "replace", 1, lambda _, target: target == run / name

    written = ["purchase.json", "checkpoint.pth", "metrics.json", "outcome.json"]
    stops = [
        write_of("config.yaml"),
        write_of("round_0/selection.csv"),
        (training, "one_cycle", 4),
        (loop, "validate"),
        (loop, "select_frames"),
        *(write_of(f"round_1/{name}") for name in written),
        write_of("round_2/last_epoch.pth"),
        write_of("round_2/outcome.json"),
        (Path, "replace", 2, lambda _, target: target.name == "rounds.csv"),
    ]
    for stop in stops:
        with pytest.MonkeyPatch.context() as monkeypatch, pytest.raises(KeyboardInterrupt):
            interrupt(monkeypatch, *stop)
            train_active(configure(tiny_root), run)
    train_active(configure(tiny_root), run)
    assert results(run) == results(unbroken)


KILLED_IN_A_WRITE = """
import os, pathlib, signal, sys
from pcdet.cli.main import main

write = pathlib.Path.write_bytes

def write_half(path, data):
    if "round_1" in path.parts and path.with_name("last_epoch.pth").exists():
        write(path, data[: len(data) // 2])
        os.kill(os.getpid(), signal.SIGKILL)
    return write(path, data)

pathlib.Path.write_bytes = write_half
main()
"""


def test_a_killed_process_resumes_to_the_unbroken_run(unbroken, tiny_root, run):
    arguments = ["train-active", "--cfg", unbroken / "config.yaml", "--output", run]
    threads = {"OMP_NUM_THREADS": str(torch.get_num_threads())}
    killed = subprocess.run([sys.executable, "-c", KILLED_IN_A_WRITE, *arguments], env=os.environ | threads)
    assert killed.returncode == -signal.SIGKILL
    assert list(run.rglob("*.partial"))
    train_active(configure(tiny_root), run)
    assert results(run) == results(unbroken)
    assert not list(run.rglob("*.partial"))


def test_no_round_leaves_tensors_files_or_threads_behind(tiny_root, run, monkeypatch):
    def count(*_):
        tensors = sum(type(value) in (torch.Tensor, torch.nn.Parameter) for value in gc.get_objects())
        held.append((tensors, len(list(Path("/dev/fd").iterdir())), threading.active_count()))

    held = []
    monkeypatch.setattr("pcdet.commands.train_active.publish", count)
    gc.disable()  # A GPU's memory cannot wait for the collector.
    try:
        train_active(configure(tiny_root, "train.epochs=1", "active.per_round=1", "active.rounds=3"), run)
    finally:
        gc.enable()
    assert held[1:] == [held[1]] * 3


def test_more_rounds_other_workers_and_moved_data_resume(unbroken, tiny_root, root, run):
    train_active(configure(tiny_root, "active.rounds=1"), run)
    train_active(configure(root, "workers=2"), run)
    assert results(run) == results(unbroken)


@pytest.mark.parametrize(
    ("override", "named"),
    [
        ("train.epochs=3", "train.epochs: 2 -> 3"),
        ("active.strategy.name=random", "active.strategy.name: crb -> random"),
        ("active.rounds=1", "active.rounds: 2 -> 1"),
        ("seed=4", "seed: 0 -> 4"),
    ],
)
def test_changed_settings_are_refused_and_nothing_is_overwritten(unbroken, tiny_root, override, named):
    before = every_file(unbroken)
    with pytest.raises(UserError, match=named):
        train_active(configure(tiny_root, override), unbroken)
    assert every_file(unbroken) == before


def test_changed_labels_of_bought_frames_are_noticed(unbroken, root, run):
    shutil.copytree(unbroken, run)
    shutil.copy(label_file(root, picks(run, 0)[0]), label_file(root, picks(run, 1)[0]))
    with pytest.raises(UserError, match=r"round_1.selection\.csv have changed"):
        train_active(configure(root), run)
    assert results(run) == results(unbroken)


def test_labels_that_teach_nothing_fail_at_once_and_leave_the_folder_free(root, run):
    for path in (root / "training/label_2").iterdir():
        path.write_text("".join(f"Tram {line.partition(' ')[2]}\n" for line in path.read_text().splitlines()))
    with pytest.raises(UserError, match=r"in the 4 labelled frames, none of the \d+ objects is of data\.classes"):
        train_active(configure(root), run)
    assert not every_file(run)


@pytest.mark.parametrize("command", [train, train_active])
@pytest.mark.parametrize("name", ["label_2/000013.txt", "calib/000013.txt", "image_2/000013.png"])
def test_a_faulty_validation_file_is_found_before_training(root, run, command, name):
    (path := root / "training" / name).parent.mkdir(exist_ok=True)
    path.write_text("Car 1 2\n")
    with pytest.raises(UserError, match=name):
        command(configure(root), run)
    assert not every_file(run)


def test_it_trains_with_one_class_an_empty_label_file_and_an_empty_scan(unbroken, root, run):
    for path in (root / "training/label_2").iterdir():
        path.write_text("".join(line for line in path.read_text().splitlines(True) if line.startswith("Car")))
    negative, blank, *_ = picks(unbroken, 0)
    label_file(root, negative).write_text("")
    (root / f"training/velodyne/{blank}.bin").write_bytes(b"")
    summary = train_active(configure(root, "train.batch_size=1", "active.rounds=0"), run)
    assert summary.last.class_boxes == (count_boxes(root, picks(run, 0)), 0, 0)


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
@pytest.mark.parametrize("model", ["second", "second_iou", "pv_rcnn"])
def test_a_loop_begun_on_the_cpu_finishes_on_a_gpu(tiny_root, run, monkeypatch, model):
    interrupt(monkeypatch, training, "one_cycle", call=4)
    with pytest.raises(KeyboardInterrupt):
        train_active(configure(tiny_root, "precision=auto", model=model), run)
    summary = train_active(configure(tiny_root, "precision=auto", "device=cuda", "workers=2", model=model), run)
    assert [one.frames for one in summary.rounds] == [4, 6, 8]
    assert [step for step, _ in results(run)["round_0/tensorboard", "loss/total"]] == [1, 2]
