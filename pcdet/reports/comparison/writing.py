"""Writing a report's files without ever replacing anybody else's."""

import hashlib
import os
from collections.abc import Mapping
from pathlib import Path

from pcdet.errors import UserError
from pcdet.files import replacing
from pcdet.records import Record

_RECEIPT = "report_files.json"


class Receipt(Record):
    """What reports have written in a folder."""

    digests: tuple[tuple[str, str], ...]
    """A file's name, and a digest of what it held."""


def save(files: Mapping[str, bytes], folder: Path) -> None:
    """An earlier report's files are replaced, or removed if this one has none of that name. Edited ones never are."""
    new = {(name, _digest(data)) for name, data in files.items()}
    try:
        old = set(Receipt.read(folder / _RECEIPT).digests if (folder / _RECEIPT).exists() else ())
        paths = (folder / name for name, _ in old | new if Path(name).name == name)
        present = {(path.name, _digest_of(path)) for path in paths if os.path.lexists(path)}
        if foreign := sorted(name for name, _ in present - old - new if name in files):
            raise UserError(
                f"{folder / foreign[0]} was not written by `pcdet report`, or has been changed since, and is never "
                "overwritten. Move it away, or choose another --output."
            )
        # Interrupted from here on, each file is still known to be ours.
        Receipt(digests=tuple(sorted(new | (old & present)))).write(folder / _RECEIPT)
        for name, _ in sorted(new - present):
            with replacing(folder / name) as scratch:
                scratch.write_bytes(files[name])
        for name, _ in old & present:
            if name not in files:
                (folder / name).unlink()
        Receipt(digests=tuple(sorted(new))).write(folder / _RECEIPT)
    except OSError as error:
        raise UserError(f"Cannot write the report in {folder}: {error.strerror}. Choose another --output.") from None


def _digest_of(path: Path) -> str:
    return _digest(path.read_bytes()) if path.is_file() else "not a file"


def _digest(data: bytes) -> str:
    return hashlib.blake2b(data, digest_size=8).hexdigest()
