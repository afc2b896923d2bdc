"""Plain text, as in the user's own folder: one file for each frame, one box on each line."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from pcdet.annotation.export import ExportFile
from pcdet.annotation.tool import BoxesByFrame, ReturnedFrame, Tool
from pcdet.datasets.custom_format.box_text import parse_boxes, write_boxes
from pcdet.datasets.custom_format.boxes import packed, unpacked


class Text(Tool):
    name = "text"
    title = "plain text"
    clouds = "points"
    how_to = (
        "For each points/ID.pcd, write labels/ID.txt with one box a line: x y z length width height heading class. "
        "An empty file says that the frame has no objects. When done, the package's folder is the export."
    )
    lists_untouched_frames = False

    def write(self, folder: Path, frames: BoxesByFrame, classes: Sequence[str]) -> None:
        (folder / "labels").mkdir()
        for frame_id, boxes in frames.items():
            if boxes:
                write_boxes(folder / f"labels/{frame_id}.txt", packed(boxes))

    def recognise(self, files: Sequence[ExportFile]) -> list[ExportFile]:
        return [file for file in files if file.kind == ".txt" and not file.is_side_file]

    def read(self, files: Sequence[ExportFile]) -> Iterator[ReturnedFrame]:
        for file in files:
            yield ReturnedFrame(file.path.stem, unpacked(parse_boxes(file.text, file.path, strict=True)), file.path)
