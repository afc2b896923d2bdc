"""When and where each of a folder's clouds was recorded."""

import os
from collections.abc import Collection
from itertools import groupby
from pathlib import Path

import numpy as np

from pcdet.datasets.base import FrameInfo
from pcdet.datasets.custom_format.folder import CloudFolder
from pcdet.errors import UserError
from pcdet.files import read_text


def read_infos(clouds: CloudFolder) -> dict[str, FrameInfo]:
    """A drive is a folder of clouds. Its times.txt and poses.txt lie in that folder, or beside it."""
    infos = {}
    for folder, frames in groupby(clouds.names, lambda frame_id: clouds.cloud(frame_id).parent):
        ids, tracks = list(frames), {}
        for name, widths in ("times.txt", (1,)), ("poses.txt", (12, 8)):
            if path := next(filter(Path.is_file, (folder / name, folder.parent / name)), None):
                tracks[name] = _read_track(path, widths, len(ids))
        for row, frame_id in enumerate(ids):
            time = float(tracks["times.txt"][row, 0]) if "times.txt" in tracks else None
            pose = _pose(tracks["poses.txt"][row]) if "poses.txt" in tracks else None
            infos[frame_id] = FrameInfo(os.path.relpath(folder, clouds.root), time, pose)
    return infos


def _read_track(path: Path, widths: Collection[int], frames: int) -> np.ndarray:
    """A file with one line of numbers for each frame of a drive."""
    try:
        rows = np.loadtxt(read_text(path).replace(",", " ").splitlines(), ndmin=2)
    except ValueError as error:
        raise UserError(
            f"{path}: {str(error).partition(';')[0].rstrip('.')}. Write one line of numbers for each cloud."
        ) from None
    if len(rows) != frames or rows.shape[1] not in widths or not np.isfinite(rows).all():
        raise UserError(
            f"{path} has {len(rows)} line(s) of {rows.shape[1]} value(s). Write one for each of the drive's {frames} "
            f"clouds, with {' or '.join(map(str, widths))} finite number(s)."
        )
    return rows


def _pose(row: np.ndarray) -> np.ndarray:
    """From a line in KITTI odometry's form, or in TUM's: a time, a place and a quaternion."""
    from scipy.spatial.transform import Rotation

    return row.reshape(3, 4) if len(row) == 12 else np.c_[Rotation.from_quat(row[4:]).as_matrix(), row[1:4]]
