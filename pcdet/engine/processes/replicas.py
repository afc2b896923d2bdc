"""A detector in training, alone or as one of several copies that share each batch."""

import inspect
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from pcdet.engine.processes.messages import training_group
from pcdet.engine.schedule import Step
from pcdet.launch import Place
from pcdet.models.base import Detector
from pcdet.structures.batches import Frames, Targets
from pcdet.structures.outputs import Losses, LossTerm

# torch 2.13 renames it.
_SYNC_BUFFERS = next(
    name
    for name in ("forward_sync_buffers", "broadcast_buffers")
    if name in inspect.signature(DistributedDataParallel).parameters
)


class Learner:
    """The only copy."""

    stream: tuple[int, ...] = ()
    """Tells this copy's random numbers from the others'."""

    def __init__(self, detector: Detector) -> None:
        self.detector = detector

    def prepare(self, batch_sizes: set[int]) -> None:
        """All copies call this at once, before the first step."""
        if self.detector.device.type == "cuda":
            self.detector.capture_graphs(batch_sizes)

    def share(self, step: Step) -> Step:
        """The frames of a step that this copy reads."""
        return step

    def losses(self, step: Step, frames: Frames, targets: Targets, generator: torch.Generator) -> Losses:
        """The losses of the whole step, given this copy's share of it."""
        return self.detector.losses(frames, targets, generator)

    def pool_statistics(self) -> None:
        """Give every copy the same BatchNorm statistics."""


class Replica(Learner):
    """All replicas see the same losses and gradients, so they take the same steps, and stop at the same one."""

    def __init__(self, detector: Detector) -> None:
        super().__init__(detector)
        self._place = Place.here()
        self.stream = (self._place.rank,)

    def prepare(self, batch_sizes: set[int]) -> None:
        self._group = training_group(self.detector.device)
        options: dict[str, Any] = {"process_group": self._group, _SYNC_BUFFERS: False}
        self._parallel = DistributedDataParallel(_LossModule(self.detector), **options)

    def share(self, step: Step) -> Step:
        """A replica with no frame must still take part. It reads another's, and its loss counts for nothing."""
        rank, size, ids = self._place.rank, self._place.size, step.ids
        return step._replace(ids=ids[rank::size] or (ids[rank % len(ids)],))

    def losses(self, step: Step, frames: Frames, targets: Targets, generator: torch.Generator) -> Losses:
        names, own = self._parallel(frames, targets, generator)
        own = own * (self._place.rank < len(step.ids))
        totals = own.detach().clone()
        dist.all_reduce(totals, group=self._group)
        # The value is the whole batch's. The gradient is this share's, scaled since the replicas' are averaged.
        sums, counts = totals[0] + self._place.size * (own - own.detach())[0], totals[1]
        return Losses(dict(zip(names, map(LossTerm, sums.split(1), counts.split(1)), strict=True)))

    def pool_statistics(self) -> None:
        for name, statistic in self.detector.named_buffers():
            if name.endswith(("running_mean", "running_var")):
                dist.all_reduce(statistic.div_(self._place.size), group=self._group)


class _LossModule(nn.Module):
    """DistributedDataParallel watches only `forward`."""

    def __init__(self, detector: Detector) -> None:
        super().__init__()
        self.detector = detector
        self._weights = list(detector.parameters())

    def forward(self, frames: Frames, targets: Targets, generator: torch.Generator) -> tuple[list[str], Tensor]:
        """The terms' names, and (2, terms): their sums, then their counts."""
        terms = self.detector.losses(frames, targets, generator).terms
        totals = torch.stack([part.sum().float() for parts in zip(*terms.values(), strict=True) for part in parts])
        return list(terms), _Reach.apply(totals, *self._weights).view(2, -1)


class _Reach(torch.autograd.Function):
    """Leads the backward pass to every weight. The others would wait for one that a batch with no points left out."""

    @staticmethod
    def forward(context: Any, value: Tensor, *weights: Tensor) -> Tensor:
        context.count = len(weights)
        return value.clone()

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        return gradient, *[None] * context.count
