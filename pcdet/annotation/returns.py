"""Deciding what each frame of an export means to a run."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from enum import Enum
from pathlib import Path

from pcdet.annotation.tool import BoxesByFrame, ReturnedFrame
from pcdet.datasets.custom_format.boxes import Box, packed, same_boxes, unpacked
from pcdet.datasets.custom_format.folder import frame_id
from pcdet.datasets.custom_format.store import LabelStore
from pcdet.datasets.readings import Reading, converted
from pcdet.errors import UserError, sample_of

_MAX_DEPTH = 8
_MAX_LEAN = 15
"""A box that leans by more degrees than this is no longer the same box when it is set upright."""
_LABEL_FOLDERS = ("label", "labels")
_TOOL_FOLDERS = {"label", "labels", "lidar", "points", "pointclouds", "point_clouds", "default", "velodyne"}
"""A tool keeps clouds and labels apart in these, so they say nothing about which frame a file belongs to."""


class Verdict(Enum):
    """Each value tells the user about the frames that got it."""

    NEW = "newly labelled"
    CORRECTED = "corrected; the earlier labels are kept, but no longer count"
    KNOWN = "have these labels already"
    DIFFERENT = "not taken: they have other labels already. To replace those, add --replace"
    PRELABELS = "not taken: they hold our pre-labels, unchanged. If people have checked them, add --accept-unchanged"
    EMPTY = "not taken: they have no boxes, and may be untouched. If people found them empty, add --accept-empty"
    UNTOUCHED = "not taken: they look untouched, and have labels already. To replace those, add --overrule"
    EMPTIED = "not taken: they have no boxes, where there were some. To replace those, add --overrule"
    OUTDATED = "not taken: these labels have been corrected since. To go back to them, add --overrule"
    SKIPPED = "not taken: they are skipped. To take them after all, add --overrule"

    @property
    def is_taken(self) -> bool:
        return self in (Verdict.NEW, Verdict.CORRECTED)


@dataclass(frozen=True)
class ImportRules:
    """A run's past, and what the user vouches for."""

    store: LabelStore
    prelabels: Sequence[BoxesByFrame]
    """Those of each run or package that the export may stem from."""
    accept_unchanged: bool
    accept_empty: bool
    replace: bool
    overrule: bool

    def paid(self, frame_id: str) -> Sequence[Box] | None:
        """The labels that a frame has, from an import or in the user's own folder."""
        if versions := self.store.imports.versions(frame_id):
            return versions[-1]
        return unpacked(self.store.boxes(frame_id)) if self.store.has_labels(frame_id) else None

    def converted(self, frame: ReturnedFrame, reading: Reading) -> ReturnedFrame:
        """In our conventions. The boxes that went out with the frame, and are unchanged, are in those already."""
        if not reading:
            return frame
        sent = [box for each in self.prelabels for box in each.get(frame.id, ())]
        rows = zip(frame.boxes, converted(packed(frame.boxes).geometry, reading).tolist(), strict=True)
        boxes = [
            box if any(same_boxes([box], [ours]) for ours in sent) else Box._make([*row, *box[7:]]) for box, row in rows
        ]
        return frame._replace(boxes=boxes)

    def with_kept_attributes(self, frame: ReturnedFrame) -> ReturnedFrame:
        """Not every format has tracks and attributes. In a frame that brings none, an unchanged box keeps its own."""
        old = [box for box in self.paid(frame.id) or () if box.attributes and "role=" not in box.attributes]
        if not old or any(box.attributes for box in frame.boxes):
            return frame
        pairs = (next((twin.attributes for twin in old if same_boxes([box], [twin])), "") for box in frame.boxes)
        return frame._replace(boxes=[box._replace(attributes=one) for box, one in zip(frame.boxes, pairs, strict=True)])

    def verdict(self, frame: ReturnedFrame, lists_untouched_frames: bool) -> Verdict:
        is_skipped = frame.id in self.store.imports.skipped
        if is_skipped and not self.overrule:
            return Verdict.SKIPPED
        paid = self.paid(frame.id)
        if paid is not None and _same_labels(frame.boxes, paid):
            return Verdict.NEW if is_skipped else Verdict.KNOWN
        is_ours = bool(frame.boxes) and any(same_boxes(frame.boxes, sent.get(frame.id, ())) for sent in self.prelabels)
        is_blank = not frame.boxes and lists_untouched_frames
        if (is_ours or is_blank) and paid is not None and not self.overrule:
            return Verdict.UNTOUCHED
        if is_ours and not self.accept_unchanged:
            return Verdict.PRELABELS
        if is_blank and not self.accept_empty:
            return Verdict.EMPTY
        if paid is None:
            return Verdict.NEW
        if self.overrule:
            return Verdict.CORRECTED
        if any(_same_labels(frame.boxes, older) for older in self.store.imports.versions(frame.id)[:-1]):
            return Verdict.OUTDATED
        if not frame.boxes:  # A failed copy leaves empty files.
            return Verdict.EMPTIED
        return Verdict.CORRECTED if self.replace else Verdict.DIFFERENT


def _same_labels(these: Sequence[Box], those: Sequence[Box]) -> bool:
    """Whether they are the same boxes, each with the same attributes."""

    def tagged(boxes: Sequence[Box]) -> list[Box]:
        return [box._replace(name=" ".join([box.name, *sorted(box.attributes.split())])) for box in boxes]

    return same_boxes(tagged(these), tagged(those))


def require_upright(frames: Iterable[ReturnedFrame]) -> None:
    if leaning := [frame for frame in frames if frame.lean > _MAX_LEAN]:
        first = leaning[0]
        raise UserError(
            f"{first.source}: a box of frame '{first.id}' leans by {first.lean:.0f}°, and pcdet learns only upright "
            f"boxes. {len(leaning)} frame(s) have one that leans by over {_MAX_LEAN}° "
            f"({sample_of([frame.id for frame in leaning])}). Set those upright in the tool, "
            "or add --overrule to drop their tilt."
        )


class FrameFinder:
    """It tells which of a data set's frames a file of an export is about."""

    def __init__(self, known: Collection[str], export: Path) -> None:
        self._by_key, self._export = _by_short_id(known) | {one.casefold(): one for one in known}, export

    def __call__(self, frame: ReturnedFrame) -> str | None:
        return next((self._by_key[key] for key in _possible_ids(frame, self._export) if key in self._by_key), None)


def with_known_ids(
    frames: Iterable[ReturnedFrame], known: Collection[str], only: Collection[str], export: Path
) -> list[ReturnedFrame]:
    """Each frame once, under the data set's spelling of its id. If `only` names any, just those."""
    find = FrameFinder(known, export)
    found: dict[str, ReturnedFrame] = {}
    unknown = []
    for frame in frames:
        name = find(frame)
        if only and name not in only:
            continue
        if name is None:
            unknown.append(frame)
        elif not same_boxes((first := found.setdefault(name, frame._replace(id=name))).boxes, frame.boxes):
            raise UserError(f"Frame '{name}' has other boxes in {first.source} than in {frame.source}. Keep one.")
        elif not any(box.attributes for box in first.boxes):
            found[name] = frame._replace(id=name)
    if unknown:
        raise UserError(
            f"{len(unknown)} frame(s) are none of this run's: {sample_of([repr(one.id) for one in unknown])} "
            f"(see {unknown[0].source}). Its frames have names like {sample_of(sorted(known))}. "
            "Give them their clouds' names, take them out, or name the frames to take with --only."
        )
    if absent := [name for name in only if name not in found]:
        raise UserError(f"--only names {len(absent)} frame(s) that the export does not hold: {sample_of(absent)}.")
    return list(found.values())


def _possible_ids(frame: ReturnedFrame, export: Path) -> list[str]:
    """Files may lie in subfolders as their clouds do, and a cloud's id has those in it.

    The longest path within the export comes first. The folders above it count only for a frame that has no other name.
    """
    folders = [
        (depth, name) for depth, name in enumerate(frame.source.parent.parts) if name.lower() not in _LABEL_FOLDERS
    ]
    above = sum(depth < len(export.parts) for depth, _ in folders[-_MAX_DEPTH:])
    parts = [*(name for _, name in folders[-_MAX_DEPTH:]), *frame.id.split("/")[-_MAX_DEPTH:]]
    starts = [*range(above, len(parts)), *reversed(range(above))]
    return [frame_id("/".join(parts[start:])).casefold() for start in starts]


def _by_short_id(known: Collection[str]) -> dict[str, str]:
    """Without a tool's folders, where that leaves no doubt: `scene/label/7.json` is about `scene/lidar/7.pcd`."""
    splits = {one: one.casefold().split("__") for one in known}
    short = {
        one: "__".join([*(name for name in folders if name not in _TOOL_FOLDERS), stem])
        for one, (*folders, stem) in splits.items()
    }
    counts = Counter(short.values())
    return {key: one for one, key in short.items() if counts[key] == 1}
