"""Signals, a full disk and a lack of memory, in real processes. PCDET_FAULTS=30 sends each signal 30 times."""

import os
import random
import signal
from functools import partial
from pathlib import Path
from tempfile import mkdtemp

import numpy as np
import pytest
import torch

from pcdet.config.loading import dump_config
from tests.fixtures.configs import tiny_config
from tests.fixtures.faults import after, fill_disk, forking, in_a_worker, kill_a_worker, on_calling, on_writing, send
from tests.fixtures.people import add_clouds, export, imported, people_config, picks
from tests.fixtures.runs import every_file, results

SCHEDULE = ("active.rounds=2", "active.strategy.name=crb", "train.epochs=2", "model.min_score=0")
STOPS = {
    signal.SIGKILL: (-signal.SIGKILL, ""),
    signal.SIGINT: (130, "pcdet: interrupted. Run the same command to resume.\n"),
    signal.SIGTERM: (143, "pcdet: terminated. Run the same command to resume.\n"),
}
TOO_MUCH = 2**56

in_second_epoch = partial(on_calling, "pcdet.engine.optimising:LossMonitor", "add", 3)
in_loading = partial(on_calling, "pcdet.datasets.samples:TrainingSamples", "sample", 3)


@pytest.fixture(scope="module")
def loop(tiny_root, tmp_path_factory):
    """The arguments of a run, but for its folder."""
    path = tmp_path_factory.mktemp("faults") / "config.yaml"
    path.write_text(dump_config(tiny_config("second_iou", tiny_root, *SCHEDULE)), encoding="utf-8")
    return ["train-active", "--cfg", path, "--output"]


@pytest.fixture(scope="module")
def pcdet(loop, tmp_path_factory):
    with forking([*loop, tmp_path_factory.mktemp("warm"), "--set", "active.rounds=1", "train.epochs=1"]) as run:
        yield run


@pytest.fixture(scope="module")
def unbroken(pcdet, loop, tmp_path_factory):
    """Its results, and its CPU time."""
    ending = pcdet([*loop, run := tmp_path_factory.mktemp("unbroken")])
    assert ending.status == 0
    return results(run), ending.seconds


def assert_stopped(ending, status, words):
    assert "Traceback" not in ending.output
    assert ending.status == status, ending.output
    assert words in ending.output


@pytest.mark.parametrize("number", STOPS)
def test_a_run_stopped_at_random_moments_equals_an_unbroken_one(pcdet, loop, unbroken, tmp_path, number):
    (expected, seconds), rng = unbroken, random.Random(number)
    left = int(os.environ.get("PCDET_FAULTS", 6 if number == signal.SIGKILL else 3))
    while left:
        run = Path(mkdtemp(dir=tmp_path))
        # Each attempt goes on from the last, so the moments move through all the stages.
        while left and (ending := pcdet([*loop, run], after(rng.uniform(0.02, 0.4) * seconds, send(number)))).status:
            assert_stopped(ending, *STOPS[number])
            left -= 1
        assert pcdet([*loop, run]).status == 0
        assert results(run) == expected
        assert not list(run.rglob("*.partial"))


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_that_reaches_the_workers_too_loses_only_the_current_epoch(pcdet, loop, tmp_path, number):
    assert_stopped(pcdet([*loop, tmp_path, "--set", "workers=2"], in_second_epoch(send(number))), *STOPS[number])
    assert len(torch.load(tmp_path / "round_0/last_epoch.pth")["epochs"]) == 1


def test_a_disk_that_fills_at_each_kind_of_write_loses_nothing(pcdet, loop, unbroken, tmp_path):
    first = [
        "run.json",
        "config.yaml",
        "selection.csv",
        "purchase.json",
        "training_data",
        "validation_data",
        "versions",
    ]
    training = ["round_0 tfevents", "last_epoch", "checkpoint.pth", "seconds.json", "metrics.json", "outcome.json"]
    later = ["rounds.csv", "report.html", "run/tensorboard tfevents", "stages.csv", "round_2 last_epoch"]
    run = tmp_path / "run"
    for name in first + training + later:
        kept = {name: data for name, data in every_file(run).items() if "purchase" in name or "checkpoint" in name}
        assert_stopped(pcdet([*loop, run], on_writing(name, fill_disk)), 2, "then run the same command to resume")
        assert kept.items() <= every_file(run).items()
        assert not list(run.rglob("*.partial"))
    assert pcdet([*loop, run]).status == 0
    assert results(run) == unbroken[0]


@pytest.mark.parametrize(("fault", "status"), [(fill_disk, 2), (send(signal.SIGTERM), 143), (send(signal.SIGKILL), -9)])
def test_packages_and_imports_are_whole_or_absent(pcdet, tmp_path, fault, status):
    add_clouds(tmp_path / "clouds", range(6))
    (config := tmp_path / "config.yaml").write_text(dump_config(people_config(tmp_path / "clouds")), encoding="utf-8")
    ask = ["train-active", "--cfg", config, "--output", run := tmp_path / "run"]
    for name in ("request.json", "for_text .pcd", "for_text README"):
        assert_stopped(pcdet(ask, on_writing(name, fault)), status, "")
        assert not (run / "round_0/for_text").exists()
    assert pcdet(ask).status == 0
    assert len(list(run.rglob("*.pcd"))) == 4

    asked = picks(run, 0)
    assert pcdet(["import", run, export(tmp_path / "early", asked[:1])]).status == 0
    late = ["import", run, export(tmp_path / "late", asked[1:])]
    for name in (f"imports {asked[2]}.txt", "import.json"):
        assert_stopped(pcdet(late, on_writing(name, fault)), status, "")
        assert list(imported(run)) == asked[:1]
    assert pcdet(late).status == 0
    assert_stopped(pcdet(ask, on_writing("training_set.json", fault)), status, "")
    assert sorted(imported(run)) == sorted(asked)


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        (in_second_epoch(partial(torch.empty, TOO_MUCH)), "error: out of memory"),
        (in_loading(partial(in_a_worker, partial(np.empty, TOO_MUCH))), "error: out of memory"),
        (in_second_epoch(kill_a_worker), "worker has been killed"),
        (in_loading(partial(in_a_worker, fill_disk)), "out of shared memory"),
    ],
)
def test_a_lack_of_memory_gets_advice(pcdet, loop, tmp_path, fault, cause):
    ending = pcdet([*loop, tmp_path, "--set", "workers=1", "train.epochs=9"], fault)
    assert_stopped(ending, 2, cause)
    assert "workers" in ending.output
