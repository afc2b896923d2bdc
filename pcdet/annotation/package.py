"""Writing a package for a tool, with a record of what went into it."""

import logging
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import count
from pathlib import Path

from pcdet.annotation.cameras import Picture
from pcdet.annotation.tool import BoxesByFrame, Tool
from pcdet.datasets.base import Scans
from pcdet.datasets.clouds import write_pcd
from pcdet.datasets.custom_format.boxes import REGION, Box
from pcdet.files import creating, write_text
from pcdet.progress import track
from pcdet.records import Record

logger = logging.getLogger(__name__)

_RECORD = ".package.json"
_TRACK_BLOCK = 10_000


class PackageRecord(Record):
    """It travels with a package, so that any run can read what comes back, whatever its settings are by then."""

    tool: str
    classes: dict[str, str]
    """Each of the tool's names has the class that it stands for."""
    prelabels: dict[str, tuple[Box, ...]]
    """Every frame is listed, under its id and with the run's own classes."""
    last_track: int
    """The pre-labels have no track id above this."""


def write_package(
    folder: Path,
    tool: Tool,
    scans: Scans,
    frames: BoxesByFrame,
    names: Mapping[str, str],
    pictures_of: Callable[[str], Sequence[Picture]] = lambda _: (),
    used_tracks: Iterable[str] = (),
) -> None:
    """The clouds of `frames`, with their boxes as pre-labels, in a new folder that appears whole or not at all.

    `names` has each class's name in the tool. No pre-label gets one of the `used_tracks` as its id.
    """
    # A tool numbers new boxes from 1, or on from the highest id, so a whole block stays free for them.
    highest = max((int(one) for one in used_tracks if re.fullmatch(r"[0-9]{1,14}", one)), default=0)
    tracks = count((highest // _TRACK_BLOCK + 2) * _TRACK_BLOCK + 1)
    sent = {
        frame_id: [
            box._replace(
                name=names[box.name], attributes=f"track={next(tracks)}" if tool.needs_tracks else box.attributes
            )
            for box in boxes
        ]
        for frame_id, boxes in frames.items()
    }
    with creating(folder) as scratch:
        (scratch / tool.clouds).mkdir(parents=True)
        for frame_id in track(frames, "Packing clouds", unit="frame"):
            write_pcd(scratch / tool.clouds / f"{tool.file_stem(frame_id)}.pcd", scans.points(frame_id))
        tool.write(scratch, sent, list(names.values()))
        pictures = 0
        if tool.how_to_see_pictures:
            pictures = tool.add_pictures(scratch, {frame_id: pictures_of(frame_id) for frame_id in frames})
        write_text(scratch / "README.md", _readme(tool, frames, names, has_pictures=pictures > 0))
        PackageRecord(
            tool=tool.name,
            classes={other: name for name, other in names.items()},
            prelabels={frame_id: tuple(boxes) for frame_id, boxes in frames.items()},
            last_track=next(tracks) - 1 if tool.needs_tracks else 0,
        ).write(scratch / _RECORD)
    if pictures:
        logger.info("The package has %d camera picture(s). %s", pictures, tool.how_to_see_pictures)
    if renamed := [f"{name} is {other}" for name, other in names.items() if other != name]:
        logger.info("In %s, %s. The package's README.md tells the annotators.", tool.title, ", ".join(renamed))


def _readme(tool: Tool, frames: BoxesByFrame, names: Mapping[str, str], has_pictures: bool) -> str:
    steps = f"{tool.how_to}\n\n" + f"{tool.how_to_see_pictures}\n\n" * has_pictures
    listed = "".join(f"    {other}" + f", for {name}" * (other != name) + "\n" for name, other in names.items())
    task = "Boxes that are there already are a detector's guesses: correct them, delete wrong ones and add the rest.\n"
    if any(box.is_region for boxes in frames.values() for box in boxes):
        task = (
            f"A box of the class {names[REGION]} marks a region: leave it as it is. Label every object whose "
            "centre lies in a region, seen from above, and nothing else in that frame.\n"
            "Any other box is a detector's guess: correct it, or delete it if there is no such object.\n"
        )
    return (
        f"# {len(frames)} frames to label\n\n{steps}{task}"
        f"A box's own x axis, its length, points the way that the object faces. The classes are:\n\n{listed}"
    )


def is_package(folder: Path) -> bool:
    """Whether `write_package` wrote this folder, which people may have worked in since."""
    readme = folder / "README.md"
    return readme.is_file() and bool(re.match(rb"# \d+ frames to label", readme.read_bytes()))


def package_records(*places: Path) -> list[PackageRecord]:
    """Those of the packages in these places, each of which may be a run, a package or a folder in one."""
    paths = [path for place in places for path in (place.parent / _RECORD, place / _RECORD)]
    in_runs = [path for place in places for path in place.glob(f"round_*/for_*/{_RECORD}")]
    # Where a frame was sent more than once, the package at hand comes last and decides.
    return [PackageRecord.read(path) for path in [*sorted(in_runs), *paths] if path.is_file()]
