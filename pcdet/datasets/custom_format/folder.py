"""Finding the clouds in a folder, their ids and their label files."""

import logging
import os
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path, PurePath
from typing import Self

import numpy as np

from pcdet.datasets.clouds import SUFFIXES
from pcdet.errors import UserError, sample_of
from pcdet.run_files import CONFIG, MANIFEST

logger = logging.getLogger(__name__)

LABELS = "labels"

_MAX_ID_BYTES = 200
_RECORDINGS = (".mcap", ".bag", ".db3", ".pcap", ".pcapng", ".e57")
_SIDE_TABLE = re.compile(
    r"(^|[/_-])(poses?|times|timestamps|calib|calibration|extrinsics?|intrinsics?|trajectory|odometry)\.(npy|bin)$",
    re.IGNORECASE,
)
_TABLE_WORD = re.compile(r"pose|time|calib|trinsic|trajector|odom|imu|gps|gnss|oxts", re.IGNORECASE)


@dataclass(frozen=True)
class CloudFolder:
    root: Path
    clouds: Path
    """The root, or a folder in it."""
    names: Mapping[str, str]
    """Each frame's path below `clouds`, in the order of recording as far as names tell."""

    @classmethod
    def scan(cls, root: Path, subfolder: str = "") -> Self:
        clouds = root / subfolder
        if not clouds.is_dir():
            raise UserError(f"{clouds} is not a folder. Give the one that holds the clouds.")
        found = sorted(find_files(clouds, SUFFIXES + _RECORDINGS), key=_natural_order)
        if recordings := [path for path in found if path.lower().endswith(_RECORDINGS)]:
            logger.warning(
                "%d recording(s) in %s are not read (%s). To use one, export each of its sweeps as a cloud.",
                *(len(recordings), clouds, sample_of(recordings)),
            )
        if tables := _side_tables(found, clouds):
            logger.info(
                "By their names or shapes, %d file(s) in %s are no clouds (%s).", len(tables), clouds, sample_of(tables)
            )
        others = {*recordings, *tables}
        names = name_frames((path for path in found if path not in others), clouds)
        if not names:
            raise UserError(f"{clouds} holds no cloud, nor do its subfolders. The formats are {', '.join(SUFFIXES)}.")
        return cls(root, clouds, names)

    @classmethod
    def gather(cls, paths: Iterable[Path]) -> Self:
        """Loose files, named by their stems, and folders, whose clouds are named from there."""
        found = []
        for path in paths:
            if path.is_dir():
                found += [(name, str(path / name)) for name in cls.scan(path).names.values()]
            elif path.is_file() and path.suffix.lower() in SUFFIXES:
                found.append((path.name, str(path)))
            else:
                raise UserError(f"{path} is neither a folder nor a cloud. The formats are {', '.join(SUFFIXES)}.")
        return cls(Path(), Path(), _name_uniquely(dict.fromkeys(found), Path()))

    def cloud(self, frame_id: str) -> Path:
        return self.clouds / self.names[frame_id]

    def label_files(self, frame_id: str) -> list[Path]:
        """The label files that exist for a frame, which should have one at most."""
        name = PurePath(self.names[frame_id]).with_suffix(".txt")
        beside = self.clouds / name
        places = [self.root / LABELS / name, self.root / LABELS / f"{frame_id}.txt", beside]
        places.append(beside.parent / LABELS / name.name)
        if len(name.parts) > 1:
            places.append(beside.parent.parent / LABELS / name.name)
        spellings = ((path, path.with_suffix(".TXT")) for path in dict.fromkeys(places))
        return [file for paths in spellings for file in islice(filter(Path.is_file, paths), 1)]

    def label_file(self, frame_id: str) -> Path:
        files = self.label_files(frame_id)
        if not files:
            raise UserError(
                f"{self.cloud(frame_id)} has no label file, such as {self.root / LABELS / frame_id}.txt. "
                "Add one: a frame with no objects needs an empty file."
            )
        if len(files) > 1:
            raise UserError(f"{self.cloud(frame_id)} has labels in both {files[0]} and {files[1]}. Keep one file.")
        name = PurePath(self.names[frame_id])
        shared = self.clouds / name.parent.parent / LABELS / f"{name.stem}.txt"
        is_shared = len(name.parts) > 1 and files[0].with_suffix(".txt") == shared
        if is_shared and self._cousins[name.parts[:-2], name.stem] > 1:
            raise UserError(
                f"{shared} may belong to {self.cloud(frame_id)} or to a cloud of that name in a folder beside it. "
                f"Move it to its cloud's own path, as in {self.root / LABELS / name.with_suffix('.txt')}."
            )
        return files[0]

    @cached_property
    def _cousins(self) -> Counter[tuple[tuple[str, ...], str]]:
        """How many clouds of each name lie in the subfolders of each folder."""
        return Counter((name.parts[:-2], name.stem) for name in map(PurePath, self.names.values()))


def _side_tables(paths: Sequence[str], folder: Path) -> list[str]:
    """Poses, times and calibrations. Only an array that is named unlike the other files is opened to tell."""
    kinds = {path: re.sub(r"\d+", "0", path) for path in paths}
    counts = Counter(kinds.values())
    has_series = max(counts.values(), default=0) > 2

    def is_table(path: str) -> bool:
        if _SIDE_TABLE.search(path):
            return True
        if not (has_series and counts[kinds[path]] == 1 and path.lower().endswith(".npy")):
            return False
        with suppress(OSError, ValueError):  # A damaged file is named when it is needed.
            shape = np.lib.format.open_memmap(folder / path, mode="r").shape
            return bool(_TABLE_WORD.search(path.rpartition("/")[2])) or shape[:1] in (
                (3,),
                (4,),
                *((n,) for n in counts.values() if n > 2),
            )
        return False

    return list(filter(is_table, paths))


def find_files(folder: Path, suffixes: tuple[str, ...]) -> Iterator[str]:
    """Paths below `folder`. Hidden files are none, and nor are the copies that a run hands to annotators."""
    visited = set()
    for parent, subfolders, files in os.walk(folder, onerror=_refuse, followlinks=True):
        place = Path(parent)
        if place.resolve() in visited or (MANIFEST in files and CONFIG in files):
            subfolders.clear()
            continue
        visited.add(place.resolve())
        subfolders[:] = sorted(name for name in subfolders if not name.startswith("."))
        prefix = "".join(f"{part}/" for part in place.relative_to(folder).parts)
        yield from (prefix + name for name in files if name.lower().endswith(suffixes) and not name.startswith("."))


def name_frames(paths: Iterable[str], folder: Path) -> dict[str, str]:
    """Each path below `folder` under its frame's id."""
    return _name_uniquely(((path, path) for path in paths), folder)


def _name_uniquely(files: Iterable[tuple[str, str]], folder: Path) -> dict[str, str]:
    """`files` has the part of each path that names its frame, and the whole."""
    names: dict[str, str] = {}
    taken: dict[str, str] = {}
    for part, path in files:
        name = frame_id(part.rpartition(".")[0])
        if len(name.encode()) > _MAX_ID_BYTES:
            raise UserError(f"{folder / path}: its frame id would be over {_MAX_ID_BYTES} bytes. Shorten the path.")
        # Some file systems cannot tell letter cases apart.
        if (other := taken.get(name.casefold())) is not None:
            raise UserError(f"{folder / other} and {folder / path} would share the frame id '{name}'. Rename one.")
        names[name] = taken[name.casefold()] = path
    return names


def frame_id(stem: str) -> str:
    """A relative path without its suffix, as one name that is safe in any file system, archive or table."""
    return re.sub(r"[^\w.+ -]|^[ .+-]| $", "_", unicodedata.normalize("NFC", stem).replace("/", "__"))


def _natural_order(path: str) -> tuple[str, str]:
    """Folder by folder, with 9 before 10."""
    folder, _, name = re.sub(r"\d+", lambda digits: digits[0].zfill(20), path).rpartition("/")
    return f"{folder}\0{name}", path


def _refuse(error: OSError) -> None:
    raise UserError(f"{error.filename}: {error.strerror}. Make it readable, or move it out of the folder.")
