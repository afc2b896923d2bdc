"""The occupied cells of a 3D grid, and their neighbour tables."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from pcdet.ops.jit import jitable
from pcdet.ops.kernels import Kernel
from pcdet.ops.rounding import blocks
from pcdet.ops.sorting import sorted_unique
from pcdet.ops.sparse.wiring import TableWiring

Triple = tuple[int, int, int]
"""The three values run along z, y and x."""

NO_SITE = np.iinfo(np.int64).max


class Window(NamedTuple):
    size: Triple = (3, 3, 3)
    stride: Triple = (1, 1, 1)
    padding: Triple = (1, 1, 1)

    @property
    def taps(self) -> int:
        return self.size[0] * self.size[1] * self.size[2]

    def output_shape(self, shape: Triple) -> Triple:
        z, y, x = ((n + 2 * pad - size) // stride + 1 for n, size, stride, pad in zip(shape, *self, strict=True))
        return z, y, x


@jitable
def site_key(frame: int, z: int, y: int, x: int, shape: Triple) -> int:
    """Sorts by frame, then y, x and z, so that the cells under one row of a window lie together."""
    return ((frame * shape[1] + y) * shape[2] + x) * shape[0] + z


@jitable
def _site_at(key: int, shape: Triple) -> tuple[int, int, int, int]:
    column = key // shape[0]
    line = column // shape[2]
    frame = line // shape[1]
    return frame, key - column * shape[0], line - frame * shape[1], column - line * shape[2]


@jitable
def _outputs_over(at: int, axis: int, shape: Triple, size: Triple, stride: Triple, padding: Triple) -> tuple[int, int]:
    first = (at + padding[axis] - size[axis]) // stride[axis] + 1
    return max(first, 0), min((at + padding[axis]) // stride[axis] + 1, shape[axis])


@Kernel
def _list_reached(
    site: int,
    keys: np.ndarray,
    shape: Triple,
    out_shape: Triple,
    size: Triple,
    stride: Triple,
    padding: Triple,
    reached: np.ndarray,
) -> None:
    frame, z, y, x = _site_at(keys[site], shape)
    z_start, z_stop = _outputs_over(z, 0, out_shape, size, stride, padding)
    y_start, y_stop = _outputs_over(y, 1, out_shape, size, stride, padding)
    x_start, x_stop = _outputs_over(x, 2, out_shape, size, stride, padding)
    slot = 0
    for out_y in range(y_start, y_stop):
        for out_x in range(x_start, x_stop):
            for out_z in range(z_start, z_stop):
                reached[site, slot] = site_key(frame, out_z, out_y, out_x, out_shape)
                slot += 1


@Kernel
def _find_neighbours(
    output: int,
    out_keys: np.ndarray,
    out_shape: Triple,
    keys: np.ndarray,
    line_starts: np.ndarray,
    shape: Triple,
    size: Triple,
    stride: Triple,
    padding: Triple,
    table: np.ndarray,
) -> None:
    frame, z, y, x = _site_at(out_keys[output], out_shape)
    z, y, x = z * stride[0] - padding[0], y * stride[1] - padding[1], x * stride[2] - padding[2]
    for tap in range(table.shape[1]):
        table[output, tap] = -1
    for dy in range(max(0, -y), min(size[1], shape[1] - y)):
        line = frame * shape[1] + y + dy
        corner = site_key(frame, 0, y + dy, x, shape)
        site, stop = line_starts[line], line_starts[line + 1]
        span = stop - site
        while span > 0:
            half = span >> 1
            site += (span - half) * (keys[site + half] < corner + z)
            span = half
        for dx in range(size[2]):
            column = corner + dx * shape[0]
            while site < stop and keys[site] < column + shape[0]:
                dz = keys[site] - column - z
                if 0 <= dz < size[0] and keys[site] >= column:
                    table[output, (dz * size[1] + dy) * size[2] + dx] = site
                site += 1


@jitable
def _x_and_z(key: int, line_key: int, shape: Triple) -> tuple[int, int]:
    """Of a site on a known line. A division in 32 bits is much the faster."""
    offset, depth = np.uint32(key - line_key), np.uint32(shape[0])
    return np.int64(offset // depth), np.int64(offset % depth)  # type: ignore[return-value]


@jitable
def _mark_lines(
    keys: np.ndarray, line_starts: np.ndarray, shape: Triple, frame: int, top: int, slab: np.ndarray, erase: bool
) -> None:
    """Write the sites of the lines from `top` on into a (lines, x, z) slab, or erase them from it."""
    for dy in range(max(0, -top), min(len(slab), shape[1] - top)):
        line, line_key = frame * shape[1] + top + dy, site_key(frame, 0, top + dy, 0, shape)
        for site in range(line_starts[line], line_starts[line + 1]):
            x, z = _x_and_z(keys[site], line_key, shape)
            slab[dy, x, z] = -1 if erase else site


@Kernel
def _look_up_neighbours(
    thread: int,
    out_keys: np.ndarray,
    out_shape: Triple,
    keys: np.ndarray,
    line_starts: np.ndarray,
    shape: Triple,
    size: Triple,
    stride: Triple,
    padding: Triple,
    table: np.ndarray,
    slabs: np.ndarray,
) -> None:
    """The same table on a CPU, which would mispredict the search. The lines under the window are laid out densely."""
    slab = slabs[thread]
    unpadded = slab[:, padding[2] :, padding[0] :]
    output, stop = thread * len(table) // len(slabs), (thread + 1) * len(table) // len(slabs)
    while output < stop:
        frame, _, y, _ = _site_at(out_keys[output], out_shape)
        line_key, top = site_key(frame, 0, y, 0, out_shape), y * stride[1] - padding[1]
        _mark_lines(keys, line_starts, shape, frame, top, unpadded, False)
        while output < stop and out_keys[output] < line_key + out_shape[2] * out_shape[0]:
            x, z = _x_and_z(out_keys[output], line_key, out_shape)
            x, z = x * stride[2], z * stride[0]
            for dz in range(size[0]):
                for dy in range(size[1]):
                    for dx in range(size[2]):
                        tap = (dz * size[1] + dy) * size[2] + dx
                        table[output, np.uint32(tap)] = slab[dy, np.uint32(x + dx), np.uint32(z + dz)]
            output += 1
        _mark_lines(keys, line_starts, shape, frame, top, unpadded, True)


@Kernel
def _first_reached(output: int, table: np.ndarray, arrival: np.ndarray, limit: int, out: np.ndarray) -> None:
    first = NO_SITE
    for tap in range(table.shape[1]):
        if table[output, tap] >= 0:
            first = min(first, tap * limit + arrival[table[output, tap]])
    out[output] = first


class Arrival(NamedTuple):
    """The order in which sites come into being, which decides the members of a full ball.

    Voxels arrive with their first point. A convolution's outputs arrive tap by tap, as in spconv on a CPU.
    """

    times: Tensor
    limit: int
    """Above all times."""

    def after(self, table: Tensor) -> "Arrival":
        times = self.times.new_empty(len(table))
        _first_reached(len(table), table, self.times, self.limit, times)
        return Arrival(times, self.limit * table.shape[1])


@dataclass(frozen=True, eq=False)
class Sites:
    keys: Tensor
    """(sites,) int64, ascending: see `site_key`."""
    shape: Triple
    frames: int
    arrival: Arrival | None = None
    """Tracked only for those who need it."""

    def __len__(self) -> int:
        return len(self.keys)

    def coordinates(self) -> Tensor:
        """(sites, 4): frame, z, y, x."""
        return torch.stack(_site_at(self.keys, self.shape), 1)

    def per_frame(self) -> Tensor:
        return self._line_starts[:: self.shape[1]].diff()

    def submanifold(self) -> TableWiring:
        """A 3³ convolution whose outputs are these same sites."""
        return self._wiring_to(self.keys, self.shape, Window())

    def convolved(self, window: Window) -> tuple["Sites", TableWiring]:
        """A convolution with an output wherever its window holds a site."""
        shape = window.output_shape(self.shape)
        most = math.prod(map(blocks, window.size, window.stride))
        reached = self.keys.new_full((len(self) + 1, most), NO_SITE)
        _list_reached(len(self), self.keys, self.shape, shape, *window, reached)
        keys = sorted_unique(reached.view(-1), filler=NO_SITE)
        wiring = self._wiring_to(keys, shape, window)
        return Sites(keys, shape, self.frames, self.arrival and self.arrival.after(wiring.table)), wiring

    @cached_property
    def _line_starts(self) -> Tensor:
        depth, height, width = self.shape
        line = depth * width
        return torch.searchsorted(
            self.keys, torch.arange(0, self.frames * height * line + 1, line, device=self.keys.device)
        )

    def _wiring_to(self, keys: Tensor, shape: Triple, window: Window) -> TableWiring:
        table = keys.new_empty((len(keys), window.taps), dtype=torch.int32)
        arguments = keys, shape, self.keys, self._line_starts, self.shape, *window, table
        if keys.is_cuda:
            _find_neighbours(len(keys), *arguments)
        else:
            depth, _, width = (side + 2 * pad for side, pad in zip(self.shape, window.padding, strict=True))
            slabs = table.new_full((torch.get_num_threads(), window.size[1], width, depth), -1)
            _look_up_neighbours(len(slabs), *arguments, slabs)
        return TableWiring(table, len(self))
