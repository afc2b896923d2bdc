"""Setting validation frames aside so that few have a neighbour among the training frames."""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from itertools import groupby

import numpy as np

DEFAULT_SHARE = 0.2
MAX_TO_LABEL = 200
"""Without a share, validation asks annotators for no more frames than this."""

_MAX_BLOCKS, _MIN_BLOCK = 5, 40
_DRIVE_TRIALS = 200
_SENSOR = re.compile(
    r".*(lidar|laser|sensor|velodyne|ouster|hesai|livox|pandar|robosense).*|(os|vl[ps]|hdl)[\W_]?\d.*"
    r"|((top|roof|front|rear|back|side|left|right|up|down|upper|lower)[\W_\d]*)+",
    re.IGNORECASE,
)
"""A folder, or the start of a file's name, that names a sensor."""
_STAMP = re.compile(r"(?<![\d.])[1-9]\d{8,18}(\.\d+)?$")


@dataclass(frozen=True)
class Validation:
    ids: tuple[str, ...]
    method: str


def set_aside(paths: Mapping[str, str], labelled: Collection[str], share: float | None) -> Validation:
    """Whole folders if some come near the share, or else blocks. Either holds its share of the labelled frames too.

    `paths` has each frame's path, in the order of recording. What several sensors saw at one instant stays together.
    """
    instants = _instants(paths)
    places = {ids[0]: f"{drive}/" for (drive, _), ids in instants.items()}
    with_labels = {ids[0] for ids in instants.values() if any(frame_id in labelled for frame_id in ids)}
    firsts = _set_aside(places, with_labels, share, MAX_TO_LABEL * len(instants) / len(paths))
    wanted = set(firsts.ids)
    chosen = {frame_id for ids in instants.values() if ids[0] in wanted for frame_id in ids}
    return Validation(tuple(frame_id for frame_id in paths if frame_id in chosen), firsts.method)


def _instants(paths: Mapping[str, str]) -> dict[tuple[str, int], list[str]]:
    """The frames of each drive and instant. A stream is the files of one folder and, if they name one, one sensor."""
    streams: defaultdict[str, dict[str, str]] = defaultdict(dict)
    for frame_id, path in paths.items():
        folder, _, name = path.rpartition(".")[0].rpartition("/")
        prefix = name.rstrip("0123456789.")
        prefix = prefix if _SENSOR.fullmatch(prefix) else ""
        streams[f"{folder}/{prefix}"][frame_id] = name.removeprefix(prefix)
    clocks = {stream: _times(names.values()) for stream, names in streams.items()}

    instants = defaultdict(list)
    for family in _drives(clocks):
        lead = max(family, key=lambda stream: len(streams[stream]))
        known = {name: row for row, name in enumerate(streams[lead].values())}
        for stream in sorted(family, key=lambda stream: stream != lead):
            names, pace = streams[stream], len(streams[lead]) / len(streams[stream])
            if (clock := clocks[lead]) is not None and (times := clocks[stream]) is not None and stream != lead:
                rows = np.searchsorted((clock[1:] + clock[:-1]) / 2, times).tolist()
            else:
                rows = [known.get(name, int(row * pace)) for row, name in enumerate(names.values())]
            for frame_id, row in zip(names, rows, strict=True):
                instants[lead, row].append(frame_id)
    order = {stream: position for position, stream in enumerate(streams)}
    return dict(sorted(instants.items(), key=lambda item: (order[item[0][0]], item[0][1])))


def _drives(clocks: Mapping[str, np.ndarray | None]) -> list[list[str]]:
    """Streams are of one drive if their time stamps overlap or, with none, if their paths differ only in a sensor."""
    by_name, by_time, end = defaultdict(list), list[list[str]](), -np.inf
    for stream in (stream for stream, clock in clocks.items() if clock is None):
        by_name[tuple("" if _SENSOR.fullmatch(part) else part for part in stream.split("/"))].append(stream)
    for first, last, stream in sorted((one.min(), one.max(), name) for name, one in clocks.items() if one is not None):
        if first > end:
            by_time.append([])
        by_time[-1].append(stream)
        end = max(end, last)
    return [*by_name.values(), *by_time]


def _times(names: Collection[str]) -> np.ndarray | None:
    """The time stamps that end the names, if all have one."""
    stamps = [match[0] for name in names if (match := _STAMP.search(name))]
    return np.array(stamps, float) if len(stamps) == len(names) else None


def _set_aside(paths: Mapping[str, str], labelled: Collection[str], share: float | None, most: float) -> Validation:
    ids = list(paths)
    wanted = len(ids) * (DEFAULT_SHARE if share is None else share)
    if share is None:
        wanted = min(wanted, max(most, DEFAULT_SHARE * len(labelled)))
    count = min(max(round(wanted), 1), len(ids) - 1) if wanted else 0
    if not count:
        return Validation((), "none are set aside, so nothing is scored")
    has_labels = np.array([frame_id in labelled for frame_id in ids])
    drives = [len(list(run)) for _, run in groupby(path.rpartition("/")[0] for path in paths.values())]
    if (chosen := _whole_drives(np.array(drives), has_labels, count)) is not None:
        method = "whole folders, each taken to be a drive"
    else:
        chosen, method = _blocks(has_labels, count), "contiguous, in the order of the files' names"
    return Validation(tuple(ids[position] for position in np.flatnonzero(chosen)), method)


def _whole_drives(sizes: np.ndarray, has_labels: np.ndarray, count: int) -> np.ndarray | None:
    # A folder for each frame says nothing about drives.
    if np.median(sizes) < 2:
        return None
    labelled = np.add.reduceat(has_labels.astype(np.int64), np.cumsum(sizes) - sizes)
    share, total = count / len(has_labels), labelled.sum()
    rng, best, least = np.random.default_rng(0), None, np.inf
    for _ in range(_DRIVE_TRIALS):
        order = rng.permutation(len(sizes))
        taken = order[: np.abs(np.cumsum(sizes[order]) - count).argmin() + 1]
        frames, with_labels = sizes[taken].sum(), labelled[taken].sum()
        fair = frames < len(has_labels) and share * total / 2 <= with_labels <= 2 * share * total
        miss = abs(frames / count - 1) + (abs(with_labels / (share * total) - 1) if total else 0)
        if count / 2 <= frames <= count * 2 and fair and miss < least:
            best, least = taken, miss
    return None if best is None else np.repeat(np.isin(np.arange(len(sizes)), best), sizes)


def _blocks(has_labels: np.ndarray, count: int) -> np.ndarray:
    """One block in each of a few equal stretches, as late in it as its share of the labels allows."""
    chosen = np.zeros(len(has_labels), bool)
    blocks = min(max(count // _MIN_BLOCK, 1), _MAX_BLOCKS)
    stretches = np.array_split(np.arange(len(has_labels)), blocks)
    for stretch, size in zip(stretches, map(len, np.array_split(np.arange(count), blocks)), strict=True):
        totals = np.concatenate([[0], np.cumsum(has_labels[stretch])])
        misses = np.abs(totals[size:] - totals[:-size] - totals[-1] * size / len(stretch))
        start = len(misses) - 1 - misses[::-1].argmin()
        chosen[stretch[start : start + size]] = True
    return chosen
