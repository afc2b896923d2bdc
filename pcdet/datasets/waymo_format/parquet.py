"""v2 segments: a parquet file in each component's folder."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from pcdet.datasets.waymo_format.range_images import MAX_MATRIX_BYTES, TOP, Laser, RangeImage, to_points, transform
from pcdet.datasets.waymo_format.segment import LABEL, Frame, Segment, blaming, table
from pcdet.errors import UserError
from pcdet.extras import require

LISTING = "vehicle_pose"
MAX_ROWS = 1_000_000

_COMPONENTS = (LISTING, "lidar", "lidar_pose", "lidar_calibration", "lidar_box")
_CONTEXT, _TIME, _LASER = "key.segment_context_name", "key.frame_timestamp_micros", "key.laser_name"
_POSE = "[VehiclePoseComponent].world_from_vehicle.transform"
_CALIBRATION = [
    f"[LiDARCalibrationComponent].{name}"
    for name in ("extrinsic.transform", "beam_inclination.values", "beam_inclination.min", "beam_inclination.max")
]
_RETURNS = [f"[LiDARComponent].range_image_return{number}" for number in (1, 2)]
_PIXEL_POSES = ["[LiDARPoseComponent].range_image_return1"]
_BOX = [f"[LiDARBoxComponent].box.{part}.{axis}" for part in ("center", "size") for axis in "xyz"]
_BOX.append("[LiDARBoxComponent].box.heading")
_TRAITS = [f"[LiDARBoxComponent].{name}" for name in ("type", "num_lidar_points_in_box", "difficulty_level.detection")]
_READ_BYTES = 1 << 20

Matrices = dict[int, list[np.ndarray]]
"""One frame's, by laser."""


class ParquetSegment(Segment):
    layout = "parquet"

    @property
    def home(self) -> Path:
        return self.path.parent.parent

    def files(self) -> list[Path]:
        return [path for path in map(self._file, _COMPONENTS) if path.exists()]

    def numbers(self) -> list[int]:
        return list(range(len(self._poses())))

    def frames(self, numbers: Sequence[int]) -> Iterator[Frame]:
        poses, lasers, labels = self._poses(), self._lasers(), self._labels()
        wanted = {poses[number][0]: number for number in numbers}
        pixel_poses, early = self._matrices("lidar_pose", _PIXEL_POSES, wanted), {}
        for time, returns in self._matrices("lidar", _RETURNS, wanted):
            # The two files list frames in one order as a rule, so that none has to wait here.
            while time not in early and (ahead := next(pixel_poses, None)):
                early[ahead[0]] = ahead[1]
            with blaming(self._file("lidar_pose")):
                if TOP in returns and not early.get(time, {}).get(TOP):
                    raise ValueError(f"it has no pixel poses for the frame at {time}")
            motion, number = early.pop(time, {}), wanted[time]
            with blaming(self._file("lidar")):
                if unknown := returns.keys() - lasers.keys():
                    raise ValueError(f"laser {min(unknown)} is not in lidar_calibration")
                images = (
                    RangeImage(lasers[name], pixels, motion[TOP][0] if name == TOP else None)
                    for name in sorted(returns)
                    for pixels in returns[name]
                )
                points = to_points(images, poses[number][2])
            own = None if labels is None else labels[1][labels[0] == time]
            if own is not None:
                own["frame"] = number
            yield Frame(number, poses[number][1], time, points, own)

    def _file(self, component: str) -> Path:
        return self.home / component / self.path.name

    @contextmanager
    def _open(self, component: str, columns: Sequence[str]) -> Iterator[Any]:
        path, arrow = self._file(component), require("pyarrow")
        if not path.exists():
            raise UserError(f"{path} is missing. Download these components too: {', '.join(_COMPONENTS)}.")
        with (
            blaming(path, arrow.ArrowException, TypeError),
            require("pyarrow.parquet").ParquetFile(
                path, buffer_size=_READ_BYTES, pre_buffer=False, page_checksum_verification=True
            ) as file,
        ):
            if absent := [name for name in columns if name not in file.schema_arrow.names]:
                raise ValueError(f"it has no column {absent[0]}")
            _check_size(file.metadata)
            yield file

    def _poses(self) -> list[tuple[int, str, np.ndarray]]:
        """Each frame's timestamp, context and pose, earliest first."""
        columns = [_TIME, _CONTEXT, _POSE]
        with self._open(LISTING, columns) as file:
            rows = {int(time): (str(context), transform(pose)) for time, context, pose in _rows(file, columns)}
        return [(time, *rows[time]) for time in sorted(rows)]

    def _lasers(self) -> dict[int, Laser]:
        columns = [_LASER, *_CALIBRATION]
        with self._open("lidar_calibration", columns) as file:
            return {
                name: Laser(name, transform(extrinsic), listed or (), *((0, 0) if listed else map(float, bounds)))
                for name, extrinsic, listed, *bounds in _rows(file, columns)
            }

    def _labels(self) -> tuple[np.ndarray, np.ndarray] | None:
        """Every label's timestamp, and the labels."""
        if not self._file("lidar_box").exists():
            return None
        with self._open("lidar_box", columns := [_TIME, *_BOX, *_TRAITS]) as file:
            read = file.read(columns, use_threads=False)
            times, types, points, difficulty = (read[name].fill_null(0).to_numpy() for name in (_TIME, *_TRAITS))
            boxes = np.column_stack([read[name].to_numpy() for name in _BOX])
            return times, table(LABEL, len(times), type=types, box=boxes, points=points, difficulty=difficulty)

    def _matrices(self, component: str, names: list[str], times: Collection[int]) -> Iterator[tuple[int, Matrices]]:
        """Each wanted frame as soon as its last row is read, in whatever order the rows are."""
        columns = [f"{name}.{part}" for name in names for part in ("values", "shape")]
        with self._open(component, [_TIME, _LASER, *columns]) as file:
            keys = _rows(file, [_TIME, _LASER])
            last_rows = {time: row for row, (time, _) in enumerate(keys) if time in times}
            if len(last_rows) < len(times):
                raise ValueError(f"it lacks the frame at {min(set(times) - set(last_rows))}")
            found: dict[int, Matrices] = defaultdict(dict)
            for row, batch in _batches(file, columns, [time in times for time, _ in keys]):
                time, laser = keys[row]
                if time in times:
                    found[time][laser] = [matrix for name in names if (matrix := _matrix(batch, name)) is not None]
                    if row == last_rows[time]:
                        yield time, found.pop(time)


def _check_size(metadata: Any) -> None:
    """A few bytes of parquet can stand for any number of equal values."""
    if metadata.num_rows > MAX_ROWS:
        raise ValueError(f"it has {metadata.num_rows:,} rows, and the limit is {MAX_ROWS:,}")
    for group in map(metadata.row_group, range(metadata.num_row_groups)):
        values = max(group.column(column).num_values for column in range(group.num_columns))
        if 4 * values > MAX_MATRIX_BYTES * group.num_rows:
            raise ValueError(f"a range image is over the limit of {MAX_MATRIX_BYTES >> 20} MiB")


def _rows(file: Any, columns: list[str]) -> list[tuple]:
    read = file.read(columns, use_threads=False)
    return list(zip(*(read[name].to_pylist() for name in columns), strict=True))


def _batches(file: Any, columns: list[str], wanted: list[bool]) -> Iterator[tuple[int, Any]]:
    """One row at a time, from the row groups that hold a wanted one."""
    end = 0
    for group in range(file.num_row_groups):
        start, end = end, end + file.metadata.row_group(group).num_rows
        if any(wanted[start:end]):
            yield from enumerate(file.iter_batches(1, [group], columns, use_threads=False), start)


def _matrix(row: Any, name: str) -> np.ndarray | None:
    values = row[f"{name}.values"][0].values
    if values is None or not len(values):
        return None
    return values.to_numpy(zero_copy_only=False).astype(np.float32, copy=False).reshape(row[f"{name}.shape"][0].as_py())
