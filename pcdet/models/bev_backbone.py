"""The bird's-eye map, and the 2D backbone that transforms it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pcdet.config.model import BevBlockConfig
from pcdet.models.layers import backbone_layer
from pcdet.ops.sparse.cells import Cells
from pcdet.ops.sparse.wiring import TableWiring


@dataclass(frozen=True, eq=False)
class BevMap:
    """Features on a (frames, height, width) grid. Its channels come in parts, which are never copied into one."""

    parts: tuple[tuple[Tensor, Cells], ...]

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.parts[0][1].shape

    def detach(self) -> "BevMap":
        return BevMap(tuple((rows.detach(), cells) for rows, cells in self.parts))

    def project(self, weight: Tensor) -> Tensor:
        """(frames, cells, out) float32: an (out, channels) linear map of every cell."""
        pieces = weight[:, None].split([rows.shape[1] for rows, _ in self.parts], -1)
        first, *others = (
            cells.expand(TableWiring.row_by_row(rows).convolve(rows, piece, torch.float32))
            for (rows, cells), piece in zip(self.parts, pieces, strict=True)
        )
        return sum(others, first).unflatten(0, (self.shape[0], -1))

    def at(self, positions: Tensor) -> Tensor:
        """(frames, n, channels) at (frames, n) flat positions in each frame."""
        return torch.cat([F.embedding(found, rows) for rows, found in self._locate(positions)], -1)

    def sample(self, x: Tensor, y: Tensor) -> Tensor:
        """(frames, n, channels), bilinear at (frames, n) positions counted in cells. Outside, the map is zero."""
        _, height, width = self.shape
        corner = torch.arange(4, device=x.device)
        x, y = x[..., None], y[..., None]
        column, line = x.floor() + corner % 2, y.floor() + corner // 2
        inside = (column >= 0) & (column < width) & (line >= 0) & (line < height)
        weights = torch.where(inside, (1 - (x - column).abs()) * (1 - (y - line).abs()), 0)
        blends = [
            F.embedding_bag(found.view(-1, 4), rows, mode="sum", per_sample_weights=weights.view(-1, 4).to(rows.dtype))
            for rows, found in self._locate(torch.where(inside, line * width + column, 0).long().flatten(1))
        ]
        return torch.cat(blends, -1).unflatten(0, x.shape[:2])

    def _locate(self, positions: Tensor) -> list[tuple[Tensor, Tensor]]:
        frames, height, width = self.shape
        firsts = torch.arange(0, frames * height * width, height * width, device=positions.device)
        return [cells.locate(rows, positions + firsts[:, None]) for rows, cells in self.parts]


class BevBackbone(nn.Module):
    def __init__(self, blocks: Sequence[BevBlockConfig], inputs: int) -> None:
        super().__init__()
        self.config = blocks
        self.blocks, self.ups = nn.ModuleList(), nn.ModuleList()
        for block in blocks:
            widths = [inputs, *[block.width] * block.layers]
            self.blocks.append(nn.ModuleList(backbone_layer(width, block.width, 9) for width in widths))
            up = backbone_layer(block.width, block.up_width, block.up_stride**2)
            bound = 1 / math.sqrt(block.up_width * block.up_stride**2)
            nn.init.uniform_(up.weight, -bound, bound)
            self.ups.append(up)
            inputs = block.width
        self.width = sum(block.up_width for block in blocks)

    def output_shape(self, height: int, width: int) -> tuple[int, int]:
        first = self.config[0]
        return height // first.stride * first.up_stride, width // first.stride * first.up_stride

    def forward(self, bev: BevMap) -> BevMap:
        ((x, cells),) = bev.parts
        parts = []
        for config, block, up in zip(self.config, self.blocks, self.ups, strict=True):
            for position, layer in enumerate(block.children()):
                cells, wiring = cells.convolved(config.stride if position == 0 else 1)
                x = layer(x, wiring)
            fine_cells, wiring = cells.upsampled(config.up_stride)
            parts.append((up(x, wiring), fine_cells))
        return BevMap(tuple(parts))
