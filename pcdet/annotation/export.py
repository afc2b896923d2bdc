"""The text files of a folder or zip. A zip is read where it lies, and never unpacked."""

import io
import json
import os
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import Annotated, TypeVar

from pydantic import FailFast, TypeAdapter, ValidationError

from pcdet.errors import UserError

MAX_FILES = 500_000
MAX_BYTES = 512 * 2**20
"""All .json and .txt files together may have so many bytes. Clouds and images do not count."""
MAX_INFLATION, _ANY_ZIP_MAY_HOLD = 200, 2**24
"""How many times a zip's own size those files may be, beyond so many bytes."""

_CAPITALISED_KEY = re.compile(r'"(?=\w*[A-Z])\w+"(?=\s*:)')
_SIDE_FOLDERS = {"calib", "calibration", "camera", "ego_pose", "meta", "label_fusion", "related_images", "imagesets"}
_SIDE_STEMS = re.compile(r"readme|license|notes|_?classes|desc|poses|times|timestamps|calib(_\w+_to_\w+|ration)?")
_UNPACK = "If you trust it, unpack it and give the folder."

T = TypeVar("T")
Many = Annotated[list[T], FailFast()]
"""Only the first fault is reported, and a record of each would take a hundred times the file's size."""


@dataclass(frozen=True, eq=False)
class ExportFile:
    path: PurePosixPath
    """A file in a zip has the zip's path, and then its own."""
    size: int
    read_bytes: Callable[[], bytes]
    folders: tuple[str, ...] = ()
    """It lies in these, within the export."""

    @property
    def is_side_file(self) -> bool:
        """Whether its name or place says that it is something else than labels, such as a calibration."""
        folders = set(map(str.lower, self.folders))
        is_aside = bool(folders & _SIDE_FOLDERS) and not folders & {"label", "labels"}
        return is_aside or bool(_SIDE_STEMS.fullmatch(self.path.stem.lower()))

    @property
    def kind(self) -> str:
        return self.path.suffix.lower()

    @property
    def folder_name(self) -> str:
        return self.path.parent.name.lower()

    @cached_property
    def text(self) -> str:
        """JSON's keys come in lower case."""
        try:
            text = io.TextIOWrapper(io.BytesIO(self.read_bytes()), "utf-8-sig").read()
        except UnicodeDecodeError:
            raise UserError(f"{self.path} is not UTF-8 text. Save it as UTF-8.") from None
        except (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, ValueError) as error:
            raise UserError(f"{self.path} cannot be read ({error}). Export it again, with no password.") from None
        return _CAPITALISED_KEY.sub(lambda key: key[0].lower(), text) if self.kind == ".json" else text

    def parse(self, shape: TypeAdapter[T]) -> T:
        try:
            return shape.validate_json(self.text)
        except ValidationError as error:
            first = error.errors()[0]
            place = "".join(f"[{json.dumps(step)}]" for step in first["loc"])
            where = f"{self.path}, at {place}" if place else self.path
            raise UserError(f"{where}: {first['msg']}. Put it right in the tool, and export again.") from None


@contextmanager
def open_export(path: Path) -> Iterator[list[ExportFile]]:
    """The .json and .txt files of a folder, a zip or a single file, in order and without hidden ones."""
    if not path.exists():
        raise UserError(f"{path} does not exist. Give the folder or zip that the annotation tool exported.")
    if path.is_dir():
        yield _within_limits(path, _folder_files(path))
    elif _is_text(PurePosixPath(path.name)):
        yield _within_limits(path, iter([_on_disk(path)]))
    else:
        try:
            archive = zipfile.ZipFile(path)
        except (zipfile.BadZipFile, NotImplementedError, ValueError):
            raise UserError(f"{path} is not a zip, or is cut short. Download it again, or give a folder.") from None
        with archive:
            files = _within_limits(path, _zip_files(path, archive))
            if sum(file.size for file in files) > max(_ANY_ZIP_MAY_HOLD, MAX_INFLATION * path.stat().st_size):
                raise UserError(f"{path} unpacks to over {MAX_INFLATION} times its size, the limit. {_UNPACK}")
            yield files


def _folder_files(root: Path) -> Iterator[ExportFile]:
    for folder, _, names in os.walk(root, onerror=_raise):
        for path in (Path(folder, name) for name in names):
            if _is_text(PurePosixPath(path.relative_to(root).as_posix())) and path.is_file():
                yield _on_disk(path, path.relative_to(root).parts[:-1])


def _on_disk(path: Path, folders: tuple[str, ...] = ()) -> ExportFile:
    return ExportFile(PurePosixPath(path.absolute().as_posix()), path.stat().st_size, path.read_bytes, folders)


def _zip_files(path: Path, archive: zipfile.ZipFile) -> Iterator[ExportFile]:
    for member in archive.infolist():
        name = PureWindowsPath(member.filename)  # It splits at either kind of slash.
        if name.anchor or ".." in name.parts:
            raise UserError(f"{path} holds {member.filename!r}, a path that leads out of the zip. Export it again.")
        if _is_text(inner := PurePosixPath(*name.parts)) and not member.is_dir():
            # Python puts no bound on what the other methods unpack at once.
            if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                raise UserError(f"{path} is compressed by another method than deflate. {_UNPACK}")
            read = partial(_read_member, archive, member)
            yield ExportFile(path.as_posix() / inner, member.file_size, read, inner.parts[:-1])


def _read_member(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> bytes:
    with archive.open(member) as file:
        # Its stated size passed the limit, so no more than that is inflated.
        return file.read(member.file_size + 1)


def _is_text(inner: PurePosixPath) -> bool:
    hidden = any(part.startswith(".") or part == "__MACOSX" for part in inner.parts)
    return inner.suffix.lower() in (".json", ".txt") and not hidden


def _within_limits(path: Path, files: Iterator[ExportFile]) -> list[ExportFile]:
    found, size = [], 0
    for file in files:
        found.append(file)
        size += file.size
        if len(found) > MAX_FILES or size > MAX_BYTES:
            raise UserError(
                f"{path} holds more than {MAX_FILES:,} label files or {MAX_BYTES >> 20} MiB of them, "
                "the limit for one import. Import it in parts."
            )
    return sorted(found, key=lambda file: file.path)


def _raise(error: OSError) -> None:
    raise error
