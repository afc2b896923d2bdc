"""The left colour camera, and boxes on their way between its frame and the LiDAR's."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from pcdet.datasets.kitti_format.layout import Layout
from pcdet.datasets.kitti_format.objects import MAX_VALUE
from pcdet.errors import UserError
from pcdet.files import read_text

USUAL_IMAGE_SIZE = (1242, 375)

# Each recording day has a focal length and an image size of its own.
_IMAGE_SIZES = {707.05: (1224, 370), 718.34: (1238, 374), 718.86: (1241, 376)}
_CORNERS = np.array(list(itertools.product((-0.5, 0.5), (-1, 0), (-0.5, 0.5))))
_SQUARE = np.radians(1)
"""KITTI's own LiDAR is turned by less than this, and everyone's headings leave that out."""
_MAX_CHARACTERS = 200_000
_RESTORE = "Restore the file from data_object_calib.zip."


@dataclass(frozen=True, eq=False)
class Calibration:
    from_lidar: np.ndarray
    """(3, 4) float32: from the LiDAR frame to the rectified camera frame."""
    projection: np.ndarray
    """(3, 4) float32: from there to the image."""

    @property
    def likely_image_size(self) -> tuple[int, int]:
        """Exact for every frame of the KITTI download. An unlike camera is taken to look at its image's middle."""
        width, height = size = 2 * self.projection[:2, 2]
        if size.min() > 0 and not np.allclose(size, USUAL_IMAGE_SIZE, rtol=0.15):
            return round(float(width)), round(float(height))
        return _IMAGE_SIZES.get(round(float(self.projection[0, 0]), 2), USUAL_IMAGE_SIZE)

    @property
    def bearing(self) -> float:
        """The heading along which the camera looks, in the LiDAR frame."""
        bearing = float(np.arctan2(self.from_lidar[2, 1], self.from_lidar[2, 0]))
        return bearing if abs(bearing) > _SQUARE else 0

    def lidar_boxes(self, camera_boxes: np.ndarray) -> np.ndarray:
        """Our (n, 7) boxes, from those of `Objects.boxes`."""
        height, width, length, *_, rotation = camera_boxes.T
        x, y, z = np.linalg.solve(self.from_lidar[:, :3], (camera_boxes[:, 3:6] - self.from_lidar[:, 3]).T)
        heading = self.bearing - rotation - np.pi / 2
        return np.stack([x, y, z + height / 2, length, width, height, heading], 1, dtype=np.float32)

    def view(self, boxes: np.ndarray, image_size: tuple[int, int] | None) -> np.ndarray:
        """(n, 12): the fields of a KITTI line from alpha to the rotation. Without a size, nothing is clipped."""
        x, y, z, length, width, height, heading = boxes.astype(np.float64).T
        bottoms = _transform(self.from_lidar, np.stack([x, y, z - height / 2], 1))
        rotation = self.bearing - heading - np.pi / 2
        along, down, across = _CORNERS.T[:, :, None] * np.stack([length, height, width])[:, None]
        cos, sin = np.cos(rotation), np.sin(rotation)
        corners = bottoms + np.stack([along * cos + across * sin, down, across * cos - along * sin], -1)
        # OpenPCDet divides by the rectified depth, not by the homogeneous coordinate.
        with np.errstate(divide="ignore", invalid="ignore"):
            pixels = _transform(self.projection[:2], corners) / corners[..., 2:]
        if image_size:
            pixels = pixels.clip(0, np.subtract(image_size, 1))
        alpha = rotation - np.arctan2(-y, x) - self.bearing
        return np.column_stack([alpha, pixels.min(0), pixels.max(0), height, width, length, bottoms, rotation])


def _transform(matrix: np.ndarray, points: np.ndarray) -> np.ndarray:
    return points @ matrix[:, :3].T + matrix[:, 3]


def read_camera(layout: Layout, frame_id: str) -> tuple[Calibration, tuple[int, int]]:
    """A frame's calibration, and the width and height of its image."""
    calibration, image = read_calibration(layout.calibrations[frame_id]), layout.image(frame_id)
    return calibration, read_image_size(image) if image else calibration.likely_image_size


def read_calibration(path: Path) -> Calibration:
    entries = [line.replace(":", " ").split() for line in read_text(path, _MAX_CHARACTERS).lower().split("\n")]

    def matrix(key: str, columns: int) -> np.ndarray:
        found = {tuple(entry[1:]) for entry in entries if entry[:1] == [key.lower()]}
        if len(found) != 1:
            count = f"{len(found)} that differ" if found else "none"
            raise UserError(f"{path} needs one line that starts with '{key}:', and has {count}. {_RESTORE}")
        values = _finite_numbers(found.pop(), 3 * columns)
        if values is None or abs(np.linalg.det(values.reshape(3, columns)[:, :3])) < 1e-6:
            raise UserError(f"{path}: {key} must be {3 * columns} numbers that make a matrix of full rank. {_RESTORE}")
        return values.reshape(3, columns).astype(np.float32)

    from_lidar = matrix("R0_rect", 3) @ matrix("Tr_velo_to_cam", 4)
    down = from_lidar[1, :3]
    if -down[2] < np.hypot(*down[:2]):
        raise UserError(
            f"{path}: by Tr_velo_to_cam, the LiDAR's z does not point up, so upright boxes would not fit its points. "
            "Turn the scans until it does, and the matrix with them."
        )
    return Calibration(from_lidar, matrix("P2", 4))


def read_ground(path: Path, calibration: Calibration) -> np.ndarray:
    """A plane file's road, as (a, b, c) with z = ax + by + c in the LiDAR frame."""
    text = read_text(path, _MAX_CHARACTERS)
    lines = [fields for line in text.split("\n") if (fields := line.partition("#")[0].split())]
    plane = _finite_numbers(lines[-1], 4) if lines else None
    if plane is not None:
        a, b, up, offset = plane[:3] @ calibration.from_lidar + (0, 0, 0, plane[3])
        if abs(up) > max(np.hypot(a, b), 1 / MAX_VALUE):
            return np.array([a, b, offset], np.float32) / np.float32(-up)
    raise UserError(f"{path} must end with four numbers, a nearly level plane in the camera frame. Mend or remove it.")


def read_image_size(path: Path) -> tuple[int, int]:
    """Width and height, from the header alone."""
    try:
        with Image.open(path, formats=("PNG", "JPEG")) as image:
            return image.size
    except (OSError, ValueError, Image.DecompressionBombError):
        raise UserError(
            f"{path} is not a PNG or JPEG image. Unpack it again, or remove it: only its size is needed."
        ) from None


def _finite_numbers(fields: Sequence[str], count: int) -> np.ndarray | None:
    try:
        values = np.array(fields, np.float64)
    except ValueError:
        return None
    return values if len(values) == count and np.abs(values).max() < MAX_VALUE else None
