"""The labels that people have made: those in the user's folder, and over them those imported into a run.

Each import adds a numbered folder, and nothing ever changes or removes one. Labels belong to a cloud's contents.
"""

import logging
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from pathlib import Path

import numpy as np
from filelock import FileLock
from pydantic import Field

from pcdet.datasets.clouds import read_cloud
from pcdet.datasets.custom_format.box_text import read_boxes, write_boxes
from pcdet.datasets.custom_format.boxes import Box, NamedBoxes, packed, same_boxes, unpacked
from pcdet.datasets.custom_format.folder import LABELS, CloudFolder
from pcdet.datasets.custom_format.regions import open_regions, sent_boxes
from pcdet.datasets.readings import Reading, converted
from pcdet.errors import UserError, sample_of
from pcdet.files import creating, digest, file_digest
from pcdet.records import Record, Version, format_of
from pcdet.run_files import IMPORTS, LABEL_RECORD
from pcdet.runs.rounds import read_requests

logger = logging.getLogger(__name__)

FORMAT_VERSION = 1
INDEX = "import.json"

_RESTORE = "It holds people's work, so restore it from a backup."


class _Index(Version):
    source: str
    labelled: tuple[str, ...]
    skipped: tuple[str, ...]
    digests: dict[str, str] = Field(default={})
    """Each label file has its digest, by frame, so that an import vouches for itself wherever it is copied."""
    overruled: bool = False
    """The user has vouched for these labels, however they fit their points."""


class _LabelRecord(Record):
    """What a run's labels rest on, so that it notices when one of these changes or goes."""

    clouds: dict[str, str] = Field(default={})
    """Each frame that was asked for, labelled or set aside for validation has the digest of its points."""
    files: dict[str, str] = Field(default={})
    """Each imported file has its digest, under its path in `imports`."""


class Imports:
    """What a run has asked people for, and what they have sent."""

    def __init__(self, folder: Path | None) -> None:
        self.folder, self.last_number = folder, 0
        self.files: dict[str, list[Path]] = {}
        """Each frame has its label files, oldest first."""
        self.skipped: set[str] = set()
        self.overruled: set[str] = set()
        self._record = _read_record(folder.parent) if folder and folder.name == IMPORTS else _LabelRecord()
        self.clouds = self._record.clouds
        """Each frame that the run knows has the digest of its cloud."""
        if folder and not self.clouds:  # The packages hold the clouds that people were sent.
            self.clouds = {
                name: found
                for one in folder.parent.glob("round_*/for_*")
                for name, found in packaged_clouds(one).items()
            }
        requests = read_requests(folder.parent) if folder else []
        self.asked = list(dict.fromkeys(frame_id for request in requests for frame_id in request.ids))
        self.prelabels: dict[str, list[Box]] = {}
        """Each frame has all that went out with it, the marks of regions included."""
        for frame_id, boxes in chain.from_iterable(sent_boxes(request).items() for request in requests):
            self.prelabels.setdefault(frame_id, []).extend(boxes)
        if folder:
            for number, path in sorted((int(path.name), path) for path in folder.glob("*") if path.name.isdecimal()):
                self._add(number, path)
            for name, recorded in self._record.files.items():
                _require_file(folder / name, recorded)

    def __str__(self) -> str:
        return f"the run {self.folder.parent}" if self.folder else "no run"

    def versions(self, frame_id: str) -> list[Sequence[Box]]:
        return [unpacked(read_boxes(path, strict=True)) for path in self.files.get(frame_id, ())]

    def append(
        self, source: str, frames: Mapping[str, Sequence[Box]], skipped: Sequence[str], overruled: bool = False
    ) -> Path:
        """Fails, and changes nothing, if another process has appended since these imports were read."""
        assert self.folder is not None
        folder = self.folder / f"{self.last_number + 1:04}"
        index = _Index(
            format_version=FORMAT_VERSION,
            source=source,
            labelled=tuple(frames),
            skipped=tuple(skipped),
            overruled=overruled,
        )
        try:
            with creating(folder) as scratch:
                (scratch / LABELS).mkdir()
                for frame_id, boxes in frames.items():
                    write_boxes(path := scratch / LABELS / f"{frame_id}.txt", packed(boxes))
                    read_boxes(path, strict=True)  # What goes in stays, so it must be readable.
                    index.digests[frame_id] = file_digest(path)
                index.write(scratch / INDEX)
        except OSError:
            if folder.exists():
                raise UserError(f"Another import has just written {folder}. Run this one again.") from None
            raise
        self._add(self.last_number + 1, folder)
        return folder

    def record(self, clouds: Mapping[str, str]) -> None:
        """Add these clouds, and any imported file that is not on record yet."""
        assert self.folder is not None
        run, paths = self.folder.parent, [*self.folder.glob(f"[0-9]*/{INDEX}"), *chain(*self.files.values())]
        names = {path.relative_to(self.folder).as_posix(): path for path in paths}
        files = {name: file_digest(path) for name, path in names.items() if name not in self._record.files}
        # An import may be recording while the run does.
        with FileLock(run / ".labels.lock"):
            old = _read_record(run)
            self._record = _LabelRecord(clouds={**clouds, **self.clouds, **old.clouds}, files=files | old.files)
            if self._record != old:
                self._record.write(run / LABEL_RECORD)
        self.clouds = self._record.clouds

    def _add(self, number: int, folder: Path) -> None:
        if number > self.last_number + 1:
            raise UserError(f"{folder.with_name(f'{self.last_number + 1:04}')} is missing. {_RESTORE}")
        format_of(folder / INDEX, FORMAT_VERSION)
        index = _Index.read(folder / INDEX)
        if stray := next((name for name in index.labelled if "/" in name or "\\" in name), None):
            raise UserError(f"{folder / INDEX} lists {stray!r:.80}, which is a path and no frame id. Restore the file.")
        for frame_id in index.labelled:
            self.files.setdefault(frame_id, []).append(path := folder / LABELS / f"{frame_id}.txt")
            _require_file(path, index.digests.get(frame_id))
        self.skipped = self.skipped.difference(index.labelled).union(index.skipped)
        self.overruled = self.overruled.difference(index.labelled).union(index.labelled * index.overruled)
        self.last_number = number


def _require_file(path: Path, recorded: str | None) -> None:
    if not path.is_file():
        lost = [place for place in (path, *path.parents[:2]) if not place.exists() and place.name != IMPORTS]
        raise UserError(f"{lost[-1] if lost else path} is missing. {_RESTORE}")
    if recorded and file_digest(path) != recorded:
        raise UserError(f"{path} has been cut short or changed. {_RESTORE} To correct labels, import them anew.")


def cloud_digest(points: np.ndarray) -> str:
    """It names a cloud by its points' places, in whatever format they are stored. An empty cloud has none."""
    return digest(points[:, :3].tobytes()) if len(points) else ""


def packaged_clouds(package: Path) -> dict[str, str]:
    """The digests of the clouds in a package for annotators, by frame."""
    digests = {}
    # labelCloud may realign a cloud, and then keeps the one that was sent in a folder of its own.
    for path in sorted(package.rglob("*.pcd"), key=lambda path: path.parent.name == "original_pointclouds"):
        with suppress(UserError):
            digests[path.stem] = cloud_digest(read_cloud(path).points)
    return digests


def _read_record(run: Path) -> _LabelRecord:
    return _LabelRecord.read(run / LABEL_RECORD) if (run / LABEL_RECORD).exists() else _LabelRecord()


class LabelStore:
    """Every command reads the labels of the user's own clouds through this."""

    def __init__(
        self, folder: CloudFolder, imports: Imports, digest_of: Callable[[str], str], conventions: Reading
    ) -> None:
        self.imports, self._folder, self._digest_of, self._conventions = imports, folder, digest_of, conventions
        self._copied = {frame_id for frame_id in imports.prelabels if self._holds_prelabels(frame_id)}
        if self._copied:
            logger.warning(
                "The label files of %d frame(s) hold our own pre-labels unchanged (%s), and do not count. "
                "If people have checked them, import them with --accept-unchanged.",
                *(len(self._copied), sample_of(sorted(self._copied))),
            )

    def has_labels(self, frame_id: str) -> bool:
        if frame_id in self.imports.skipped or frame_id not in self._folder.names:
            return False
        return frame_id in self.imports.files or (
            frame_id not in self._copied and bool(self._folder.label_files(frame_id))
        )

    def boxes(self, frame_id: str) -> NamedBoxes:
        self.require_same_clouds([frame_id], self.imports.clouds, self.imports)
        boxes = read_boxes(self.origin(frame_id))
        is_imported = frame_id in self.imports.files
        return boxes if is_imported else replace(boxes, geometry=converted(boxes.geometry, self._conventions))

    def origin(self, frame_id: str) -> Path:
        """The file that holds a frame's labels."""
        return files[-1] if (files := self.imports.files.get(frame_id)) else self._folder.label_file(frame_id)

    def pending(self) -> list[str]:
        """The frames that people have been asked for, and have yet to label, whole or in some region."""
        asked = (frame_id for frame_id in self.imports.asked if frame_id not in self.imports.skipped)
        return [one for one in asked if not self.has_labels(one) or self.open_regions(one)]

    def open_regions(self, frame_id: str, sent: Sequence[Box] | None = None) -> list[Box]:
        """The regions that have not come back, of all that went out or of those among `sent`."""
        sent = self.imports.prelabels.get(frame_id, ()) if sent is None else sent
        is_answered = any(box.is_region for box in sent) and self.has_labels(frame_id)
        return open_regions(sent, unpacked(self.boxes(frame_id)) if is_answered else None)

    def remember(self, ids: Sequence[str]) -> None:
        """Tie these frames to the clouds that they have now."""
        self.require_same_clouds(ids, self.imports.clouds, self.imports)
        self.imports.record({frame_id: self._digest_of(frame_id) for frame_id in ids})

    def require_same_clouds(self, ids: Iterable[str], known: Mapping[str, str], owner: object) -> None:
        """Refuse frames whose clouds are not the ones that a run or a package has under their names."""
        if changed := [one for one in ids if one in known and known[one] != self._digest_of(one)]:
            raise UserError(
                f"{self._folder.cloud(changed[0])} holds other points than the cloud that {owner} knows as "
                f"'{changed[0]}', so that frame's labels do not belong to it. Restore the clouds. If they are the same "
                "scans, only saved with other rounding, copy the label files alone, and import those into a new run."
            )

    def _holds_prelabels(self, frame_id: str) -> bool:
        """A package's files may have been copied in among the user's labels."""
        if frame_id in self.imports.files or frame_id in self.imports.skipped or frame_id not in self._folder.names:
            return False
        if not self._folder.label_files(frame_id):
            return False
        boxes, sent = unpacked(read_boxes(self._folder.label_file(frame_id))), self.imports.prelabels[frame_id]
        # With regions, each pre-label stands for an answer of its own.
        ours = [box for box in sent if not box.is_region] if any(box.is_region for box in sent) else []
        return same_boxes(boxes, sent) or any(same_boxes([box], [other]) for box in boxes for other in ours)
