import errno
import json
import shutil
from concurrent.futures import ThreadPoolExecutor, wait

import pytest
import torch

from pcdet.commands.test import test as run_test
from pcdet.commands.train import train
from pcdet.datasets.base import open_dataset
from pcdet.engine import resuming, training
from pcdet.engine.checkpoints import load_detector, read_checkpoint
from pcdet.engine.inference import detect, stream_frames
from pcdet.engine.optimising import Optimiser
from pcdet.engine.runtime import Runtime
from pcdet.engine.schedule import Schedule, Step, one_cycle
from pcdet.errors import UserError
from pcdet.structures.outputs import Losses, LossTerm
from tests.fixtures.configs import tiny_config
from tests.fixtures.runs import every_file, interrupt, read_scalars, results

EPOCHS, STEPS = 3, 3


@pytest.fixture(scope="module")
def config(tiny_root):
    return tiny_config("second_iou", tiny_root, f"train.epochs={EPOCHS}", "train.batch_size=4")


@pytest.fixture(scope="module")
def trained(config, tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    train(config, folder)
    return folder


def test_training_lowers_the_loss_on_schedule(config, trained):
    losses = [loss for _, loss in read_scalars(trained / "tensorboard", "loss/total")]
    rates = [rate for _, rate in read_scalars(trained / "tensorboard", "learning_rate")]
    assert losses[-1] < losses[0]
    assert rates == pytest.approx([one_cycle(step, EPOCHS * STEPS, config.train)[0] for step in (2, 5, 8)])
    names = {path.name for path in trained.glob("[!.]*")}
    records = {f"{name}.json" for name in ("metrics", "result", "run", "status", "training_data", "versions")}
    assert names == {"checkpoint.pth", "config.yaml", "tensorboard", *records}


def test_an_epoch_is_planned_only_when_it_is_due(config, tmp_path, monkeypatch):
    planned, plan = [], Schedule.epoch
    monkeypatch.setattr(Schedule, "epoch", lambda *args: planned.append(args[-1]) or plan(*args))
    interrupt(monkeypatch, Optimiser, "step")
    with pytest.raises(KeyboardInterrupt):
        train(config, tmp_path)
    assert planned == [0]


@pytest.mark.parametrize(("stop", "steps_left"), [((Optimiser, "step", 5), 6), ((training, "estimate_statistics"), 0)])
def test_resuming_repeats_no_epoch_and_equals_an_unbroken_run(config, trained, tmp_path, monkeypatch, stop, steps_left):
    interrupt(monkeypatch, *stop)
    with pytest.raises(KeyboardInterrupt):
        train(config, tmp_path)
    monkeypatch.undo()
    interrupt(monkeypatch, Optimiser, "step", steps_left + 1)
    train(config.model_copy(update={"workers": 2}), tmp_path)
    assert results(tmp_path) == results(trained)


def test_changed_settings_are_refused(trained, tiny_root):
    before = every_file(trained)
    with pytest.raises(UserError, match=r"train\.epochs: 3 -> 4"):
        train(tiny_config("second_iou", tiny_root, "train.epochs=4", "train.batch_size=4"), trained)
    assert every_file(trained) == before


def test_a_non_finite_loss_stops_keeps_the_last_epoch_and_names_the_frames(config, tmp_path, monkeypatch):
    compute = training._compute_losses

    def poisoned(*args):
        for step, losses in compute(*args):
            factor = torch.nan if step.number == 4 else 1
            yield step, Losses({name: LossTerm(sums * factor, n) for name, (sums, n) in losses.terms.items()})

    monkeypatch.setattr(training, "_compute_losses", poisoned)
    frames = ", ".join(Schedule(open_dataset(config.data).ids("train"), config.train, config.seed, 0).epoch(1)[1].ids)
    with pytest.raises(UserError, match=rf"not finite in epoch 2, on frames {frames}\..*last_epoch\.pth"):
        train(config, tmp_path)
    assert len(read_checkpoint(tmp_path / "last_epoch.pth")["epochs"]) == 1
    assert not (tmp_path / "checkpoint.pth").exists()
    assert run_test(config, tmp_path / "last_epoch.pth", tmp_path / "test").metrics


def test_a_failed_background_write_stops_the_run_at_the_next_step(config, tmp_path, monkeypatch):
    def full_disk(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    def submit_and_wait(*args):
        wait([write := submit(*args)])
        steps.clear()
        return write

    steps, submit, step = [], ThreadPoolExecutor.submit, Optimiser.step
    monkeypatch.setattr(resuming, "write_checkpoint", full_disk)
    monkeypatch.setattr(ThreadPoolExecutor, "submit", submit_and_wait)
    monkeypatch.setattr(Optimiser, "step", lambda *args: steps.append(args) or step(*args))
    with pytest.raises(OSError, match="No space"):
        train(config, tmp_path)
    assert len(steps) == 1
    assert not (tmp_path / "checkpoint.pth").exists()


def test_statistics_become_an_even_average_of_the_batches():
    norm, batches = torch.nn.BatchNorm1d(2, momentum=0.01), 5 + 3 * torch.randn(4, 6, 2)
    passes = ((Step(0, 0, ()), Losses({"any": LossTerm(norm(batch), torch.ones(1))})) for batch in batches)
    training.estimate_statistics(norm, lambda: next(passes), len(batches))
    torch.testing.assert_close(norm.running_mean, batches.mean(dim=(0, 1)))
    torch.testing.assert_close(norm.running_var, batches.var(dim=1).mean(dim=0))


def test_frames_stream_in_order_and_detections_stay_with_them(config, trained):
    dataset = open_dataset(config.data)
    config = config.model_copy(update={"model": config.model.model_copy(update={"min_score": 0})})
    ids, single, triple = dataset.ids("val"), *(Runtime(torch.device("cpu"), torch.float32, n, 0) for n in (1, 3))
    batches = list(stream_frames(dataset.scans, ids[::-1], config, triple, "Reading"))
    assert [batch.ids for batch in batches] == [tuple(ids[:0:-1]), (ids[0],)]
    assert batches[0].points[:, 0].max() <= config.data.range[3]

    detector = load_detector(config, trained / "checkpoint.pth", single)
    alone, together = (
        detect(detector, dataset.scans, *args) for args in [(ids, config, single), (ids[::-1], config, triple)]
    )
    for frame_id in ids:
        assert len(alone[frame_id])
        assert alone[frame_id].geometry == pytest.approx(together[frame_id].geometry, abs=1e-3)


def test_testing_repeats_the_metrics_and_leaves_no_stale_predictions(config, trained, tmp_path):
    run_test(config.changed("data", val_split="train", train_split="val"), trained / "checkpoint.pth", tmp_path)
    scores = run_test(config, trained / "checkpoint.pth", tmp_path)
    assert sorted(path.stem for path in (tmp_path / "predictions").iterdir()) == open_dataset(config.data).ids("val")
    assert json.loads((tmp_path / "metrics.json").read_text()).keys() == scores.metrics.keys()
    assert (tmp_path / "metrics.json").read_text() == (trained / "metrics.json").read_text()


def test_a_damaged_resume_file_is_named(config, trained, tmp_path):
    folder = shutil.copytree(trained, tmp_path / "run")
    (folder / "checkpoint.pth").rename(folder / "last_epoch.pth")
    with pytest.raises(UserError, match=r"last_epoch\.pth is damaged\. Delete it"):
        train(config, folder)


@pytest.mark.parametrize(("max_steps", "epochs"), [(1, 1), (8, 2), (9, 3), (1000, 3)])
def test_max_steps_leaves_the_whole_epochs_that_fit(tiny_root, max_steps, epochs):
    config = tiny_config("second", tiny_root, "train.epochs=3", "train.batch_size=4", f"train.max_steps={max_steps}")
    assert config.train.total_steps(frames=10) == epochs * 3


def test_a_capped_training_with_muon_resumes_to_the_same_weights(tiny_root, tmp_path, monkeypatch):
    config = tiny_config(
        "second_iou", tiny_root, "train.epochs=9", "train.batch_size=4", "train.max_steps=7", "train.muon_rate=1"
    )
    train(config, tmp_path / "whole")
    interrupt(monkeypatch, Optimiser, "step", 5)
    with pytest.raises(KeyboardInterrupt):
        train(config, tmp_path / "broken")
    monkeypatch.undo()
    train(config, tmp_path / "broken")
    assert results(tmp_path / "broken") == results(tmp_path / "whole")
    assert len(read_scalars(tmp_path / "whole/tensorboard", "loss/total")) == 2
