"""One step of training, and the watch on its losses."""

import math
from collections.abc import Mapping

import torch
from torch import Tensor

from pcdet.config.schema import TrainConfig
from pcdet.engine.schedule import Step
from pcdet.structures.outputs import Losses

_BETA2 = 0.99
_GPU_STEPS_PER_CHECK = 50


class Diverged(Exception):
    """A loss or gradient is not finite."""


def build_optimiser(detector: torch.nn.Module, config: TrainConfig) -> torch.optim.Optimizer:
    return torch.optim.AdamW(detector.parameters(), weight_decay=config.weight_decay, fused=True)


def descend(
    optimiser: torch.optim.Optimizer, losses: Losses, rate: float, beta1: float, max_norm: float
) -> dict[str, Tensor]:
    """Update the weights, unless the loss or gradient is not finite. Never waits for the device."""
    (group,) = optimiser.param_groups
    group.update(lr=rate, betas=(beta1, _BETA2))
    terms = losses.means()
    total = torch.stack(list(terms.values())).sum()
    total.backward()
    norm = torch.nn.utils.clip_grad_norm_(group["params"], max_norm, foreach=True)
    # As under a gradient scaler, the fused update reads this flag on the device and skips itself.
    optimiser.found_inf = (~(total.detach() + norm).isfinite()).float()  # type: ignore[attr-defined]
    optimiser.step()
    optimiser.zero_grad()
    named = {f"loss/{name}": term.detach() for name, term in (terms | {"total": total}).items()}
    return named | {"gradient_norm": norm}


class EpochWatch:
    """Gathers each step's figures. On a GPU it reads many at once, which keeps the GPU's queue full."""

    def __init__(self) -> None:
        self._names: list[str] = []
        self._unread: dict[Step, Tensor] = {}
        self._rows: list[list[float]] = []

    def add(self, step: Step, figures: Mapping[str, Tensor]) -> None:
        self._names = list(figures)
        self._unread[step] = row = torch.stack(list(figures.values()))
        if not row.is_cuda or len(self._unread) == _GPU_STEPS_PER_CHECK:
            self._read()

    def means(self) -> dict[str, float]:
        self._read()
        columns = zip(*self._rows, strict=True)
        return {name: sum(column) / len(column) for name, column in zip(self._names, columns, strict=True)}

    def _read(self) -> None:
        rows = torch.stack(list(self._unread.values())).tolist() if self._unread else []
        for step, row in zip(self._unread, rows, strict=True):
            if bad := [name for name, value in zip(self._names, row, strict=True) if not math.isfinite(value)]:
                raise Diverged(f"{bad[0]} is not finite in epoch {step.epoch + 1}, on frames {', '.join(step.ids)}")
        self._rows += rows
        self._unread.clear()
