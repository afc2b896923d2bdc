"""TFRecord framing: a length and its checksum, then a payload and its checksum."""

import os
import struct
from typing import BinaryIO

from pcdet.extras import require

MAX_RECORD_BYTES = 256 << 20
MAX_RECORDS = 100_000

_HEADER, _FOOTER = 12, 4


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
