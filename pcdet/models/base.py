"""The interface of a detector, and those of the parts that most detectors are made of."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import torch
from torch import Tensor, nn

from pcdet.config.data import DataConfig
from pcdet.config.model import ModelConfig, NmsConfig
from pcdet.config.schema import Config
from pcdet.models.bev_backbone import BevMap
from pcdet.models.layers import seeded
from pcdet.models.sparse_backbone import Volume
from pcdet.ops.voxels import VoxelGrid
from pcdet.structures.batches import Frames, Targets
from pcdet.structures.outputs import BatchDetections, Candidates, Losses, LossTerm, Proposals, Refinement, RoiTargets


class Detector(nn.Module, ABC):
    """`propose` is the costly trunk, `refine` is the cheap head, and `decode` picks the final boxes."""

    def __init__(self, config: ModelConfig, data: DataConfig) -> None:
        super().__init__()
        self.config, self.classes, self.dtype = config, data.classes, torch.float32

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    @property
    @abstractmethod
    def candidate_count(self) -> int:
        """Every frame has so many candidates, some of which may be padding."""

    def place(self, device: torch.device, dtype: torch.dtype) -> Self:
        """Move to a device, and compute the trunk's features in `dtype`. Weights, boxes and losses stay float32."""
        self.dtype = dtype
        return self.to(device)

    def calibrate(self, frames: Frames) -> None:
        """Measure some of the training scans before the first step."""

    def capture_graphs(self, batch_sizes: Iterable[int]) -> None:
        """Speed up training on a GPU, for a caller that follows every `losses` with one backward pass."""

    def forward(self, frames: Frames) -> BatchDetections:
        candidates = self.propose(frames)
        return self.decode(candidates, self.refine(candidates))

    @abstractmethod
    def propose(self, frames: Frames) -> Candidates: ...

    @abstractmethod
    def refine(self, candidates: Candidates, dropout: torch.Generator | None = None) -> Refinement:
        """A generator turns dropout on. Outside training, all frames share its masks."""

    @abstractmethod
    def refined_boxes(self, candidates: Candidates, refinement: Refinement) -> Tensor:
        """(frames, R, 7), before any are dropped."""

    @abstractmethod
    def decode(self, candidates: Candidates, refinement: Refinement) -> BatchDetections: ...

    @abstractmethod
    def losses(self, frames: Frames, targets: Targets, generator: torch.Generator) -> Losses: ...

    @abstractmethod
    def roi_targets(self, candidates: Candidates, targets: Targets) -> RoiTargets:
        """What `refine` should say of each candidate."""


def build_detector(config: Config) -> Detector:
    """An untrained detector on the CPU, whose weights depend on `config.seed` alone."""
    with seeded(config.seed):
        return config.model.build(config.data)


@dataclass(frozen=True, eq=False)
class Encoding:
    bev: BevMap
    occupied: Tensor
    """(frames,) bool: which frames have points in range."""
    volumes: Sequence[Volume] = ()
    """An encoder that works in 3D keeps each level, for a RoI head to pool from."""


class Encoder(nn.Module, ABC):
    """Turns points into a bird's-eye map."""

    grid: VoxelGrid
    stride: int = 1
    """A cell of the map is so many of the grid's cells wide."""
    width: int
    """The map has so many channels."""

    @property
    def shape(self) -> tuple[int, int]:
        """The map's height and width."""
        return self.grid.cells[1] // self.stride, self.grid.cells[2] // self.stride

    @abstractmethod
    def forward(self, frames: Frames, dtype: torch.dtype) -> Encoding: ...


@dataclass(frozen=True, eq=False)
class TrunkOutputs:
    frames: Frames
    encoding: Encoding
    bev: BevMap
    """This is the 2D backbone's output."""
    dense: Sequence[Tensor]
    """These are the dense head's outputs."""
    prepared: Any = None
    """This is what the RoI pooling's `prepare` has made."""


class DenseHead(nn.Module, ABC):
    """Predicts boxes all over the map. Its `forward` takes the map, and returns a tuple of tensors."""

    @abstractmethod
    def propose(
        self, outputs: Sequence[Tensor], config: NmsConfig, occupied: Tensor, vote_iou: float | None = None
    ) -> Proposals:
        """The best boxes that survive NMS, in the frames that are `occupied`."""

    @abstractmethod
    def assign(self, targets: Targets) -> Any:
        """What each output should be. It is asked before the trunk is queued, since it may wait for a GPU."""

    @abstractmethod
    def losses(self, outputs: Sequence[Tensor], assigned: Any) -> dict[str, LossTerm]: ...

    @abstractmethod
    def describe(self, trunk: TrunkOutputs, proposals: Proposals) -> Tensor:
        """With no RoI head, this and the next two make the dense head its own second stage."""

    @abstractmethod
    def refine(self, candidates: Candidates, dropout: torch.Generator | None) -> Refinement: ...

    @abstractmethod
    def refined_boxes(self, candidates: Candidates, refinement: Refinement) -> Tensor: ...


class RoiPooling(nn.Module, ABC):
    """Gathers the features of boxes for a RoI head."""

    width: int
    """Each box gets so many features."""

    def prepare(self, frames: Frames) -> Callable[[], Any]:
        """Begin work that needs the points alone. The function is called for its result once the trunk is queued."""
        return lambda: None

    @abstractmethod
    def forward(
        self, trunk: TrunkOutputs, boxes: Tensor, targets: Targets | None
    ) -> tuple[Tensor, dict[str, LossTerm]]:
        """(frames, R, width) features of the boxes and, given targets, any losses of the pooling itself."""
