"""v1 segments: one TFRecord file, with a `Frame` message in each record.

A record is a length and its checksum, then a payload and its checksum.
"""

import os
import struct
import zlib
from collections.abc import Iterator, Sequence
from operator import attrgetter
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from pcdet.datasets.waymo_format.messages import BOX_FIELDS, parse
from pcdet.datasets.waymo_format.range_images import MAX_MATRIX_BYTES, TOP, Laser, RangeImage, to_points, transform
from pcdet.datasets.waymo_format.segment import LABEL, UNCOUNTED, Frame, Segment, blaming, table
from pcdet.extras import require

MAX_RECORD_BYTES = 256 << 20
MAX_RECORDS = 100_000

_HEADER, _FOOTER = 12, 4
MAX_LASERS = 16


def record_starts(file: BinaryIO) -> list[int]:
    """Reads only the headers."""
    size, position = file.seek(0, os.SEEK_END), 0
    starts: list[int] = []
    while position < size:
        if len(starts) == MAX_RECORDS:
            raise ValueError(f"it has more than {MAX_RECORDS:,} records")
        starts.append(position)
        position += _HEADER + _read_length(file, position) + _FOOTER
    if position > size:
        raise ValueError(f"it is cut off in record {len(starts) - 1}, at {size:,} bytes")
    return starts


def read_record(file: BinaryIO, start: int) -> bytes:
    payload = file.read(_read_length(file, start))
    if file.read(_FOOTER) != _checksum(payload):
        raise ValueError(f"the record at byte {start:,} fails its checksum")
    return payload


def write_record(file: BinaryIO, payload: bytes) -> None:
    length = struct.pack("<Q", len(payload))
    file.writelines([length, _checksum(length), payload, _checksum(payload)])


def _read_length(file: BinaryIO, start: int) -> int:
    file.seek(start)
    header = file.read(_HEADER)
    if len(header) < _HEADER:
        raise ValueError(f"it is cut off at {start + len(header):,} bytes")
    if header[8:] != _checksum(header[:8]):
        raise ValueError(f"there is no TFRecord header at byte {start:,}")
    (length,) = struct.unpack("<Q", header[:8])
    if length > MAX_RECORD_BYTES:
        raise ValueError(f"the record at byte {start:,} is over the limit of {MAX_RECORD_BYTES >> 20} MiB")
    return length


def _checksum(data: bytes) -> bytes:
    crc = require("google_crc32c").value(data)
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)


class TfRecordSegment(Segment):
    layout = "tfrecord"

    @property
    def home(self) -> Path:
        return self.path.parent

    def numbers(self) -> list[int]:
        with blaming(self.path), self.path.open("rb") as file:
            return list(range(len(record_starts(file))))

    def frames(self, numbers: Sequence[int]) -> Iterator[Frame]:
        with blaming(self.path, zlib.error), self.path.open("rb") as file:
            starts = record_starts(file)
            for number in numbers:
                frame = parse("Frame", read_record(file, starts[number]))
                if not 0 < len(frame.lasers) <= MAX_LASERS:
                    raise ValueError(f"frame {number} has {len(frame.lasers)} lasers, where Perception data has 5")
                points = to_points(_images(frame), transform(frame.pose.values))
                yield Frame(number, frame.context.name.decode(), frame.timestamp, points, _labels(frame, number))


def _images(frame: Any) -> Iterator[RangeImage]:
    calibrations = {calibration.name: calibration for calibration in frame.context.calibrations}
    for scan in sorted(frame.lasers, key=attrgetter("name")):
        if scan.name not in calibrations:
            raise ValueError(f"laser {scan.name} has no calibration")
        known = calibrations[scan.name]
        laser = Laser(scan.name, transform(known.extrinsic.values), known.inclinations, known.lowest, known.highest)
        poses = _matrix(scan.first.pixel_poses) if scan.name == TOP else None
        for pixels in map(_matrix, (scan.first.image, scan.second.image)):
            if pixels is not None:
                yield RangeImage(laser, pixels, poses)


def _matrix(compressed: bytes) -> np.ndarray | None:
    if not compressed:
        return None
    inflater = zlib.decompressobj()
    data = inflater.decompress(compressed, MAX_MATRIX_BYTES)
    if not inflater.eof:
        raise ValueError(f"a range image is cut off, or over the limit of {MAX_MATRIX_BYTES >> 20} MiB")
    matrix = parse("Matrix", data)
    return np.frombuffer(matrix.data, "<f4").reshape(tuple(matrix.shape.dims))


def _labels(frame: Any, number: int) -> np.ndarray:
    labels, box_of = frame.labels, attrgetter(*BOX_FIELDS)
    counted = any(label.HasField("points") for label in labels)
    return table(
        LABEL,
        len(labels),
        frame=number,
        type=[label.type for label in labels],
        box=[box_of(label.box) for label in labels],
        points=[label.points for label in labels] if counted else UNCOUNTED,
        difficulty=[label.difficulty for label in labels],
    )
