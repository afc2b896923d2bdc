"""What happens at each step of a training, known in advance so that any step can be resumed."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from pcdet.config.schema import TrainConfig
from pcdet.seeding import derive_seed

_FINAL_DIVISOR = 1e4


class Step(NamedTuple):
    number: int
    """Counted from the start of the training."""
    epoch: int
    ids: tuple[str, ...]


def plan_epoch(ids: Iterable[str], batch_size: int, seed: int, round_index: int, epoch: int) -> list[Step]:
    """Every frame once, shuffled. Batches differ by at most one frame, so that none is left nearly alone."""
    ordered = sorted(ids)
    shuffled = np.random.default_rng(derive_seed(seed, "order", round_index, epoch)).permutation(len(ordered))
    batches = np.array_split(shuffled, math.ceil(len(ordered) / batch_size))
    return [
        Step(number, epoch, tuple(ordered[index] for index in batch))
        for number, batch in enumerate(batches, start=epoch * len(batches))
    ]


def one_cycle(step: int, total: int, config: TrainConfig) -> tuple[float, float]:
    """The learning rate and Adam's β1."""
    peak, (outer_beta, peak_beta) = int(config.warmup_share * total), config.momentum
    lowest = config.learning_rate / config.warmup_divisor
    if step < peak:
        height = (1 - math.cos(math.pi * step / peak)) / 2
    else:
        height = (1 + math.cos(math.pi * (step - peak) / (total - peak))) / 2
        lowest /= _FINAL_DIVISOR
    return lowest + height * (config.learning_rate - lowest), outer_beta + height * (peak_beta - outer_beta)
