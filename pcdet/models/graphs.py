"""Replays the dense part of a training step as CUDA graphs.

Its shapes never change, and on a fast GPU, launching its kernels one by one takes longer than running them.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from pcdet.models.base import DenseHead
from pcdet.models.bev_backbone import BevBackbone, BevMap
from pcdet.ops.sparse.cells import DenseCells


class _DensePart(nn.Module):
    def __init__(self, backbone: BevBackbone, head: DenseHead, cells: DenseCells) -> None:
        super().__init__()
        self.backbone, self.head, self.cells = backbone, head, cells

    def forward(self, rows: Tensor) -> tuple[Tensor, ...]:
        bev = self.backbone(BevMap(((rows, self.cells),)))
        return *self.head(bev), *(part.detach() for part, _ in bev.parts)


class DenseGraphs:
    """A call overwrites the last one's results, so each must be followed by its backward pass. The map is detached."""

    def __init__(
        self, backbone: BevBackbone, head: DenseHead, shapes: Sequence[tuple[int, int, int]], row: Tensor
    ) -> None:
        # Capturing runs in a stream of its own, and the weights' gradients are then summed in that one.
        torch.autograd.graph.set_warn_on_accumulate_grad_stream_mismatch(False)
        self._output_shape = backbone.output_shape(*shapes[0][1:])
        self._part_count = len(backbone.ups)
        self._graphs: dict[int, Any] = {}
        for cells in map(DenseCells, shapes):
            example = row.repeat(cells.rows, 1).requires_grad_()
            self._graphs[cells.shape[0]] = torch.cuda.make_graphed_callables(
                _DensePart(backbone, head, cells), (example,)
            )

    def __call__(self, flattened: BevMap) -> tuple[BevMap, Sequence[Tensor]]:
        frames = flattened.shape[0]
        outputs = self._graphs[frames](flattened.parts[0][0])
        dense, parts = outputs[: -self._part_count], outputs[-self._part_count :]
        cells = DenseCells((frames, self._output_shape[0], self._output_shape[1]))
        return BevMap(tuple((part, cells) for part in parts)), dense
