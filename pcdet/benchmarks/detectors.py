"""Training and inference as the commands run them, and what the efficient recipe adds to a step."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from pcdet.benchmarks.timing import Row, seconds, yard
from pcdet.benchmarks.workloads import SIZES, Workload
from pcdet.config.schema import Config
from pcdet.engine.checkpoints import load_detector
from pcdet.engine.inference import detect
from pcdet.engine.pace import TrialTraining
from pcdet.engine.runtime import Runtime
from pcdet.engine.training import train_detector
from pcdet.run_files import CHECKPOINT

OPENPCDET_YARDS = {
    "second": {"inference": 24, "training": 82},
    "second_iou": {"inference": 25, "training": 81},
    "pv_rcnn": {"inference": 56, "training": 145},
}
"""OpenPCDet 0.6 on KITTI frames and two AMD EPYC cores, with its CUDA operators replaced by compiled loops."""
_FRAMES, _STEPS = 40, 40
_TINY = "base=[datasets/kitti, models/second_iou_tiny]"
_CASES = {
    "tiny SECOND-IoU, Car": ("second_iou", [_TINY, "data.classes=[Car]"]),
    "tiny SECOND-IoU": ("second_iou", [_TINY]),
    "small SECOND-IoU": ("second_iou_small", []),
    "small PV-RCNN": ("pv_rcnn_small", []),
}


def detector_rows(load: Workload, runtime: Runtime) -> Iterator[Row]:
    on_gpu, shrink = runtime.device.type == "cuda", max(round(SIZES[load.size] / 2.5), 1)
    train_frames, test_frames, epochs = (162, 2048, 4) if on_gpu else (8, 24, 2)
    labelled = {name: load.labels[name] for name in load.ids(train_frames // shrink)}
    ids = load.ids(test_frames // shrink)

    def train(epochs: int, folder: Path) -> float:
        length = {"epochs": epochs, "max_steps": None, "steps": None}
        settings = load.config.train.model_copy(update=length | {"batch_size": 6 if on_gpu else 2})
        config = load.config.model_copy(update={"train": settings})
        return seconds(lambda: train_detector(config, load.scans, labelled, folder, runtime))

    with TemporaryDirectory() as scratch:
        warm_up, short, long = (Path(scratch, name) for name in ("warm_up", "short", "long"))
        train(1, warm_up)
        # The difference leaves out what happens once: the model, the ground-truth database and the final statistics.
        training = (train(1 + epochs, long) - train(1, short)) / (epochs * len(labelled))
        detector = load_detector(load.config, long / CHECKPOINT, runtime)
    detect(detector, load.scans, ids[: 2 * runtime.batch_size], load.config, runtime)
    inference = seconds(lambda: detect(detector, load.scans, ids, load.config, runtime)) / len(ids)

    for task, per_frame in ("inference", inference), ("training", training):
        name = f"{detector.config.name} {task}, {runtime} ({load.size})"
        if on_gpu:
            yield Row(name, 1 / per_frame, "frames/s")
        elif load.size == "KITTI":
            yield Row(name, per_frame / yard(), "yards/frame", OPENPCDET_YARDS[detector.config.name][task], "OpenPCDet")
        else:
            yield Row(name, per_frame / yard(), "yards/frame")


def recipe_rows(configure: Callable[..., Config]) -> Iterator[Row]:
    """`configure` takes the name of a config for KITTI, and overrides."""
    for name, (model, settings) in _CASES.items():
        papers, ours = configure(model, *settings), configure(model, *settings, "base=recipes/efficient")
        load, runtime = Workload.of(papers, "KITTI"), Runtime.from_config(papers)
        labelled = {frame_id: load.labels[frame_id] for frame_id in load.ids(_FRAMES)}
        trials = [TrialTraining(config, load.scans, labelled, runtime) for config in (papers, ours)]
        # The two take turns, so that a machine whose speed drifts is fair to both. The first step warms up.
        times = [[seconds(partial(_step, trial, number)) for trial in trials] for number in range(1 + _STEPS)]
        before, after = 1000 * np.mean(times[1:], axis=0)
        yield Row(f"{name}, with the recipe", after, "ms/step", before, "without")


def _step(trial: TrialTraining, number: int) -> None:
    trial.step(*trial.load(number))
