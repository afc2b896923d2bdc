"""Lists of frame ids: reading one, and taking a sample of one."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

import numpy as np

from pcdet.config.spelling import speller
from pcdet.errors import UserError
from pcdet.files import read_text

T = TypeVar("T")

_MAX_ID_LENGTH = 200


def read_ids(path: Path, known: Iterable[str] = ()) -> list[str]:
    """The ids in file order, spelt as in `known`. Blank lines and those that start with # are skipped."""
    spelt = speller(known)
    lines: dict[str, int] = {}
    for number, line in enumerate(read_text(path).split("\n"), 1):
        frame_id = spelt(line.strip())
        if not frame_id or frame_id.startswith("#"):
            continue
        if len(frame_id) > _MAX_ID_LENGTH or not frame_id.isprintable():
            raise UserError(f"{path}, line {number}: {frame_id[:40]!r} is no frame id. Write one id a line.")
        if "/" in frame_id or "\\" in frame_id:
            raise UserError(
                f"{path}, line {number}: '{frame_id}' is a path. Write the file's name alone, without its extension."
            )
        if frame_id in lines:
            raise UserError(f"{path}, line {number}: '{frame_id}' is on line {lines[frame_id]} too. Remove one.")
        lines[frame_id] = number
    return list(lines)


def spread(items: Sequence[T], count: int) -> list[T]:
    """At most `count`, evenly spaced."""
    return [items[int(position)] for position in np.linspace(0, len(items) - 1, min(count, len(items)))]


def read_some(ids: Sequence[str], count: int, read: Callable[[str], T]) -> dict[str, T]:
    """An even sample, without the damaged files. Those are named when they are needed."""
    sample = {}
    for frame_id in spread(ids, count):
        with suppress(UserError):
            sample[frame_id] = read(frame_id)
    return sample
