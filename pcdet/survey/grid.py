"""A range and a voxel size that cover the data at a cost that suits the hardware."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pcdet.config.model import SPARSE_STRIDE, AnchorConfig
from pcdet.survey.sweeps import SweepStatistics

_STRIDE = 16
"""A side is a multiple of so many voxels, since the packaged backbones halve the grid four times."""
_LEVELS = 40
"""The grid is so many voxels high, as in the published detectors, whose weights then fit."""
_SIZES = (0.01, 0.02, 0.05, 0.1, 0.125, 0.16, 0.2, 0.25, 0.4)
_MIN_SIDE = 128
_BELOW_GROUND, _MIN_HEIGHT = 1.2, 4
_BOX_MARGIN = 2
_MAX_REACH, _MAX_VOXELS_OUT, _MAX_LIFT = 200, 4000, 3
"""A range grows to cover labels up to so many metres and voxels out, and so many metres above or below it."""


@dataclass(frozen=True)
class Hardware:
    name: str
    model: str
    """A packaged config."""
    batch_size: int
    steps: int
    """Each round trains for so many steps."""
    reach: float
    """The range reaches so many metres along x and y, unless labels stretch it."""
    voxel: float
    max_columns: int
    """Seen from above, the grid has at most so many voxels."""
    max_voxels: int
    """A training frame fills at most so many voxels."""


CPU = Hardware(
    "a CPU", "models/second_iou_small", 2, 500, reach=51.2, voxel=0.1, max_columns=1100**2, max_voxels=40_000
)
GPU = Hardware("a GPU", "models/second_iou", 4, 2000, reach=75.2, voxel=0.05, max_columns=1600**2, max_voxels=150_000)


@dataclass(frozen=True)
class Grid:
    range: tuple[float, ...]
    voxel: tuple[float, float, float]

    def filled_voxels(self, points: np.ndarray) -> int:
        inside = ((points[:, :3] >= self.range[:3]) & (points[:, :3] < self.range[3:])).all(axis=1)
        cells = ((points[inside, :3] - self.range[:3]) / self.voxel).astype(np.int64)
        return len(np.unique(cells @ (2**40, 2**20, 1)))

    def covering(self, centres: np.ndarray, bev_stride: int = 2) -> "Grid":
        """Widened by whole strides until it holds the boxes' centres. One that lies beyond all reach is a slip."""
        low, high = np.array(self.range[:3]), np.array(self.range[3:])
        reach = min(_MAX_REACH, _MAX_VOXELS_OUT * self.voxel[0])
        is_near = (np.abs(centres[:, :2]) <= reach).all(axis=1)
        centres = centres[is_near & (centres[:, 2] > low[2] - _MAX_LIFT) & (centres[:, 2] < high[2] + _MAX_LIFT)]
        if not len(centres):
            return self
        steps = np.multiply(self.voxel, (SPARSE_STRIDE * bev_stride, SPARSE_STRIDE * bev_stride, 1))
        gaps = low - centres.min(axis=0), centres.max(axis=0) - high
        below, above = (np.where(gap > 0, np.ceil(gap / steps + 0.5) * steps, 0) for gap in gaps)
        return Grid(tuple(round(float(limit), 6) + 0.0 for limit in (*(low - below), *(high + above))), self.voxel)

    def mirror_axes(self) -> list[str]:
        """The axes along which the sensor sees about as far both ways."""
        ends = zip("xy", self.range, self.range[3:], strict=False)
        return [axis for axis, low, high in ends if min(-low, high) > 0.3 * max(-low, high)]


def propose_grid(
    sweeps: Sequence[SweepStatistics], boxes: np.ndarray, anchors: Sequence[AnchorConfig], hardware: Hardware
) -> Grid:
    typical = _typical_extent(sweeps)
    side = np.ptp(typical, axis=0).max()
    ends = np.clip(typical, -hardware.reach, hardware.reach)
    boxes = boxes[np.abs(boxes[:, :2]).max(axis=1) < 1.5 * hardware.reach]
    if len(boxes):
        margin = min(_BOX_MARGIN, side / 10)
        ends = np.vstack([ends, boxes[:, :2].min(axis=0) - margin, boxes[:, :2].max(axis=0) + margin])
    if np.linalg.norm(np.clip(0, ends.min(axis=0), ends.max(axis=0))) < side / 4:
        ends = np.vstack([ends, (0, 0)])  # An object beside the sensor has its centre nearer than any point.
    low, high = ends.min(axis=0), ends.max(axis=0)
    size = _voxel_size(high - low, hardware)
    step = _STRIDE * size
    low = np.floor(low / step + 1e-3)
    high = np.maximum(np.ceil(high / step - 1e-3), low + 2)
    bottom, height = _vertical_range(sweeps, boxes, anchors)
    limits = (*(low * step), bottom, *(high * step), bottom + height)
    return Grid(tuple(round(float(limit), 3) + 0.0 for limit in limits), (size, size, height / _LEVELS))


def _typical_extent(sweeps: Sequence[SweepStatistics]) -> np.ndarray:
    """The median cloud's, and that of any cloud that lies elsewhere. One that only reaches further does not count."""
    extents = np.array([sweep.extent[:, :2] for sweep in sweeps])
    median, middles = np.median(extents, axis=0), extents.mean(axis=1)
    missed = ((middles < median[0]) | (middles > median[1])).any(axis=1)
    surrounding = ((extents[:, 0] <= median.mean(axis=0)) & (median.mean(axis=0) <= extents[:, 1])).all(axis=1)
    corners = np.vstack([median, *extents[missed & ~surrounding]])
    return np.array([corners.min(axis=0), corners.max(axis=0)])


def _voxel_size(extent: np.ndarray, hardware: Hardware) -> float:
    """The hardware's own, unless a small scene needs finer voxels or a wide one coarser."""
    finest = min(hardware.voxel, extent.max() / _MIN_SIDE)
    start = max((size for size in _SIZES if size <= finest), default=_SIZES[0])
    return next(size for size in _SIZES if size >= start and extent.prod() / size**2 <= hardware.max_columns)


def _vertical_range(
    sweeps: Sequence[SweepStatistics], boxes: np.ndarray, anchors: Sequence[AnchorConfig]
) -> tuple[float, int]:
    """Its bottom, and its height in whole metres."""
    low_ground, high_ground = np.quantile([sweep.ground for sweep in sweeps], (0.1, 0.9))
    lows = [low_ground - _BELOW_GROUND, *(anchor.bottom for anchor in anchors)]
    highs = [high_ground + 1, *(anchor.bottom + anchor.size[2] + 0.3 for anchor in anchors)]
    if len(boxes):
        lowest, highest = np.quantile(boxes[:, 2], (0.005, 0.995))
        lows.append(lowest - 0.3)
        highs.append(highest + 0.3)
    bottom = math.floor(10 * min(lows)) / 10
    return bottom, max(_MIN_HEIGHT, math.ceil(max(highs) - bottom))
