"""Boxes as plain text: `x y z length width height heading class` on each line, and then a prediction's score.

Pairs such as `track=7` may follow the class.
"""

import logging
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import filterfalse, islice, zip_longest
from pathlib import Path, PurePath
from typing import NamedTuple, Self

import numpy as np

from pcdet.config.spelling import folded
from pcdet.errors import UserError
from pcdet.files import read_text
from pcdet.structures.boxes import EVERYWHERE, MIN_SIZE, OTHER_CLASS, Boxes, Coverage, Detections, Labels

logger = logging.getLogger(__name__)

MAX_BOXES, MAX_CLASSES = 10_000, 200
REGION, AS_REGION = "LabelInside", "role=region"
"""In a package, a box of this class and with this pair marks a region that is asked for."""
NUMBERED = "If the number is a track's id, write it as in `Car track=4`."
_MAX_CHARACTERS = 1000 * MAX_BOXES
_MAX_VALUE = 1e8
_TOLERANCE = 0.0075
"""This lies between a rounding error and the least edit that survives rounding."""
_PAIR = re.compile(r"([A-Za-z_]\w*)=(\S+)")
_FAILED_CELL = re.compile(r"#(?![-+.\d])[^\s,;]{1,30}([\s,;]+(#\S{1,30}|[-+.\d][-+.\de]{0,30})){6}[\s,;]+\"?[^-+.\d\s]")
"""A box whose first cell holds a spreadsheet's error, in any language, is no comment."""
_FORMAT = "Write one box a line: x y z length width height heading class."
_FRACTION = re.compile(r"[-+]?(\d+[.,]\d*|\.\d+|\d+(?=e))(e[-+]?\d+)?")


@dataclass(frozen=True, eq=False)
class NamedBoxes:
    """Boxes as a file has them, before their names are looked up in `data.classes`."""

    geometry: np.ndarray
    """(n, 7) float32."""
    names: tuple[str, ...]
    scores: np.ndarray | None = None
    attributes: tuple[str, ...] = ()
    """Each box has its `key=value` pairs as one text, unless no box has any."""

    def __len__(self) -> int:
        return len(self.names)

    @property
    def objects(self) -> np.ndarray:
        """The geometry, without the boxes that have a role."""
        roles = [row for row, pairs in enumerate(self.attributes) if "role=" in pairs]
        return np.delete(self.geometry, roles, axis=0)

    @classmethod
    def of(cls, boxes: Boxes, classes: Sequence[str]) -> Self:
        """Boxes of other classes have no name, and are left out."""
        boxes = boxes[boxes.classes != OTHER_CLASS]
        names = tuple(classes[position] for position in boxes.classes)
        return cls(boxes.geometry, names, boxes.scores if isinstance(boxes, Detections) else None)

    def labels(self, classes: Sequence[str]) -> Labels:
        positions = {class_key(name): position for position, name in enumerate(classes)}
        found = np.array([positions.get(class_key(name), OTHER_CLASS) for name in self.names], np.int64)
        labels = Labels(self.geometry, found, pastable=np.ones(len(self), bool))
        return _with_attributes(labels, self.attributes) if any(self.attributes) else labels

    def detections(self, classes: Sequence[str]) -> Detections:
        """Boxes without scores count as equally sure."""
        scores = np.ones(len(self), np.float32) if self.scores is None else self.scores
        found = replace(self, attributes=()).labels(classes).classes
        boxes = Detections(self.geometry, found, scores, np.arange(len(self)))
        return boxes[np.argsort(-scores, kind="stable")]


class Box(NamedTuple):
    """One box as annotation tools exchange it."""

    x: float
    y: float
    z: float
    length: float
    width: float
    height: float
    heading: float
    name: str
    attributes: str = ""

    @property
    def is_region(self) -> bool:
        return AS_REGION in self.attributes.split()


def unpacked(boxes: NamedBoxes) -> tuple[Box, ...]:
    rows = zip_longest(boxes.geometry.tolist(), boxes.names, boxes.attributes, fillvalue="")
    return tuple(Box._make([*row, name, attributes]) for row, name, attributes in rows)


def packed(boxes: Sequence[Box]) -> NamedBoxes:
    geometry = np.array([box[:7] for box in boxes], np.float32).reshape(-1, 7)
    return NamedBoxes(geometry, tuple(box.name for box in boxes), attributes=tuple(box.attributes for box in boxes))


def same_boxes(these: Sequence[Box], those: Sequence[Box]) -> bool:
    """Whether they differ by no more than their order, whole turns, a tool's rounding and their attributes."""
    if len(these) != len(those):
        return False
    geometry, names = packed(those).geometry, np.array([class_key(box.name) for box in those])
    unmatched = np.ones(len(those), bool)
    for box in these:
        gaps = geometry - box[:7]
        gaps[:, 6] = (gaps[:, 6] + math.pi) % math.tau - math.pi
        twins = np.flatnonzero(unmatched & (names == class_key(box.name)) & (np.abs(gaps).max(axis=1) <= _TOLERANCE))
        if not len(twins):
            return False
        unmatched[twins[0]] = False
    return True


def _with_attributes(labels: Labels, attributes: Sequence[str]) -> Labels:
    pairs = [dict(pair.split("=", 1) for pair in text.split()) for text in attributes]
    tracks, origins, roles = (np.array([one.get(key, "") for one in pairs]) for key in ("track", "origin", "role"))
    velocities = np.array([[one.get("vx", "nan"), one.get("vy", "nan")] for one in pairs], np.float32)
    labels = replace(labels, velocities=velocities, tracks=tracks, origins=origins)
    is_region, is_ignored = roles == "region", roles == "ignored"
    if not (is_region | is_ignored).any():
        return labels
    coverage = Coverage(labels.geometry[is_region] if is_region.any() else EVERYWHERE, labels.geometry[is_ignored])
    return replace(labels, classes=np.where(is_ignored, OTHER_CLASS, labels.classes), coverage=coverage)[~is_region]


def class_key(name: str) -> str:
    """What two spellings of one class share."""
    return " ".join(folded(name).split())


def is_box(geometry: np.ndarray) -> np.ndarray:
    """Which rows have a place and a size."""
    return (np.abs(geometry) < _MAX_VALUE).all(axis=-1) & (geometry[..., 3:6] > MIN_SIZE).all(axis=-1)


def read_boxes(path: Path, *, scored: bool = False, strict: bool = False) -> NamedBoxes:
    """Labels, or predictions if `scored`. Unless `strict`, a label of size 0 or a broken prediction is left out."""
    return parse_boxes(read_text(path), path, scored=scored, strict=strict)


def parse_boxes(text: str, path: PurePath, *, scored: bool = False, strict: bool = False) -> NamedBoxes:
    rows, names, scores, attributes = [], [], [], []
    for place, words in _box_lines(text, path):
        pairs = [_checked_pair(word, place) for word in words[8:] if _PAIR.fullmatch(word)]
        words = [*words[:8], *filterfalse(_PAIR.fullmatch, words[8:])]
        row, name, score = _parse(words, place, scored)
        if not is_box(np.array(row)) or not abs(score or 0) < _MAX_VALUE:
            problem = f"{place}: a value is NaN, infinite or huge, or a size is not positive"
            is_stray_click = (np.abs(row) < _MAX_VALUE).all() and min(row[3:6]) >= 0
            if strict or not (scored or is_stray_click):  # Its object would be learnt as background.
                raise UserError(f"{problem}. Mend the box, or delete the line.")
            logger.warning("%s, so the box is left out. Mend it, or delete the line.", problem)
            continue
        rows.append(row)
        names.append(name)
        scores.append(score)
        attributes.append(" ".join(pairs))
    if None in scores and len(set(scores)) > 1:
        raise UserError(f"{path}: some boxes end in a score and others do not. Give each one its score.")
    geometry = np.array(rows, np.float32).reshape(-1, 7)
    has_scores = scored and None not in scores
    return NamedBoxes(geometry, tuple(names), np.array(scores, np.float32) if has_scores else None, tuple(attributes))


def format_boxes(boxes: NamedBoxes) -> str:
    """Each value gets just the digits that give its float32 back."""
    lines = [[*map(str, box), name] for box, name in zip(boxes.geometry.astype(np.float32), boxes.names, strict=True)]
    if boxes.scores is not None:
        lines = [[*line, str(score)] for line, score in zip(lines, boxes.scores.astype(np.float32), strict=True)]
    return "".join(
        " ".join([*line, *pairs.split()]) + "\n" for line, pairs in zip_longest(lines, boxes.attributes, fillvalue="")
    )


def write_boxes(path: Path, boxes: NamedBoxes) -> None:
    path.write_text(format_boxes(boxes), encoding="utf-8", newline="")


def words_of(line: str) -> list[str]:
    """A comment has none. A spreadsheet may part values with commas or semicolons, and leave some at the end."""
    line = line.strip().rstrip(",; \t")
    if line.startswith("#") and not _FAILED_CELL.match(line):
        return []
    for separator in ";,":
        cells = [cell.strip(' \t"') for cell in line.split(separator)]
        may_be_decimal = separator == "," and len(cells) > 9 and "." not in line
        if len(cells) > 7 and not may_be_decimal and all(len(cell.split()) <= 1 for cell in cells[:7]):
            return [*cells[:7], *" ".join(cells[7:]).split()]
    return line.split()


def stem_of(name: str) -> str:
    """A class's key without the whole numbers beside it, which may be a column of track ids."""
    return re.sub(r"^(-?\d+[ ,;])+|([ ,;](id)?[:#-]?\d+)+$", "", class_key(name)[:200])


def _box_lines(text: str, path: PurePath) -> list[tuple[str, list[str]]]:
    """Each one's place and words."""
    if len(text) > _MAX_CHARACTERS:
        raise UserError(f"{path} is longer than the limit of {_MAX_CHARACTERS:,} characters. Is it the right file?")
    lines = enumerate(map(words_of, text.split("\n")), 1)
    boxes = ((f"{path}, line {number}", words) for number, words in lines if words)
    if len(first := list(islice(boxes, MAX_BOXES + 1))) > MAX_BOXES:
        raise UserError(f"{path} has more than {MAX_BOXES:,} boxes, the limit for a frame. Remove some.")
    return first


def _parse(words: list[str], place: str, scored: bool) -> tuple[list[float], str, float | None]:
    numbers = [_number(word) for word in words[:7]]
    if len(words) == 15 and numbers[0] is None and _number(words[-1]) is not None:
        raise UserError(f"{place} is a KITTI label, in a camera's frame. Use data.name kitti, or convert it. {_FORMAT}")
    if None in numbers:
        word = words[numbers.index(None)][:40]
        hint = " A fraction needs a point, not a comma." if _FRACTION.fullmatch(word) else ""
        raise UserError(f"{place}: {word!r} is no number.{hint} {_FORMAT}")
    if len(words) < 8:
        raise UserError(f"{place} has {len(words)} values, not 7 numbers and a class. {_FORMAT}")
    name = words[7:]
    score = _number(name[-1]) if scored and len(name) > 1 else None
    if score is not None:
        name.pop()
    # A name may hold spaces and whole numbers, so only a fraction shows that there is a column too many.
    if extra := next((word for word in (name[0], name[-1]) if _FRACTION.fullmatch(word)), None):
        raise UserError(f"{place}: {extra[:40]} is no class's name. Is it a score or a velocity? {_FORMAT}")
    return [value for value in numbers if value is not None], " ".join(name).strip('" '), score


def _checked_pair(pair: str, place: str) -> str:
    key, _, value = pair.partition("=")
    key = key.lower()
    if key == "role" and (value := value.lower()) not in ("region", "ignored"):
        raise UserError(f"{place}: the role {value[:40]!r} is unknown. Write role=region or role=ignored, or no role.")
    if key in ("vx", "vy") and _number(value) is None:
        raise UserError(f"{place}: {key} is {value[:40]!r}, which is no number. Give metres a second.")
    return f"{key}={value}"


def _number(word: str) -> float | None:
    try:
        return float(word)
    except ValueError:
        return None
