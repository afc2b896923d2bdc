"""A run's imports on disk: numbered folders, each with an index and the label files that it added."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from pcdet.datasets.custom_format.folder import LABELS
from pcdet.errors import UserError
from pcdet.records import Version, require_format

FORMAT_VERSION = 1

INDEX = "import.json"


class Index(Version):
    source: str
    labelled: tuple[str, ...]
    skipped: tuple[str, ...]


@dataclass(frozen=True)
class Imports:
    last_number: int = 0
    files: Mapping[str, Sequence[Path]] = field(default_factory=dict)
    """Each frame's label files, oldest first."""
    skipped: frozenset[str] = frozenset()

    @classmethod
    def read(cls, folder: Path) -> Self:
        files: dict[str, list[Path]] = {}
        skipped: set[str] = set()
        numbered = sorted((int(path.name), path) for path in folder.glob("*") if path.name.isdecimal())
        for _, one in numbered:
            index = _read_index(one / INDEX)
            for frame_id in index.labelled:
                files.setdefault(frame_id, []).append(one / LABELS / f"{frame_id}.txt")
            skipped = skipped.difference(index.labelled).union(index.skipped)
        return cls(numbered[-1][0] if numbered else 0, files, frozenset(skipped))


def _read_index(path: Path) -> Index:
    require_format(path, FORMAT_VERSION)
    index = Index.read(path)
    if stray := next((name for name in index.labelled if "/" in name or "\\" in name), None):
        raise UserError(f"{path} lists {stray!r:.80}, which is a path and no frame id. Restore the file.")
    return index
