"""Writing a package for a tool, and reading an export from any of them."""

import logging
import re
import zipfile
from collections.abc import Sequence
from pathlib import Path

from pydantic import TypeAdapter

from pcdet.annotation.export import ExportFile, open_export
from pcdet.annotation.tool import BoxesByFrame, ReturnedFrame, Tool
from pcdet.datasets.base import Scans
from pcdet.datasets.clouds import write_pcd
from pcdet.datasets.custom_format.boxes import MAX_BOXES
from pcdet.errors import UserError
from pcdet.files import creating, write_text
from pcdet.progress import track
from pcdet.registry import TOOLS

logger = logging.getLogger(__name__)

_ORIGINALS = "original_pointclouds"
_CVAT_OTHERS = {"frame_list.txt": "KITTI Raw", "key_id_map.json": "Sly Point Cloud"}


def write_package(folder: Path, tool: Tool, scans: Scans, frames: BoxesByFrame, classes: Sequence[str]) -> None:
    """The clouds of `frames`, with their boxes as pre-labels, in a new folder that appears whole or not at all."""
    with creating(folder) as scratch:
        (scratch / tool.clouds).mkdir(parents=True)
        for frame_id in track(frames, "Packing clouds", unit="frame"):
            write_pcd(scratch / tool.clouds / f"{frame_id}.pcd", scans.points(frame_id))
        tool.write(scratch, frames, classes)
        listed = "".join(f"    {name}\n" for name in classes)
        write_text(
            scratch / "README.md",
            f"# {len(frames)} frames to label\n\n{tool.how_to}\n\n"
            "Boxes that are there already are a detector's guesses: correct them, delete wrong ones and add the rest.\n"
            f"A box's own x axis, its length, points the way that the object faces. The classes are:\n\n{listed}",
        )


def is_package(folder: Path) -> bool:
    """Whether `write_package` wrote this folder, which people may have worked in since."""
    readme = folder / "README.md"
    return readme.is_file() and bool(re.match(rb"# \d+ frames to label", readme.read_bytes()))


def read_export(path: Path) -> tuple[Tool, list[ReturnedFrame]]:
    """The tool that wrote a folder, zip or file, as its contents show, and all of its frames."""
    with open_export(path) as files:
        tool, own = _recognise(path, files)
        if tool.name == "labelcloud" and (folder := _realigned_clouds(path, own)):
            raise UserError(
                f"{folder} shows that labelCloud has realigned clouds, so their boxes are in other coordinates than "
                "the scans. Put the originals back in pointclouds/, remove that folder, and label those frames again."
            )
        frames = list(tool.read(own))
    if crowded := next((frame for frame in frames if len(frame.boxes) > MAX_BOXES), None):
        raise UserError(f"{crowded.source}: frame '{crowded.id}' has more than {MAX_BOXES:,} boxes, the limit.")
    if unread := sorted(file.path for file in set(files) - set(own)):
        logger.warning(
            "%d file(s) are not %s labels, and were not read, such as %s.", len(unread), tool.title, unread[0]
        )
    return tool, frames


def _realigned_clouds(path: Path, files: Sequence[ExportFile]) -> str | None:
    """The tool keeps a cloud's original in a folder of this name, once it has saved the cloud turned and shifted."""
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            return next(
                (f"{path}/{name}" for name in archive.namelist() if f"{_ORIGINALS}/" in name and name[-1] != "/"), None
            )
    projects = {Path(file.path).parent.parent for file in files}
    folders = (project / place / _ORIGINALS for project in projects for place in (".", "pointclouds"))
    return next((str(folder) for folder in folders if any(folder.glob("*"))), None)


def _recognise(path: Path, files: list[ExportFile]) -> tuple[Tool, list[ExportFile]]:
    if other := next((_CVAT_OTHERS[file.path.name] for file in files if file.path.name in _CVAT_OTHERS), None):
        raise UserError(f"{path} is in the format {other}, whose axes differ by writer. Export it as Datumaro 3D.")
    tools = [TOOLS[name]() for name in TOOLS.names()]
    for tool in tools:
        if own := tool.recognise(files):
            return tool, own
    for file in files:
        if file.kind == ".json":
            file.parse(TypeAdapter(object))  # It may be too damaged to recognise.
    unknown = next((f" {file.path} is in an unknown format." for file in files if file.kind == ".json"), "")
    raise UserError(
        f"{path} holds no labels from {', '.join(tool.title for tool in tools[:-1])} or {tools[-1].title}.{unknown} "
        "Give the folder or zip that the tool exported, once some frames are labelled."
    )
