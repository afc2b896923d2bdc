"""Make a pool in which every frame has near-copies, as a slow drive gives: python tools/near_copies.py KITTI_DIR OUTPUT

A copy is its frame's scan from a sensor that has moved a little, with fresh noise and dropped returns. Its id is the
frame's with a suffix. The validation split stays as it is.
"""

import argparse
import shutil
from pathlib import Path

import _clone  # noqa: F401
import numpy as np

from pcdet.datasets.ids import read_ids
from pcdet.datasets.kitti_format.camera import Calibration, read_calibration
from pcdet.datasets.kitti_format.layout import Layout
from pcdet.datasets.kitti_format.scans import read_scan
from pcdet.datasets.simulator.frames import write_files

SHIFT = (0.5, 0.1, 0)
TURN, NOISE, DROPOUT = np.radians(1), 0.01, 0.05


def moved(points: np.ndarray, camera: Calibration, rng: np.random.Generator) -> tuple[bytes, bytes]:
    """A scan and its calibration. The camera stays where it was, so the labels still hold."""
    pose, angle = np.eye(4), rng.uniform(-TURN, TURN)
    pose[:2, :2] = [[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]]
    pose[:3, 3] = rng.uniform(-1, 1, 3) * SHIFT
    points = points[rng.random(len(points)) >= DROPOUT]
    points[:, :3] = rng.normal(points[:, :3] @ pose[:3, :3].T + pose[:3, 3], NOISE)
    matrices = {
        "P2": camera.projection,
        "R0_rect": np.eye(3),
        "Tr_velo_to_cam": camera.from_lidar @ np.linalg.inv(pose),
    }
    text = "".join(f"{key}: {' '.join(map(str, matrix.flat))}\n" for key, matrix in matrices.items())
    return points.tobytes(), text.encode()


def write_pool(source: Layout, target: Layout, frames: int, copies: int) -> None:
    rng, pool = np.random.default_rng(0), []
    train, val = read_ids(source.split("train")), read_ids(source.split("val"))
    target.split("train").parent.mkdir(parents=True)

    def files_of(frame_id: str) -> dict:
        names = "scans", "calibrations", "labels", "images", "planes"
        paths = {getattr(target, name): getattr(source, name)[frame_id] for name in names}
        return {folder: path for folder, path in paths.items() if path.exists()}

    for frame_id in train[:: max(1, len(train) // frames)][:frames]:
        contents = {folder: path.read_bytes() for folder, path in files_of(frame_id).items()}
        points, camera = read_scan(source.scans[frame_id])[0], read_calibration(source.calibrations[frame_id])
        for copy in range(copies):
            contents[target.scans], contents[target.calibrations] = moved(points, camera, rng)
            pool.append(f"{frame_id}_{copy}")
            write_files(pool[-1], contents)
    for frame_id in val:
        for folder, path in files_of(frame_id).items():
            folder[frame_id].symlink_to(path.resolve())
    for split, ids in ("train", pool), ("val", val):
        target.split(split).write_text("".join(f"{frame_id}\n" for frame_id in ids))
    if source.simulation_marker.exists():
        shutil.copy(source.simulation_marker, target.simulation_marker)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path)
    parser.add_argument("output", type=Path)
    parser.add_argument("--frames", type=int, default=204)
    parser.add_argument("--copies", type=int, default=5)
    flags = parser.parse_args()
    write_pool(Layout(flags.source), Layout(flags.output), flags.frames, flags.copies)
