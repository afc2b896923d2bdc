"""Two processes against one. A single pair, under torchrun, plays all the `scenes`."""

import json
import pickle
import shutil
import sys
from pathlib import Path

import pytest
import torch

import pcdet
from pcdet.datasets.base import open_dataset
from pcdet.engine.optimising import Optimiser
from pcdet.models.base import build_detector
from tests.engine.processes import plans
from tests.fixtures.processes import PATIENCE, free_port, started
from tests.fixtures.runs import every_file, interrupt, read_scalars, read_weights


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("processes")


@pytest.fixture(scope="module")
def root(tiny_root, tmp_path_factory):
    """With fourteen training frames, of which one has no points."""
    root = shutil.copytree(tiny_root, tmp_path_factory.mktemp("fourteen") / "data")
    train, val = (root / f"ImageSets/{split}.txt" for split in ("train", "val"))
    ids = train.read_text().split() + val.read_text().split()
    train.write_text("\n".join(ids[:14]))
    val.write_text("\n".join(ids[14:]))
    (root / f"training/velodyne/{ids[8]}.bin").write_bytes(b"")
    return root


@pytest.fixture(scope="module")
def seen(root, folder):
    """By each process."""
    config = plans.config(root, *plans.RESUMED)
    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        interrupt(patch, Optimiser, "step", call=3)
        pcdet.train(config, folder / "resumed")
    shutil.copy(folder / "resumed/last_epoch.pth", folder / "detector.pth")
    (folder / "labelled.txt").write_text("\n".join(open_dataset(config.data).ids("train")[: plans.LABELLED]))
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1"]
    command = [*torchrun, f"--master-port={free_port()}", Path(__file__).with_name("scenes.py"), root, folder]
    with started(command, folder / "log") as process:
        assert process.wait(PATIENCE) == 0, (folder / "log").read_text()
    return [pickle.loads((folder / f"{rank}.pickle").read_bytes()) for rank in (0, 1)]


@pytest.fixture
def one_thread():
    """As the pair has, since sums round differently with more."""
    count = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(count)


@pytest.mark.usefixtures("one_thread")
@pytest.mark.parametrize("name", plans.STRATEGIES)
def test_selections_scores_and_stages_equal_those_of_one_process(seen, root, folder, tmp_path, name):
    alone = plans.select(name, root, folder, tmp_path)
    assert every_file(folder / "two" / name) == every_file(tmp_path)
    assert [each["selections"][name][0] for each in seen] == [alone.ids] * 2


@pytest.mark.parametrize("name", ["entropy", "crb", "crowded"])
def test_each_frame_of_the_pool_is_scored_once_in_whole_batches(seen, name):
    leader, follower = (each["selections"][name][1] for each in seen)
    assert ([*map(len, leader)], [*map(len, follower)]) == ([2, 2, 2], [2, 2])
    assert len(set().union(*leader, *follower)) == plans.POOL - 1  # One frame has no points.


def test_there_is_one_writer(seen, folder):
    assert str(folder / "resumed/.lock") in seen[0]["written"]
    assert seen[1]["written"] == []


@pytest.mark.usefixtures("one_thread")
def test_predictions_and_scores_equal_those_of_one_process(seen, root, folder, tmp_path):
    alone = pcdet.test(plans.config(root, "inference_batch_size=1"), folder / "detector.pth", tmp_path)
    assert every_file(folder / "two/test") == every_file(tmp_path)
    assert all(every_file(tmp_path / "predictions").values())
    assert [each["scores"] for each in seen] == [alone] * 2


def test_uneven_shares_give_the_loss_and_gradient_of_the_whole_batch(seen, root):
    config = plans.config(root, model="second")
    dataset, detector = open_dataset(config.data), build_detector(config).eval()
    for ids, leader, follower in zip(plans.steps(dataset), *(each["gradients"] for each in seen), strict=True):
        whole = plans.gradients(detector, detector.losses(*plans.batch(dataset, ids), torch.Generator()))
        assert torch.equal(leader, follower)
        torch.testing.assert_close(leader, whole, rtol=1e-4, atol=1e-5)


def test_weights_and_statistics_are_equal_and_blank_or_missing_frames_stall_nobody(seen, folder):
    assert [each["steps"] for each in seen] == [6, 6]
    for run, *states in zip(("blanks", "resumed"), *(each["states"] for each in seen), strict=True):
        for state in states:
            as_bytes = {name: tensor.numpy().tobytes() for name, tensor in state.items()}
            assert as_bytes == read_weights(folder / run / "checkpoint.pth")


def test_two_processes_go_on_from_the_epoch_that_one_finished(seen, folder):
    assert [each["resumed steps"] for each in seen] == [2, 2]
    assert [epoch for epoch, _ in read_scalars(folder / "resumed/tensorboard", "loss/total")] == [1, 2]


def test_a_non_finite_loss_in_one_process_stops_both(seen):
    assert seen[0]["error"].startswith("Training stopped: loss/")
    assert seen[1]["error"].startswith("Stopping, since another process has failed")


def test_two_processes_buy_regions_and_learn_from_the_pool(seen, folder):
    assert [(each["loop"].index, each["loop"].regions) for each in seen] == [(1, 2)] * 2
    assert len(json.loads((folder / "loop/round_1/stage_0/pseudo_labels.json").read_text())["frames"]) == 10
