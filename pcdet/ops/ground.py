"""The ground under a scan, estimated from its points alone."""

import torch
from torch import Tensor

from pcdet.structures.batches import Frames

_CELL, _CELLS = 2.0, 64
"""The grid whose cells each offer their lowest point: metres to a cell, and cells to a side."""
_NEAR = 20.0
"""Beyond so many metres, more cells show only a wall or a roof, so they count for less."""
_TOLERANCES = (0.4, 0.3, 0.2, 0.15, 0.1)
"""Each fit discounts the cells that lie more than so many metres from the one before."""
_STIFFNESS = 100
"""Keeps the plane from tilting where too few cells show its slope."""


def ground_planes(frames: Frames) -> Tensor:
    """(frames, 3): each frame's ground as (a, b, c), with z = ax + by + c."""
    floors = _lowest_points(frames).double()
    centres = (torch.arange(_CELLS, dtype=floors.dtype, device=floors.device) + (1 - _CELLS) / 2) * _CELL
    cells = torch.cartesian_prod(centres, centres, centres.new_ones(1))
    trust = floors.isfinite() / (1 + cells[:, :2].square().sum(1) / _NEAR**2)
    floors = floors.nan_to_num(posinf=0)
    stiffness = torch.eye(3, dtype=floors.dtype, device=floors.device) * _STIFFNESS
    stiffness[2, 2] = 1e-6  # A frame with no points must still have a solution.

    planes = floors.new_zeros(len(frames), 3)
    planes[:, 2] = _lower_quartile(floors, trust.square())
    for tolerance in _TOLERANCES:
        errors = floors - planes @ cells.T
        weighted = cells.T * (trust * torch.exp(-((errors / tolerance) ** 2) / 2))[:, None]
        planes = torch.linalg.solve_ex(weighted @ cells + stiffness, weighted @ floors[..., None]).result[..., 0]
    return planes.float()


def height_at(planes: Tensor, places: Tensor) -> Tensor:
    """The height of (..., 3) planes at the x and y of (..., 2 or more) places."""
    return planes[..., 0] * places[..., 0] + planes[..., 1] * places[..., 1] + planes[..., 2]


def _lowest_points(frames: Frames) -> Tensor:
    """(frames, cells): infinite where a cell is empty. Points beyond the grid count in its outermost cells."""
    x, y = (frames.points[:, :2] / _CELL + _CELLS / 2).clamp(0, _CELLS - 1).long().unbind(1)
    floors = frames.points.new_full((len(frames) * _CELLS**2,), torch.inf)
    floors.scatter_reduce_(0, (frames.frame_of_point * _CELLS + x) * _CELLS + y, frames.points[:, 2], "amin")
    return floors.view(len(frames), -1)


def _lower_quartile(values: Tensor, weights: Tensor) -> Tensor:
    values, order = values.sort(stable=True)
    totals = weights.gather(1, order).cumsum(1)
    return values.gather(1, torch.searchsorted(totals, totals[:, -1:] / 4))[:, 0]
