"""Points into voxels."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from pcdet.ops.jit import ZERO
from pcdet.ops.kernels import Kernel
from pcdet.ops.sorting import stable_sort
from pcdet.ops.sparse.sites import Arrival, Sites, Triple, site_key
from pcdet.structures.batches import Frames


@dataclass(frozen=True)
class VoxelGrid:
    range: tuple[float, float, float, float, float, float]
    size: tuple[float, float, float]
    """A voxel measures so much along x, y and z."""

    @property
    def cells(self) -> Triple:
        """The number of cells along z, y and x."""
        x, y, z = (round((self.range[axis + 3] - self.range[axis]) / self.size[axis]) for axis in range(3))
        return z, y, x

    @property
    def shape(self) -> Triple:
        """What the sparse backbone sees. The published networks add an empty level on top."""
        z, y, x = self.cells
        return z + 1, y, x

    def centres(self, coordinates: Tensor, stride: int) -> Tensor:
        """(n, 3) in metres, for (frame, z, y, x) rows on a grid `stride` times coarser."""
        axes = [(coordinates[:, 3 - axis] + 0.5) * (self.size[axis] * stride) + self.range[axis] for axis in range(3)]
        return torch.stack(axes, 1)

    def in_cells(self, points: Tensor, stride: float) -> tuple[Tensor, Tensor]:
        """The x and y of (..., 2 or more) points, counted in cells of a grid `stride` times coarser."""
        x, y = ((points[..., axis] - self.range[axis]) / (self.size[axis] * stride) for axis in range(2))
        return x, y


@Kernel
def _locate(
    index: int,
    points: np.ndarray,
    frames: np.ndarray,
    origin: tuple,
    size: tuple,
    shape: Triple,
    outside: int,
    keys: np.ndarray,
) -> None:
    x = (points[index, 0] - origin[0]) / size[0]
    y = (points[index, 1] - origin[1]) / size[1]
    z = (points[index, 2] - origin[2]) / size[2]
    inside = (
        ZERO <= x < np.float32(shape[2]) and ZERO <= y < np.float32(shape[1]) and ZERO <= z < np.float32(shape[0] - 1)
    )
    keys[index] = site_key(frames[index], int(z), int(y), int(x), shape) if inside else outside


@Kernel
def _average(
    voxel: int, points: np.ndarray, keys: np.ndarray, order: np.ndarray, starts: np.ndarray, most: int, out: np.ndarray
) -> None:
    start = stop = starts[voxel]
    while stop < min(start + most, len(keys)) and keys[stop] == keys[start]:
        stop += 1
    for column in range(points.shape[1]):
        total = ZERO
        for position in range(start, stop):
            total += points[order[position], column]
        out[voxel, column] = total / np.float32(stop - start)


def voxelise(frames: Frames, grid: VoxelGrid, max_points: int, max_voxels: int) -> tuple[Sites, Tensor]:
    """The first `max_voxels` voxels that each frame's points fall in, and the mean of each one's first points."""
    points, owners = frames.points, frames.frame_of_point
    outside = site_key(len(frames), 0, 0, 0, grid.shape)
    keys = torch.empty_like(owners)
    origin, size = (tuple(map(np.float32, values)) for values in (grid.range[:3], grid.size))
    _locate(len(points), points, owners, origin, size, grid.shape, outside, keys)
    keys, order = stable_sort(keys)

    opens_voxel = (keys != torch.cat([keys.new_full((1,), -1), keys])[:-1]) & (keys != outside)
    opened = keys.new_zeros(len(points) + 1).index_put_((order + 1,), opens_voxel.long()).cumsum(0)
    within_cap = opened[order] - opened[frames.starts][owners[order]] < max_voxels
    firsts = (opens_voxel & within_cap).nonzero()[:, 0]

    means = points.new_empty(len(firsts), points.shape[1])
    _average(len(firsts), points, keys, order, firsts, max_points, means)
    return Sites(keys[firsts], grid.shape, len(frames), Arrival(order[firsts], len(points))), means
