"""How fast this machine trains and detects, from a few trial steps that need no labels."""

import time
from collections.abc import Callable, Sequence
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
from pcdet.engine.training import fit_ground, make_batch
from pcdet.models.detectors import build_detector
from pcdet.structures.boxes import Labels

_TRIALS, _ENOUGH_SECONDS = 3, 3
_STAND_INS = 4
"""For each class, in each frame."""


class Pace(NamedTuple):
    step: float
    """Seconds for a training step."""
    frame: float
    """Seconds to detect in one frame."""


def measure_pace(config: Config, scans: Scans, ids: Sequence[str], runtime: Runtime) -> Pace:
    """Train a throwaway detector on a few of the frames, with boxes that are made up."""
    ids = ids[:: max(1, len(ids) // (_TRIALS * config.train.batch_size))][: _TRIALS * config.train.batch_size]
    samples = TrainingSamples(scans, {one: _stand_in_labels(scans.points(one), config) for one in ids}, config, 0)
    detector = build_detector(config).place(runtime.device, runtime.dtype)
    fit_ground(detector, scans, ids, config)
    optimiser, generator = Optimiser(detector, config.train, runtime.dtype), torch.Generator(runtime.device)
    batch_size = min(config.train.batch_size, len(ids))

    def batch(trial: int) -> tuple[str, ...]:
        return tuple(ids[(trial * batch_size + offset) % len(ids)] for offset in range(batch_size))

    def load(trial: int) -> tuple:
        return make_batch(samples, 1, Step(trial, 0, batch(trial)))

    # Workers load while the device computes.
    loaded = [load(trial) for trial in range(_TRIALS)] if runtime.workers else None

    def train(trial: int) -> None:
        frames, targets = loaded[trial] if loaded else load(trial)
        losses = detector.losses(frames.to(runtime.device), targets.to(runtime.device), generator)
        optimiser.descend(losses, rate=0, beta1=0.9)["loss/total"].item()

    @torch.no_grad()
    def detect(trial: int) -> None:
        detector.eval()(read_frames(scans, config.data.range, batch(trial)).to(runtime.device)).per_frame()

    return Pace(_median_seconds(train), _median_seconds(detect) / batch_size)


def _median_seconds(work: Callable[[int], None]) -> float:
    work(0)  # The first call compiles or loads the kernels.
    times: list[float] = []
    while len(times) < _TRIALS and sum(times) < _ENOUGH_SECONDS:
        start = time.perf_counter()
        work(len(times))
        times.append(time.perf_counter() - start)
    return median(times)


def _stand_in_labels(points: np.ndarray, config: Config) -> Labels:
    """Boxes of the anchors' sizes around some of the scan's points, so that there is something to paste and match."""
    points, anchors = crop(points, config.data.range), [config.model.anchors[name] for name in config.data.classes]
    classes = np.repeat(np.arange(len(anchors)), _STAND_INS if len(points) else 0)
    geometry = np.zeros((len(classes), 7), np.float32)
    geometry[:, :3] = np.random.default_rng(0).choice(points[:, :3], len(classes))
    geometry[:, 3:6] = np.array([anchor.size for anchor in anchors])[classes]
    return Labels(geometry, classes, pastable=np.ones(len(classes), bool))
