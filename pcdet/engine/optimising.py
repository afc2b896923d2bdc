"""One step of training, and the watch on its losses."""

import math
from collections import defaultdict
from collections.abc import Mapping

import torch
from torch import Tensor
from torch.optim.adamw import adamw

from pcdet.config.schema import TrainConfig
from pcdet.engine.schedule import Step
from pcdet.structures.outputs import Losses

_GPU_STEPS_PER_CHECK = 50


class Diverged(Exception):
    """A loss or gradient is not finite."""


class Optimiser:
    """Fused AdamW with clipping, in torch's functional form, and perhaps Muon.

    That can skip a step without asking the host, and spares the seconds in which `torch.optim`'s classes import
    the compiler.
    """

    def __init__(self, model: torch.nn.Module, config: TrainConfig, dtype: torch.dtype = torch.float32) -> None:
        """Muon multiplies in `dtype`. On a processor without bfloat16, that would take ten times as long."""
        self._config, self._dtype = config, dtype
        self._weights = dict(model.named_parameters())
        self._means = {name: torch.zeros_like(weight) for name, weight in self._weights.items()}
        self._squares = {name: torch.zeros_like(weight) for name, weight in self._weights.items()}
        self._steps = {name: weight.new_zeros(()) for name, weight in self._weights.items()}
        # Convolutions have three axes. The first reads raw coordinates, whose scales differ, and stays with Adam.
        layers = [name for name, weight in self._weights.items() if weight.dim() == 3]
        self._hidden = layers[1:] if config.muon_rate else []

    def state(self) -> dict[str, Tensor]:
        """The live tensors, by name."""
        kinds = {"mean": self._means, "square": self._squares, "steps": self._steps}
        return {f"{name}/{kind}": tensor for kind, tensors in kinds.items() for name, tensor in tensors.items()}

    def step(self, losses: Losses, rate: float, beta1: float) -> dict[str, Tensor]:
        """Update the weights. Returns the figures to watch."""
        terms = losses.means()
        total = torch.stack(list(terms.values())).sum()
        total.backward()
        with torch.no_grad():
            gradients = {name: weight.grad for name, weight in self._weights.items() if weight.grad is not None}
            weights = [self._weights[name] for name in gradients]
            norm = torch.nn.utils.clip_grad_norm_(weights, self._config.max_gradient_norm, foreach=True)
            failed = ~(total + norm).isfinite()
            if self._hidden:
                self._muon({name: gradients.pop(name) for name in self._hidden if name in gradients}, rate, beta1)
            self._adamw(gradients, rate, beta1, failed)
        for weight in weights:
            weight.grad = None
        named = {f"loss/{name}": term.detach() for name, term in (terms | {"total": total}).items()}
        return named | {"gradient_norm": norm}

    def _adamw(self, gradients: Mapping[str, Tensor], rate: float, beta1: float, failed: Tensor) -> None:
        weights, means, squares, steps = (
            [tensors[name] for name in gradients]
            for tensors in (self._weights, self._means, self._squares, self._steps)
        )
        adamw(
            *(weights, list(gradients.values()), means, squares, [], steps),
            lr=rate,
            beta1=beta1,
            beta2=0.99,
            eps=1e-8,
            weight_decay=self._config.weight_decay,
            amsgrad=False,
            maximize=False,
            fused=True,
            found_inf=failed.float(),
        )

    def _muon(self, gradients: Mapping[str, Tensor], rate: float, beta1: float) -> None:
        """It cannot skip a step, but `LossMonitor` stops the training before spoilt weights are saved."""
        rate *= self._config.muon_rate
        # Layers of one shape go together, which spares a GPU most of its launches.
        for names in _by_shape(gradients):
            for name in names:
                self._means[name].lerp_(gradients[name], 1 - beta1)
            nesterov = torch.stack([gradients[name].lerp(self._means[name], beta1) for name in names])
            updates = _orthogonalised(nesterov.flatten(2).to(self._dtype))
            # Scaled to the size of AdamW's steps, so that the two can share a schedule.
            scale = 0.2 * math.sqrt(max(updates.shape[1:]))
            for name, update in zip(names, updates.reshape(nesterov.shape), strict=True):
                self._weights[name].mul_(1 - rate * self._config.weight_decay).add_(update, alpha=-rate * scale)


def _by_shape(tensors: Mapping[str, Tensor]) -> list[list[str]]:
    groups = defaultdict(list)
    for name, tensor in tensors.items():
        groups[tensor.shape].append(name)
    return list(groups.values())


def _orthogonalised(matrices: Tensor) -> Tensor:
    """Bring each matrix's singular values near 1, by Muon's Newton-Schulz iteration (Jordan et al., 2024)."""
    if matrices.shape[1] > matrices.shape[2]:
        return _orthogonalised(matrices.mT).mT
    linear, cubic, quintic = 3.4445, -4.775, 2.0315
    matrices = matrices / matrices.norm(dim=(1, 2), keepdim=True).clamp(min=1e-7)
    for _ in range(5):
        gram = matrices @ matrices.mT
        polynomial = torch.baddbmm(gram, gram, gram, beta=cubic, alpha=quintic)
        matrices = torch.baddbmm(matrices, polynomial, matrices, beta=linear)
    return matrices


class LossMonitor:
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
