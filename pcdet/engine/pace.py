"""How fast this machine trains and detects, from a few trial steps that need no labels."""

import time
from collections.abc import Callable, Mapping, Sequence
from statistics import median
from typing import NamedTuple

import numpy as np
import torch

from pcdet.config.schema import Config
from pcdet.datasets.base import Scans
from pcdet.datasets.samples import TrainingSamples, crop
from pcdet.engine.inference import read_frames
from pcdet.engine.optimising import Optimiser
from pcdet.engine.runtime import Runtime
from pcdet.engine.schedule import Step
from pcdet.engine.training import calibration_ids, make_batch
from pcdet.models.base import build_detector
from pcdet.structures.batches import Frames, Targets
from pcdet.structures.boxes import Labels

_TRIALS, _ENOUGH_SECONDS = 3, 3
_STAND_INS = 4
"""Each frame gets so many made-up boxes of each class."""


class Pace(NamedTuple):
    step: float
    """A training step takes so many seconds."""
    frame: float
    """Detecting in one frame takes so many seconds."""


class TrialTraining:
    """A throwaway detector that takes real steps, for timing them. Its weights never move."""

    def __init__(self, config: Config, scans: Scans, labelled: Mapping[str, Labels], runtime: Runtime) -> None:
        self.detector = build_detector(config).place(runtime.device, runtime.dtype)
        self._ids, self._batch_size = list(labelled), min(config.train.batch_size, len(labelled))
        self._samples = TrainingSamples(scans, labelled, config, 0)
        self.detector.calibrate(read_frames(scans, config.data.range, calibration_ids(self._ids)))
        self._optimiser = Optimiser(self.detector, config.train, runtime.dtype)
        self._generator = torch.Generator(runtime.device)

    def batch_ids(self, number: int) -> tuple[str, ...]:
        first = number * self._batch_size
        return tuple(self._ids[(first + offset) % len(self._ids)] for offset in range(self._batch_size))

    def load(self, number: int) -> tuple[Frames, Targets]:
        return make_batch(self._samples, 1, Step(number, 0, self.batch_ids(number), visit=number))

    def step(self, frames: Frames, targets: Targets) -> None:
        device = self.detector.device
        losses = self.detector.losses(frames.to(device), targets.to(device), self._generator)
        self._optimiser.step(losses, rate=0, beta1=0.9)["loss/total"].item()


def measure_pace(config: Config, scans: Scans, ids: Sequence[str], runtime: Runtime) -> Pace:
    """Train and detect on a few of the frames, with boxes that are made up."""
    count = _TRIALS * config.train.batch_size
    ids = ids[:: max(1, len(ids) // count)][:count]
    trial = TrialTraining(config, scans, {one: _stand_in_labels(scans.points(one), config) for one in ids}, runtime)
    # Where workers load while the device computes, loading is no part of a step's time.
    loaded = [trial.load(number) for number in range(_TRIALS)] if runtime.workers else None

    @torch.no_grad()
    def detect(number: int) -> None:
        frames = read_frames(scans, config.data.range, trial.batch_ids(number))
        trial.detector.eval()(frames.to(runtime.device)).per_frame()

    step = _median_seconds(lambda number: trial.step(*(loaded[number] if loaded else trial.load(number))))
    return Pace(step, _median_seconds(detect) / len(trial.batch_ids(0)))


def _median_seconds(work: Callable[[int], None]) -> float:
    work(0)  # The first call compiles or loads the kernels.
    times: list[float] = []
    while len(times) < _TRIALS and sum(times) < _ENOUGH_SECONDS:
        start = time.perf_counter()
        work(len(times))
        times.append(time.perf_counter() - start)
    return median(times)


def _stand_in_labels(points: np.ndarray, config: Config) -> Labels:
    """Boxes of a car's size around some of the scan's points, so that there is something to paste and match."""
    points = crop(points, config.data.range)
    classes = np.repeat(np.arange(len(config.data.classes)), _STAND_INS if len(points) else 0)
    geometry = np.zeros((len(classes), 7), np.float32)
    geometry[:, :3] = np.random.default_rng(0).choice(points[:, :3], len(classes))
    geometry[:, 3:6] = 3.9, 1.6, 1.56
    return Labels(geometry, classes, pastable=np.ones(len(classes), bool))
