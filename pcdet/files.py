"""Reading users' text files, and writing ours so that a crash never leaves half of one."""

import hashlib
import os
import shutil
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from itertools import islice
from pathlib import Path

from pcdet.errors import UserError

MAX_CHARACTERS = 30_000_000
_PIECE = 50_000
_FLUSHERS = 32


def read_text(path: Path, limit: int = MAX_CHARACTERS) -> str:
    try:
        with path.open(encoding="utf-8-sig") as file:
            # A pipe has no size to ask for, and one read of the whole limit is slow for small files.
            text = "".join(islice(iter(partial(file.read, _PIECE), ""), limit // _PIECE + 1))
    except OSError as error:
        raise UserError(f"{path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise UserError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    if len(text) > limit:
        raise UserError(f"{path} is longer than the limit of {limit:,} characters. Is it the right file?")
    return text


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path, which takes the place of `path` once the block has written it whole."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{path.name}.partial")
    scratch.unlink(missing_ok=True)  # In a folder from someone else, it may be a link to another file.
    try:
        with _writing(scratch, path):
            yield scratch
            _flush([scratch])
            scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


@contextmanager
def creating(folder: Path) -> Iterator[Path]:
    """Yield a scratch folder, which becomes `folder` once the block has filled it. No file is ever replaced."""
    scratch = folder.with_name(f".{folder.name}.{os.getpid()}.partial")
    shutil.rmtree(scratch, ignore_errors=True)
    scratch.mkdir(parents=True)
    try:
        with _writing(scratch, folder):
            yield scratch
            files = [path for path in scratch.rglob("*") if path.is_file()]
            # Each flush takes milliseconds, but a disk serves those that wait together at once.
            with ThreadPoolExecutor(_FLUSHERS) as flushers:
                list(flushers.map(_flush, (files[first::_FLUSHERS] for first in range(_FLUSHERS))))
            scratch.rename(folder)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as scratch:
        scratch.write_text(text, encoding="utf-8", newline="")


def _flush(files: Iterable[Path]) -> None:
    for path in files:
        with path.open("rb+") as written:
            os.fsync(written.fileno())


@contextmanager
def _writing(scratch: Path, target: Path) -> Iterator[None]:
    """A failed write names no file, or one that is about to be removed. Name the target instead."""
    try:
        yield
    except OSError as error:
        if error.filename and not Path(str(error.filename)).is_relative_to(scratch):
            raise
        raise OSError(error.errno, error.strerror or str(error), str(target)) from None


def digest(*parts: bytes) -> str:
    return hashlib.blake2b(b"".join(parts), digest_size=8).hexdigest()


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, partial(hashlib.blake2b, digest_size=8)).hexdigest()
