"""Boxes as plain text: `x y z length width height heading class` on each line, and then a prediction's score.

Pairs such as `track=7` may follow the class.
"""

import logging
import re
from itertools import filterfalse, islice, zip_longest
from pathlib import Path, PurePath

import numpy as np

from pcdet.datasets.custom_format.boxes import MAX_BOXES, MAX_VALUE, NamedBoxes, class_key, is_box
from pcdet.errors import UserError
from pcdet.files import read_text

logger = logging.getLogger(__name__)

NUMBERED = "If the number is a track's id, write it as in `Car track=4`."
_MAX_CHARACTERS = 1000 * MAX_BOXES
_PAIR = re.compile(r"([A-Za-z_]\w*)=(\S+)")
_FAILED_CELL = re.compile(r"#(?![-+.\d])[^\s,;]{1,30}([\s,;]+(#\S{1,30}|[-+.\d][-+.\de]{0,30})){6}[\s,;]+\"?[^-+.\d\s]")
"""A box whose first cell holds a spreadsheet's error, in any language, is no comment."""
_FORMAT = "Write one box a line: x y z length width height heading class."
_FRACTION = re.compile(r"[-+]?(\d+[.,]\d*|\.\d+|\d+(?=e))(e[-+]?\d+)?")


def read_boxes(path: Path, *, scored: bool = False, strict: bool = False) -> NamedBoxes:
    """Labels, or predictions if `scored`. Unless `strict`, a label of size 0 or a broken prediction is left out."""
    return parse_boxes(read_text(path), path, scored=scored, strict=strict)


def parse_boxes(text: str, path: PurePath, *, scored: bool = False, strict: bool = False) -> NamedBoxes:
    rows, names, scores, attributes = [], [], [], []
    for place, words in _box_lines(text, path):
        pairs = [_checked_pair(word, place) for word in words[8:] if _PAIR.fullmatch(word)]
        words = [*words[:8], *filterfalse(_PAIR.fullmatch, words[8:])]
        row, name, score = _parse(words, place, scored)
        if not is_box(np.array(row)) or not abs(score or 0) < MAX_VALUE:
            problem = f"{place}: a value is NaN, infinite or huge, or a size is not positive"
            is_stray_click = (np.abs(row) < MAX_VALUE).all() and min(row[3:6]) >= 0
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
