"""Scenes scanned all round by five lasers like Waymo's, as v1 TFRecord segments."""

import zlib
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from pcdet.datasets.simulator.lidar import Lidar
from pcdet.datasets.simulator.shapes import Solids, build_solids
from pcdet.datasets.simulator.streets import random_crossing
from pcdet.datasets.simulator.writing import split_frames, write_whole
from pcdet.datasets.waymo_format.messages import BOX_FIELDS, new_message
from pcdet.datasets.waymo_format.range_images import TOP, Laser, column_azimuths
from pcdet.datasets.waymo_format.segment import TYPES
from pcdet.datasets.waymo_format.tfrecord import write_record
from pcdet.progress import track
from pcdet.seeding import derive_seed

FRAMES_PER_SEGMENT = 200

_FOLDERS = {"train": "training", "val": "validation"}
_LABELLED = {"Car": "Vehicle", "Pedestrian": "Pedestrian", "Cyclist": "Cyclist", "pole": "Sign"}
_FIRST_TIMESTAMP, _MICROS_PER_FRAME = 1_500_000_000_000_000, 100_000
_CREEP = 0.04
"""The vehicle moves so many metres in a sweep. Rays all leave from one spot, so that must stay near the noise."""
_SECOND_RETURNS = 0.08


@dataclass(frozen=True, eq=False)
class _Sensor:
    laser: Laser
    rows: int
    columns: int
    reach: float
    dropout: float


def _pose(x: float, y: float, z: float, yaw: float) -> np.ndarray:
    cos, sin = np.cos(yaw), np.sin(yaw)
    return np.array([[cos, -sin, 0, x], [sin, cos, 0, y], [0, 0, 1, z], [0, 0, 0, 1]])


_TOP_BEAMS = np.radians(2.4 - 20 * np.linspace(1, 0, 64) ** 1.4).tolist()
_SIDE_MOUNTS = ((4.07, 0, 0.69, 0), (3.25, 1.02, 0.98, 1.57), (3.25, -1.02, 0.98, -1.57), (-1.15, 0, 0.47, 3.14))
_SENSORS = (
    _Sensor(Laser(TOP, _pose(1.43, 0, 2.18, 2.58), _TOP_BEAMS, _TOP_BEAMS[0], _TOP_BEAMS[-1]), 64, 2650, 75, 0.03),
    # The high dropout stands in for the vehicle's own body, which blocks most of their view.
    *(
        _Sensor(Laser(name, _pose(*mount), (), -np.pi / 2, np.pi / 6), 200, 600, 20, 0.94)
        for name, mount in enumerate(_SIDE_MOUNTS, TOP + 1)
    ),
)


def write_segments(root: Path, frames: int, seed: int) -> None:
    def fill(draft: Path) -> None:
        for split, members in split_frames(frames).items():
            for start in range(0, len(members), FRAMES_PER_SEGMENT):
                context = f"{derive_seed(seed, 'segment', members[start])}_0000_000_0020_000"
                path = draft / _FOLDERS[split] / f"segment-{context}_with_camera_labels.tfrecord"
                numbers = track(members[start : start + FRAMES_PER_SEGMENT], "Simulating", unit="frame")
                write_segment(path, (simulate_frame(context, number) for number in numbers))

    write_whole(root, frames, seed, "--format waymo", fill)


def write_segment(path: Path, frames: Iterable[Any]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        for frame in frames:
            write_record(file, frame.SerializeToString())


def simulate_frame(context: str, number: int, thinning: int = 1) -> Any:
    """A `Frame` message of a scene of its own. `thinning` divides the images' widths."""
    rng = np.random.default_rng(derive_seed(context, number))
    scene = random_crossing(rng)
    solids, place = build_solids(scene, rng), rng.uniform((-5000, -5000, -50, -np.pi), (5000, 5000, 50, np.pi))
    frame = new_message("Frame", timestamp=_FIRST_TIMESTAMP + number * _MICROS_PER_FRAME)
    frame.context.name = context.encode()
    frame.pose.values.extend(_pose(*place).flat)
    points = sum(_scan(frame, replace(one, columns=one.columns // thinning), solids, place, rng) for one in _SENSORS)
    for kind, box, count in zip(scene.kinds, scene.boxes.tolist(), np.asarray(points).tolist(), strict=True):
        if kind in _LABELLED:
            frame.labels.add(type=TYPES[_LABELLED[kind]], box=dict(zip(BOX_FIELDS, box, strict=True)), points=count)
    return frame


def _scan(frame: Any, sensor: _Sensor, solids: Solids, place: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Add a laser's calibration and images to the frame, and count its points on each thing."""
    laser, mount = sensor.laser, sensor.laser.extrinsic[:3, 3]
    calibration = frame.context.calibrations.add(name=laser.name, lowest=laser.lowest, highest=laser.highest)
    calibration.inclinations.extend(laser.listed_inclinations)
    calibration.extrinsic.values.extend(laser.extrinsic.flat)
    scan, points = frame.lasers.add(name=laser.name), []
    seen = replace(solids, boxes=solids.boxes - np.r_[mount, 0, 0, 0, 0])
    for echo, share in ((scan.first, 1), (scan.second, _SECOND_RETURNS)):
        angles = laser.inclinations(sensor.rows), column_azimuths(sensor.columns)
        lidar = Lidar(*angles, sensor.reach, dropout=1 - share * (1 - sensor.dropout))
        sweep = lidar.scan(seen, np.array([0, 0, -mount[2]]), rng)
        pixels = np.full((sensor.rows, sensor.columns, 4), -1, np.float32)
        ranges, elongations = np.linalg.norm(sweep.points[:, :3], axis=1), rng.exponential(0.1, len(sweep.points))
        pixels[sweep.echoed, :3] = np.column_stack([ranges, sweep.points[:, 3], elongations])
        echo.image, echo.projections = _compressed(pixels), _no_projections(sensor.rows, sensor.columns)
        points.append(sweep.returns)
    if laser.name == TOP:
        ahead = np.linspace(-_CREEP / 2, _CREEP / 2, sensor.columns)[:, None] * _pose(*place)[:3, 0]
        poses = np.column_stack([np.tile([0, 0, place[3]], (sensor.columns, 1)), place[:3] + ahead])
        scan.first.pixel_poses = _compressed(np.tile(poses.astype(np.float32), (sensor.rows, 1, 1)))
    return np.sum(points, axis=0)


@cache
def _no_projections(rows: int, columns: int) -> bytes:
    """Waymo's decoder insists on each pixel's place in the cameras. A packed integer 0 is one zero byte."""
    return _compressed(np.zeros((rows, columns, 6), np.uint8))


def _compressed(matrix: np.ndarray) -> bytes:
    message = new_message("Matrix", data=matrix.tobytes(), shape={"dims": matrix.shape})
    return zlib.compress(message.SerializeToString())
