"""The Point Cloud Library's format, with the old headers, padding fields and trailing bytes of real files."""

import struct
from dataclasses import dataclass
from itertools import accumulate, islice
from pathlib import Path
from typing import BinaryIO

import numpy as np

from pcdet.datasets.clouds.fields import MAX_BYTES, check_count, read_header, wanted_fields
from pcdet.extras import require

_MAX_POINT_BYTES = 16_384
_LZF_MAX_RATIO = 88


@dataclass(frozen=True)
class _Header:
    names: tuple[str, ...]
    types: tuple[np.dtype, ...]
    counts: tuple[int, ...]
    points: int
    encoding: str

    @property
    def offsets(self) -> list[int]:
        """Where each field starts in a point's bytes, and then their total."""
        return [0, *accumulate(kind.itemsize * count for kind, count in zip(self.types, self.counts, strict=True))]

    @property
    def wanted(self) -> list[int]:
        return wanted_fields(self.names)


def read_pcd(path: Path) -> np.ndarray:
    with path.open("rb") as file:
        header = _read_header(file)
        if not header.points:
            return np.empty((0, len(header.wanted)))
        return _DECODERS[header.encoding](file, header)


def write_pcd(path: Path, points: np.ndarray) -> None:
    """Binary float32 x, y, z and intensity, which every annotation tool opens. Points not finite are left out."""
    rows = np.zeros((len(points), 4), "<f4")
    rows[:, : points.shape[1]] = points[:, :4]
    rows = rows[np.isfinite(rows).all(axis=1)]
    header = (
        "# .PCD v0.7 - Point Cloud Data file format\nVERSION 0.7\n"
        "FIELDS x y z intensity\nSIZE 4 4 4 4\nTYPE F F F F\nCOUNT 1 1 1 1\n"
        f"WIDTH {len(rows)}\nHEIGHT 1\nVIEWPOINT 0 0 0 1 0 0 0\nPOINTS {len(rows)}\nDATA binary\n"
    )
    path.write_bytes(header.encode() + rows.tobytes())


def _read_header(file: BinaryIO) -> _Header:
    entries = {key.upper(): values for key, *values in read_header(file, "DATA")}
    encoding = " ".join(entries["DATA"])
    if encoding not in _DECODERS:
        raise ValueError(f"DATA is {encoding[:40]!r}, not one of {', '.join(_DECODERS)}")

    names = entries.get("FIELDS", entries.get("COLUMNS", []))
    defaults = {"SIZE": "4", "TYPE": "f", "COUNT": "1"}
    sizes, kinds, counts = (entries.get(key, [default] * len(names)) for key, default in defaults.items())
    if not len(names) == len(sizes) == len(kinds) == len(counts):
        raise ValueError("FIELDS, SIZE, TYPE and COUNT differ in length")
    fields = [
        (name, np.dtype(f"<{kind}{size}"), int(count))
        for name, size, kind, count in zip(names, sizes, kinds, counts, strict=True)
        if int(count) > 0
    ]
    header = _Header(
        names=tuple(name for name, _, _ in fields),
        types=tuple(kind for _, kind, _ in fields),
        counts=tuple(count for _, _, count in fields),
        points=_point_count(entries),
        encoding=encoding,
    )
    if header.offsets[-1] > _MAX_POINT_BYTES or any(kind.kind not in "fiu" for kind in header.types):
        raise ValueError(f"a point must be numbers of TYPE F, I or U, in at most {_MAX_POINT_BYTES:,} bytes")
    return header


def _point_count(entries: dict[str, list[str]]) -> int:
    numbers = {key: int(entries[key][0]) for key in ("POINTS", "WIDTH", "HEIGHT") if entries.get(key)}
    if not numbers.keys() & {"POINTS", "WIDTH"}:
        raise ValueError("its header has neither POINTS nor WIDTH")
    count = numbers["POINTS"] if "POINTS" in numbers else numbers["WIDTH"] * numbers.get("HEIGHT", 1)
    check_count(count)
    return count


def _decode_ascii(file: BinaryIO, header: _Header) -> np.ndarray:
    lines = list(islice((line for line in file if line.strip(b" \t\r\n\0")), header.points + 1))
    if len(lines) != header.points:
        found = "more" if len(lines) > header.points else f"{len(lines):,}"
        raise ValueError(f"its header promises {header.points:,} points, but {found} lines follow")
    starts = [0, *accumulate(header.counts)]
    return np.loadtxt(lines, usecols=[starts[field] for field in header.wanted], ndmin=2)


def _decode_binary(file: BinaryIO, header: _Header) -> np.ndarray:
    offsets, data = header.offsets, file.read()
    if len(data) < header.points * offsets[-1]:
        raise ValueError(f"its header promises {header.points:,} points, but it ends at {len(data) // offsets[-1]:,}")
    return np.column_stack([_column(data, header, field, offsets[field], offsets[-1]) for field in header.wanted])


def _decode_compressed(file: BinaryIO, header: _Header) -> np.ndarray:
    """Field by field, not point by point."""
    offsets, sizes, packed = header.offsets, file.read(8), file.read()
    packed_size, size = struct.unpack("<II", sizes.ljust(8, b"\0"))
    if packed_size > len(packed) or not header.points * offsets[-1] == size <= _LZF_MAX_RATIO * packed_size:
        raise ValueError(f"its compressed data is cut off, or is not that of {header.points:,} points")
    if size > MAX_BYTES:
        raise ValueError(f"it unpacks to {size:,} bytes, and the limit is {MAX_BYTES:,}")
    data = require("lzf").decompress(packed[:packed_size], size)
    if data is None or len(data) != size:
        raise ValueError("its compressed data is damaged")
    return np.column_stack(
        [
            _column(data, header, field, header.points * offsets[field], offsets[field + 1] - offsets[field])
            for field in header.wanted
        ]
    )


def _column(data: bytes, header: _Header, field: int, start: int, stride: int) -> np.ndarray:
    return np.ndarray(header.points, header.types[field], data, start, (stride,))


_DECODERS = {"ascii": _decode_ascii, "binary": _decode_binary, "binary_compressed": _decode_compressed}
