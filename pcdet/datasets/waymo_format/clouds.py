"""Plain clouds, for a detector that was trained on Waymo's five values a point."""

import logging
from pathlib import Path

import numpy as np

from pcdet.config.data import DataConfig
from pcdet.datasets.clouds.raw import read_raw
from pcdet.datasets.custom import COLUMNS, CustomScans
from pcdet.datasets.custom_format.folder import CloudFolder
from pcdet.datasets.waymo_format.packing import FEATURES, MAX_ELONGATION, usable
from pcdet.datasets.waymo_format.range_images import COLUMNS as DECODED_COLUMNS

logger = logging.getLogger(__name__)


class WaymoClouds(CustomScans):
    def __init__(self, folder: CloudFolder, config: DataConfig) -> None:
        super().__init__(folder, config.model_copy(update={"point_columns": COLUMNS}))
        self._has_warned = False

    def points(self, frame_id: str) -> np.ndarray:
        points, path = super().points(frame_id), self._folder.cloud(frame_id)
        if len(points) and (own := self._own_features(path)) is not None:
            return own
        if len(points) and not self._has_warned:
            self._has_warned = True
            logger.warning("%s holds no elongation, which only Waymo's sensors give. Such clouds get 0 for it.", path)
        return np.pad(points, ((0, 0), (0, 1)))

    def _own_features(self, path: Path) -> np.ndarray | None:
        """Those of an array whose fifth value can be an elongation, and not a ring's number or a time."""
        suffix = path.suffix.lower()
        rows = (
            np.load(path)
            if suffix == ".npy"
            else read_raw(path, self._config.bin_columns)
            if suffix == ".bin"
            else None
        )
        if rows is None or rows.ndim != 2 or rows.shape[1] not in (FEATURES, DECODED_COLUMNS):
            return None
        rows = usable(rows.astype(np.float32))
        if not ((rows[:, 4] >= 0) & (rows[:, 4] <= MAX_ELONGATION)).all():
            return None
        rows[:, 3] /= self.intensity_scale
        # Six values are Waymo's as decoded, and so is an intensity above 1. Otherwise its tanh has been taken.
        is_decoded = rows.shape[1] == DECODED_COLUMNS or (rows[:, 3] > 1).any()
        return np.c_[rows[:, :3], np.tanh(rows[:, 3]) if is_decoded else rows[:, 3], rows[:, 4]]
