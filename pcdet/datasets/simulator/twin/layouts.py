"""What a twin takes from a real KITTI folder: everything but its scans."""

from dataclasses import dataclass

import numpy as np

from pcdet.datasets.kitti_format.camera import Calibration, read_camera, read_ground
from pcdet.datasets.kitti_format.layout import Layout
from pcdet.datasets.kitti_format.objects import DONT_CARE, read_labels


@dataclass(frozen=True, eq=False)
class RealFrame:
    id: str
    names: list[str]
    boxes: np.ndarray
    """(n, 7)."""
    occlusions: np.ndarray
    calibration: Calibration
    image_size: tuple[int, int]
    plane: np.ndarray | None
    label_file: bytes
    calibration_file: bytes


def read_frame(layout: Layout, frame_id: str) -> RealFrame:
    objects = read_labels([layout.labels[frame_id]])
    objects = objects[objects.names != DONT_CARE]
    calibration, image_size = read_camera(layout, frame_id)
    plane = layout.planes[frame_id]
    return RealFrame(
        id=frame_id,
        names=objects.names.tolist(),
        boxes=calibration.lidar_boxes(objects.boxes).astype(np.float64),
        occlusions=objects.occlusion,
        calibration=calibration,
        image_size=image_size,
        plane=read_ground(plane, calibration) if plane.exists() else None,
        label_file=layout.labels[frame_id].read_bytes(),
        calibration_file=layout.calibrations[frame_id].read_bytes(),
    )
