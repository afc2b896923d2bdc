"""Reading an export from any of the tools."""

import logging
import zipfile
from collections.abc import Callable, Sequence
from pathlib import Path

from pydantic import TypeAdapter

from pcdet.annotation.export import ExportFile, open_export
from pcdet.annotation.tool import ReturnedFrame, Tool
from pcdet.datasets.custom_format.boxes import MAX_BOXES
from pcdet.errors import UserError
from pcdet.registry import TOOLS

logger = logging.getLogger(__name__)

_ORIGINALS = "original_pointclouds"
_CVAT_OTHERS = {"frame_list.txt": "KITTI Raw", "key_id_map.json": "Sly Point Cloud"}


def read_export(
    path: Path, is_wanted: Callable[[ReturnedFrame], bool] = lambda _: False
) -> tuple[Tool, list[ReturnedFrame]]:
    """The tool that wrote a folder, zip or file, as its contents show, and all of its frames.

    A file in another format refuses the export if it is named after a frame that `is_wanted`.
    """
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
    sources = {frame.source for frame in frames}
    unread = [file.path for file in files if file.path not in sources and not file.is_side_file]
    if lost := [one for one in unread if is_wanted(ReturnedFrame(one.stem, (), one))]:
        raise UserError(
            f"{path} holds {tool.title} labels, and {len(lost)} file(s) about its frames that are not in the same "
            f"format, such as {lost[0]}. Import each format's folder by itself, or take those files out."
        )
    if unread:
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
