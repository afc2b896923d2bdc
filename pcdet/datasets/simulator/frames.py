"""A scanned scene as the files of one KITTI frame."""

import io
from collections.abc import Mapping
from functools import cache

import numpy as np
from PIL import Image

from pcdet.datasets.kitti_format.camera import USUAL_IMAGE_SIZE, Calibration
from pcdet.datasets.kitti_format.layout import FrameFolder, Layout
from pcdet.datasets.kitti_format.objects import CLASSES, DONT_CARE, UNKNOWN_ALPHA, format_label
from pcdet.datasets.simulator.lidar import Sweep
from pcdet.datasets.simulator.shapes import StreetScene

CALIBRATION = Calibration(
    from_lidar=np.array([[0, -1, 0, 0], [0, 0, -1, -0.08], [1, 0, 0, -0.27]], np.float32),
    projection=np.array([[720, 0, 620, 0], [0, 720, 175, 0], [0, 0, 1, 0]], np.float32),
)
"""An ideal camera, mounted as KITTI's is."""

_OCCLUSION_STEPS = (0.15, 0.5, 0.8)
_MIN_RETURNS = 5


def write_frame(layout: Layout, frame_id: str, scene: StreetScene, sweep: Sweep) -> None:
    contents = {
        layout.scans: sweep.points.astype("<f4").tobytes(),
        layout.labels: _labels(scene, sweep).encode(),
        layout.planes: plane_text(scene.ground, CALIBRATION).encode(),
        layout.calibrations: _calibration().encode(),
        layout.images: black_image(USUAL_IMAGE_SIZE),
    }
    write_files(frame_id, contents)


def write_files(frame_id: str, contents: Mapping[FrameFolder, bytes]) -> None:
    for folder, content in contents.items():
        folder.path.mkdir(parents=True, exist_ok=True)
        folder[frame_id].write_bytes(content)


def _labels(scene: StreetScene, sweep: Sweep) -> str:
    """An object that the LiDAR barely saw becomes a DontCare region."""
    things = [thing for thing, kind in enumerate(scene.kinds) if kind in CLASSES]
    views = CALIBRATION.view(scene.boxes[things], USUAL_IMAGE_SIZE)
    views[:, [0, -1]] = (views[:, [0, -1]] + np.pi) % (2 * np.pi) - np.pi
    truncations = 1 - _image_area(views) / _image_area(CALIBRATION.view(scene.boxes[things], None))
    occlusions = np.digitize(sweep.hidden[things], _OCCLUSION_STEPS)
    objects, regions = [], []
    for thing, view, truncation, occlusion in zip(things, views.tolist(), truncations, occlusions, strict=True):
        if sweep.returns[thing] >= _MIN_RETURNS:
            objects.append(format_label(scene.kinds[thing], truncation, occlusion, view))
        else:
            regions.append(format_label(DONT_CARE, -1, -1, [UNKNOWN_ALPHA, *view[1:5], *[-1] * 3, *[-1000] * 3, -10]))
    return "".join(objects + regions)


def _image_area(views: np.ndarray) -> np.ndarray:
    return (views[:, 3:5] - views[:, 1:3]).prod(axis=1)


def plane_text(ground: np.ndarray, calibration: Calibration) -> str:
    upward = np.array([-ground[0], -ground[1], 1, -ground[2]])
    plane = np.linalg.solve(np.vstack([calibration.from_lidar, (0, 0, 0, 1)]).T, upward)
    return f"# Matrix\nWIDTH 4\nHEIGHT 1\n{_row(plane / np.linalg.norm(plane[:3]))}\n"


@cache
def _calibration() -> str:
    matrices = {f"P{camera}": CALIBRATION.projection for camera in range(4)}
    matrices |= {"R0_rect": np.eye(3), "Tr_velo_to_cam": CALIBRATION.from_lidar, "Tr_imu_to_velo": np.eye(3, 4)}
    return "".join(f"{key}: {_row(matrix)}\n" for key, matrix in matrices.items())


def _row(values: np.ndarray) -> str:
    return " ".join(f"{value:.6e}" for value in values.flat)


@cache
def black_image(size: tuple[int, int]) -> bytes:
    """Readers of KITTI take the camera's view from the size of its image."""
    Image.new("L", size).save(file := io.BytesIO(), "PNG")
    return file.getvalue()
