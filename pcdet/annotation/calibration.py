"""Where a camera sits and how it projects, from the files of SUSTechPOINTS and of KITTI's data sets."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pcdet.errors import UserError
from pcdet.files import read_text

RAW_CAMERAS, _RAW_LIDAR = "calib_cam_to_cam.txt", "calib_velo_to_cam.txt"
"""KITTI's raw recordings spread a calibration over these two files."""
_MAX_CHARACTERS = 200_000


class Pinhole(NamedTuple):
    """Both matrices are listed row by row."""

    extrinsic: tuple[float, ...]
    """4 by 4: from the cloud's frame to the camera's, which looks along z."""
    intrinsic: tuple[float, ...]
    """3 by 3: from there to pixels."""


def read_pinhole(path: Path, camera: int) -> Pinhole:
    """A KITTI file has several cameras, and `camera` is the number of one."""
    if path.suffix.lower() == ".json":
        entries = _json_entries(path)
        projection = _matrix(path, entries, "intrinsic")
        to_camera = _matrix(path, entries, "extrinsic", "lidar_to_camera")
    else:
        entries = _text_entries(path)
        if path.name == RAW_CAMERAS:
            entries |= _text_entries(path.with_name(_RAW_LIDAR))
        projection = _matrix(path, entries, f"P{camera}", f"P_rect_{camera:02}")
        to_camera = _matrix(path, entries, "Tr_velo_to_cam", "Tr_velo_cam", "Tr", "R")
        if "r" in entries:
            to_camera[:3, 3] = _numbers(path, entries, "T", (3,))
    if rectifiers := [key for key in ("R0_rect", "R_rect", "R_rect_00", "rect") if key.lower() in entries]:
        to_camera = _matrix(path, entries, *rectifiers) @ to_camera
    rotation, lens = to_camera[:3, :3], projection[:3, :3]
    if not np.allclose(rotation @ rotation.T, np.eye(3), atol=0.05) or not np.allclose(to_camera[3], (0, 0, 0, 1)):
        raise UserError(f"{path}: the matrix from the LiDAR to the camera is no turn and shift, written row by row.")
    if not np.allclose(lens[2], (0, 0, 1)) or abs(np.linalg.det(lens)) < 1e-6:
        raise UserError(f"{path}: the camera's matrix is no projection, written row by row.")
    # A projection's fourth column is the camera's offset within a rig.
    to_camera[:3, 3] += np.linalg.solve(lens, projection[:3, 3])
    return Pinhole(tuple(to_camera.ravel().tolist()), tuple(lens.ravel().tolist()))


def _json_entries(path: Path) -> dict[str, object]:
    try:
        return {key.lower(): value for key, value in json.loads(read_text(path, _MAX_CHARACTERS)).items()}
    except (ValueError, AttributeError, RecursionError):
        raise UserError(f"{path} is no JSON object.") from None


def _text_entries(path: Path) -> dict[str, object]:
    entries: dict[str, object] = {}
    for line in read_text(path, _MAX_CHARACTERS).lower().splitlines():
        if (words := line.replace(":", " ").split()) and entries.setdefault(words[0], words[1:]) != words[1:]:
            entries[words[0]] = None  # Lines that contradict each other give no matrix.
    return entries


def _matrix(path: Path, entries: Mapping[str, object], *keys: str) -> np.ndarray:
    """The first of these entries that there is, filled up to 4 by 4."""
    key = next((key for key in keys if key.lower() in entries), keys[0])
    values, matrix = _numbers(path, entries, key, (9, 12, 16)), np.eye(4)
    rows = values.reshape(4 if values.size == 16 else 3, -1)
    matrix[: rows.shape[0], : rows.shape[1]] = rows
    return matrix


def _numbers(path: Path, entries: Mapping[str, object], key: str, counts: tuple[int, ...]) -> np.ndarray:
    try:
        values = np.array(entries.get(key.lower()), np.float64).ravel()
    except (ValueError, TypeError, OverflowError):
        values = np.empty(0)
    if values.size not in counts or not (np.abs(values) < 1e9).all():
        raise UserError(f"{path} needs one '{key}', a whole matrix of finite numbers.")
    return values
