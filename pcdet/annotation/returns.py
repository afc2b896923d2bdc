"""Deciding what each frame of an export means to a run."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum
from pathlib import Path

from pcdet.annotation.tool import ReturnedFrame
from pcdet.datasets.custom_format.boxes import Box, class_key, same_boxes, unpacked
from pcdet.datasets.custom_format.folder import frame_id
from pcdet.datasets.custom_format.store import LabelStore
from pcdet.errors import UserError, sample_of, suggest

_MAX_DEPTH = 8
_LABEL_FOLDERS = ("label", "labels")
_TOOL_FOLDERS = {"label", "labels", "lidar", "points", "pointclouds", "point_clouds", "default", "velodyne"}
"""A tool keeps clouds and labels apart in these, so they say nothing about which frame a file belongs to."""


class Verdict(Enum):
    """Each value tells the user about the frames that got it."""

    NEW = "newly labelled"
    CORRECTED = "corrected; the earlier labels are kept, but no longer count"
    KNOWN = "imported before, with no change"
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
    prelabels: Mapping[str, Sequence[Box]]
    accept_unchanged: bool
    accept_empty: bool
    overrule: bool

    def verdict(self, frame: ReturnedFrame, lists_untouched_frames: bool) -> Verdict:
        versions = self.store.imports.versions(frame.id)
        is_skipped = frame.id in self.store.imports.skipped
        if is_skipped and not self.overrule:
            return Verdict.SKIPPED
        if versions and same_boxes(frame.boxes, versions[-1]) and not _adds_attributes(frame.boxes, versions[-1]):
            return Verdict.NEW if is_skipped else Verdict.KNOWN
        is_ours = bool(frame.boxes) and same_boxes(frame.boxes, self.prelabels.get(frame.id, ()))
        is_blank = not frame.boxes and lists_untouched_frames
        has_labels = bool(versions) or self.store.has_labels(frame.id)
        if (is_ours or is_blank) and has_labels and not self.overrule:
            return Verdict.UNTOUCHED
        if is_ours and not self.accept_unchanged:
            return Verdict.PRELABELS
        if is_blank and not self.accept_empty:
            return Verdict.EMPTY
        if any(same_boxes(frame.boxes, older) for older in versions[:-1]) and not self.overrule:
            return Verdict.OUTDATED
        paid = versions[-1] if versions else unpacked(self.store.boxes(frame.id)) if has_labels else frame.boxes
        if paid and not frame.boxes and not self.overrule:  # A failed copy leaves empty files.
            return Verdict.EMPTIED
        return Verdict.CORRECTED if versions else Verdict.NEW


def _adds_attributes(new: Sequence[Box], old: Sequence[Box]) -> bool:
    return bool({box.attributes for box in new} - {"", *(box.attributes for box in old)})


def with_known_ids(
    frames: Iterable[ReturnedFrame], known: Collection[str], only: Collection[str], export: Path
) -> list[ReturnedFrame]:
    """Each frame once, under the data set's spelling of its id. If `only` names any, just those."""
    by_key = _by_short_id(known) | {one.casefold(): one for one in known}
    found: dict[str, ReturnedFrame] = {}
    unknown = []
    for frame in frames:
        name = next((by_key[key] for key in _possible_ids(frame, export) if key in by_key), None)
        if only and name not in only:
            continue
        if name is None:
            unknown.append(frame)
        elif not same_boxes((first := found.setdefault(name, frame._replace(id=name))).boxes, frame.boxes):
            raise UserError(f"Frame '{name}' has other boxes in {first.source} than in {frame.source}. Keep one.")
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


def with_known_classes(
    frames: Sequence[ReturnedFrame], classes: Sequence[str], rename: Mapping[str, str], ignore: Iterable[str]
) -> list[ReturnedFrame]:
    """Under the config's spelling of each class. The names in `ignore` stay as they are."""
    known = {class_key(name): name for name in classes}
    for name in (*rename, *ignore):
        if class_key(name) in known:
            raise UserError(f"'{name}' is one of data.classes. --rename and --ignore are for other names.")
    for old, new in rename.items():
        if class_key(new) not in known:
            raise UserError(f"--rename {old}={new}: '{new}' is none of data.classes. {suggest(new, classes)}")
    names = {class_key(name): name for name in ignore}
    names |= {class_key(old): known[class_key(new)] for old, new in rename.items()} | known
    roles = {box.name for frame in frames for box in frame.boxes if "role=" in box.attributes}
    names = {class_key(name): name for name in roles} | names
    unknown = [(box.name, frame) for frame in frames for box in frame.boxes if class_key(box.name) not in names]
    if unknown:
        counts = [f"{name[:60]!r} ({count})" for name, count in Counter(name for name, _ in unknown).most_common(20)]
        name, frame = unknown[0]
        raise UserError(
            f"{len(unknown)} box(es) are of classes that this run does not have: {', '.join(counts)}. "
            f"The first is in frame '{frame.id}' of {frame.source}. {suggest(name, classes)} "
            "Count them as a class with --rename OLD=NEW, or keep them out of training with --ignore NAME."
        )
    return [
        frame._replace(boxes=[box._replace(name=names[class_key(box.name)]) for box in frame.boxes]) for frame in frames
    ]
