"""What happens at each step of a training, known in advance so that any step can be resumed."""

import math
from collections.abc import Collection, Iterable
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import torch

from pcdet.config.schema import TrainConfig
from pcdet.seeding import derive_seed

_FINAL_DIVISOR = 1e4
_SHORTEST_EPOCH = 50
_MAX_STATISTICS_BATCHES = 50


class Step(NamedTuple):
    number: int
    """Steps are counted from the start of the training."""
    epoch: int
    ids: tuple[str, ...]
    visit: int = 0
    """How often these frames have been trained on before. Each visit is augmented anew."""


class Schedule:
    """A training's steps, epoch by epoch, since all those of a large one would take hundreds of megabytes.

    An epoch visits every frame once. Under `train.steps`, it visits a few frames several times, so that they are
    not logged and saved after every few steps, and the last epoch is cut short.
    """

    def __init__(
        self, ids: Iterable[str], config: TrainConfig, seed: int, round_index: int, partial: Collection[str] = ()
    ) -> None:
        """Those of `ids` that are `partial` take turns, so that they do not crowd out the frames that are whole."""
        every, self._seed, self._round_index = sorted(ids), seed, round_index
        self._whole = [frame_id for frame_id in every if frame_id not in partial] or every
        self._partial = sorted(set(every) - set(self._whole), key=lambda one: derive_seed(seed, "turn", one))
        self._turn = min(len(self._partial), math.ceil(config.partial_per_whole * len(self._whole)))
        self._frames = len(self._whole) + self._turn
        self._batches = math.ceil(self._frames / config.batch_size)
        self._visits = math.ceil(min(config.steps or 1, _SHORTEST_EPOCH) / self._batches)
        self.steps = config.total_steps(len(every))
        self.epoch_length = self._visits * self._batches
        self.epochs = math.ceil(self.steps / self.epoch_length)

    def epoch(self, epoch: int) -> list[Step]:
        return [step for step in self._whole_epoch(epoch) if step.number < self.steps]

    def statistics_passes(self) -> list[Step]:
        """The batches after the last epoch, which set BatchNorm's statistics."""
        return self._whole_epoch(self.epochs)[:_MAX_STATISTICS_BATCHES]

    def batch_sizes(self) -> set[int]:
        return {self._frames // self._batches, math.ceil(self._frames / self._batches)}

    def _whole_epoch(self, epoch: int) -> list[Step]:
        steps = []
        for visit in range(epoch * self._visits, (epoch + 1) * self._visits):
            rng = np.random.default_rng(derive_seed(self._seed, "order", self._round_index, visit))
            turn = range(visit * self._turn, (visit + 1) * self._turn)
            ids = [*self._whole, *(self._partial[place % len(self._partial)] for place in turn)]
            # Batches differ by at most one frame, so that none is left nearly alone.
            batches = np.array_split(rng.permutation(len(ids)), self._batches)
            for number, batch in enumerate(batches, start=visit * self._batches):
                steps.append(Step(number, epoch, tuple(ids[index] for index in batch), visit))
        return steps


def one_cycle(step: int, total: int, config: TrainConfig) -> tuple[float, float]:
    """The learning rate and Adam's β1."""
    return _whole_cycle(total, config)[step]


class _Rates(torch.optim.Optimizer):
    """It holds the rates for torch's scheduler, since our optimiser is functional."""

    def add_param_group(self, param_group: dict[str, Any]) -> None:
        self.param_groups.append(param_group | self.defaults)  # torch's own imports its compiler, which takes seconds.

    def step(self, closure: Any = None) -> Any:
        return self.param_groups[0]["lr"], self.param_groups[0]["betas"][0]


@lru_cache(maxsize=1)
def _whole_cycle(total: int, config: TrainConfig) -> list[tuple[float, float]]:
    rates, peak = _Rates([{"params": []}], {"lr": 0, "betas": (0, 0)}), int(config.warmup_share * total)
    scheduler = torch.optim.lr_scheduler.OneCycleLR(
        rates,
        config.learning_rate,
        # As in OpenPCDet, the peak lies on a whole step, and the cycle ends one step after the last.
        total_steps=total + 1,
        pct_start=(peak + 1 - 1e-9) / (total + 1),
        max_momentum=config.momentum[0],
        base_momentum=config.momentum[1],
        div_factor=config.warmup_divisor,
        final_div_factor=_FINAL_DIVISOR,
    )
    cycle = []
    for _ in range(total):
        cycle.append(rates.step())
        scheduler.step()
    return [*cycle, rates.step()]
