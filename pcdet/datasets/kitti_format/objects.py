"""Label and result files: an object a line, in the rectified camera frame."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from pcdet.errors import UserError
from pcdet.files import read_text
from pcdet.structures.boxes import MIN_SIZE

logger = logging.getLogger(__name__)

CLASSES = ("Car", "Pedestrian", "Cyclist", "Van", "Truck", "Person_sitting", "Tram", "Misc")
DONT_CARE = "DontCare"
UNKNOWN_ALPHA = -10
MAX_LABELS, MAX_RESULTS = 1_000, 10_000
"""A frame may have so many of each."""
MAX_VALUE = 1e6
"""No coordinate, size or reflectance of a real frame comes near this."""

_SPELLINGS = {name.lower(): name for name in (*CLASSES, DONT_CARE)}
_MAX_NAME_LENGTH = 64
_ENOUGH_TO_TELL, _LEAST_COUNTED = 10, 0.1
"""Of so many boxes, real ones never have less than this share within the moderate difficulty."""
_FIELDS = "type, truncation, occlusion, alpha, left, top, right, bottom, height, width, length, x, y, z, rotation"


def kitti_name(name: str) -> str:
    """One spelling for a class name in any letter case: KITTI's own, where it has one."""
    return _SPELLINGS.get(name.lower()) or name.capitalize()


def least_overlap(name: str) -> float:
    """A match needs more IoU than this."""
    return 0.7 if name in ("Car", "Van", "Truck") else 0.5


@dataclass(frozen=True, eq=False)
class Objects:
    """The lines of one or more files."""

    names: np.ndarray
    """(n,) str, as `kitti_name` spells them."""
    values: np.ndarray
    """(n, 15) float64: the other fields in file order. The last is the score, NaN where there is none."""
    frames: np.ndarray
    """(n,) int64, ascending: which file each came from."""

    def __len__(self) -> int:
        return len(self.names)

    def __getitem__(self, which: np.ndarray) -> Self:
        return type(self)(self.names[which], self.values[which], self.frames[which])

    @property
    def truncation(self) -> np.ndarray:
        return self.values[:, 0]

    @property
    def occlusion(self) -> np.ndarray:
        return self.values[:, 1]

    @property
    def alpha(self) -> np.ndarray:
        return self.values[:, 2]

    @property
    def rectangles(self) -> np.ndarray:
        """Left, top, right and bottom, in pixels."""
        return self.values[:, 3:7]

    @property
    def pixel_heights(self) -> np.ndarray:
        return np.abs(self.values[:, 6] - self.values[:, 4])

    @property
    def boxes(self) -> np.ndarray:
        """Height, width, length, the bottom centre and the rotation about the camera's y."""
        return self.values[:, 7:14]

    @property
    def scores(self) -> np.ndarray:
        return self.values[:, 14]


@dataclass(frozen=True)
class Difficulty:
    name: str
    min_height: float
    max_occlusion: int
    max_truncation: float

    def admits(self, labels: Objects) -> np.ndarray:
        return (
            (labels.pixel_heights > self.min_height)
            & (labels.occlusion <= self.max_occlusion)
            & (labels.truncation <= self.max_truncation)
        )


EASY = Difficulty("easy", 40, 0, 0.15)
MODERATE = Difficulty("moderate", 25, 1, 0.3)
HARD = Difficulty("hard", 25, 2, 0.5)


def read_labels(paths: Sequence[Path]) -> Objects:
    """A box of no size holds nothing, so it is named in the log and left out. Any other bad value is refused."""
    labels, lines = _parse([(path, read_text(path)) for path in paths], MAX_LABELS)
    boxed, least = labels.names != DONT_CARE, labels.boxes[:, :3].min(axis=1)
    is_negative = (least < 0) & (labels.boxes[:, :3] != -1).any(axis=1)  # The format writes -1 where there is no box.
    if (bad := ~(np.abs(labels.values[:, :14]) < MAX_VALUE).all(axis=1) | (boxed & is_negative)).any():
        row = bad.argmax()
        raise UserError(
            f"{paths[labels.frames[row]]}, line {lines[row]}: this {labels.names[row]} has a negative size, or a value "
            f"that is NaN, infinite or huge. Mend the line, or give it the type {DONT_CARE} and finite values."
        )
    sizeless = boxed & (least <= MIN_SIZE)
    for row in np.flatnonzero(sizeless):
        logger.warning(
            "%s, line %d: left out a %s that has no size.", paths[labels.frames[row]], lines[row], labels.names[row]
        )
    return labels[~sizeless]


def why_uncounted(objects: Objects, classes: Sequence[str], what: str) -> str | None:
    """The cause, if the moderate difficulty, which gives the mAP, would rule out nearly every box."""
    objects = objects[np.isin(objects.names, classes)]
    counted = MODERATE.admits(objects)
    if len(objects) < _ENOUGH_TO_TELL and (not len(objects) or objects.pixel_heights.any()):
        return None
    if counted.mean() >= _LEAST_COUNTED:
        return None
    return (
        f"KITTI's AP would count only {counted.sum()} of the {len(counted)} {what}. The others are under "
        f"{MODERATE.min_height:g} pixels tall in the image, or are marked as hidden or cut off."
    )


def parse_results(files: Sequence[tuple[Path, str]]) -> Objects:
    """Detections from each file's text. Either all have a score, or none has."""
    results, lines = _parse(files, MAX_RESULTS)
    boxed = results.names != DONT_CARE
    unscored = np.isnan(results.scores)
    faults = {
        "a value is NaN or infinite": ~np.isfinite(results.values[:, :14]).all(axis=1) | np.isinf(results.scores),
        "the score is missing or NaN, though other lines have one": unscored & (boxed & ~unscored).any(),
    }
    for fault, found in faults.items():
        if (found & boxed).any():
            row = (found & boxed).argmax()
            raise UserError(f"{files[results.frames[row]][0]}, line {lines[row]}: {fault}. Mend or remove the line.")
    return results[boxed]


def _parse(files: Sequence[tuple[Path, str]], limit: int) -> tuple[Objects, list[int]]:
    """The objects, and the line that each is on."""
    frames, numbers, names = [], [], []
    lines: list[str] = []
    for frame, (path, text) in enumerate(files):
        before = len(lines)
        for number, line in enumerate(text.split("\n"), 1):
            fields = line.split(maxsplit=16)
            if not fields or fields[0][0] == "#":
                continue
            if len(fields) not in (15, 16):
                raise _malformed(path, number, f"too {'few' if len(fields) < 15 else 'many'} fields")
            if len(lines) - before == limit:
                raise UserError(f"{path} has more than {limit:,} boxes, the limit for a frame. Remove some.")
            frames.append(frame)
            numbers.append(number)
            names.append(fields[0])
            lines.append(line)
    try:
        values = _values(lines)
    except ValueError:
        row = next(row for row, line in enumerate(lines) if not _is_numeric(line))
        raise _malformed(files[frames[row]][0], numbers[row], "a value is not a number such as 1.57") from None
    spelling = {name: kitti_name(name.strip("\"'")[:_MAX_NAME_LENGTH]) for name in set(names)}
    return Objects(np.array([spelling[name] for name in names], str), values, np.array(frames, np.int64)), numbers


def _values(lines: Sequence[str]) -> np.ndarray:
    if not lines:
        return np.empty((0, 15))
    # The added field is read only where a line has no score.
    return np.loadtxt((f"{line} nan" for line in lines), usecols=range(1, 16), comments=None, ndmin=2)


def _is_numeric(line: str) -> bool:
    try:
        _values([line])
    except ValueError:
        return False
    return True


def _malformed(path: Path, line: int, fault: str) -> UserError:
    return UserError(
        f"{path}, line {line}: {fault}. A KITTI line has {_FIELDS} and, in a result, the score, with spaces between."
    )


def format_label(name: str, truncation: float, occlusion: int, view: Sequence[float]) -> str:
    """`view` holds the fields from alpha to the rotation."""
    return f"{name} {truncation:.2f} {occlusion}" + (" %.2f" * 12 + "\n") % tuple(view)


def format_result(name: str, view: Sequence[float], score: float) -> str:
    # Scores keep more digits, since ties among them move AP.
    return f"{name} -1 -1" + (" %.4f" * 12 + " %.6f\n") % (*view, score)
