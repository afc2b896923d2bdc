"""A scene of SUSTechPOINTS."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from pydantic import BaseModel, TypeAdapter

from pcdet.annotation.export import ExportFile, Many
from pcdet.annotation.tool import BoxesByFrame, Length, ReturnedFrame, Tool, Xyz, heading_of, write_json
from pcdet.datasets.custom_format.boxes import Box


class _Scale(BaseModel):
    x: Length
    y: Length
    z: Length


class _Pose(BaseModel):
    position: Xyz
    scale: _Scale
    rotation: Xyz


class _Object(BaseModel):
    obj_type: str
    psr: _Pose


_OBJECTS = TypeAdapter(Many[_Object])


class SustechPoints(Tool):
    name = "sustechpoints"
    title = "SUSTechPOINTS"
    clouds = "lidar"
    how_to = (
        "The package is one scene: copy or link it into SUSTechPOINTS' data folder. "
        "When done, that scene's folder is the export."
    )
    lists_untouched_frames = False

    def write(self, folder: Path, frames: BoxesByFrame, classes: Sequence[str]) -> None:
        (folder / "label").mkdir()  # The tool cannot save without it.
        # The tool takes boxes that share an id for one object, even in different frames.
        first_id = 1
        for frame_id, boxes in frames.items():
            if boxes:
                objects = [_object(box, number) for number, box in enumerate(boxes, first_id)]
                write_json(folder / f"label/{frame_id}.json", objects)
                first_id += len(boxes)

    def recognise(self, files: Sequence[ExportFile]) -> list[ExportFile]:
        jsons = [file for file in files if file.kind == ".json"]
        folders = {file.path.parent for file in jsons if file.folder_name == "label" or file.text.lstrip()[:1] == "["}
        return [file for file in jsons if file.path.parent in folders]

    def read(self, files: Sequence[ExportFile]) -> Iterator[ReturnedFrame]:
        for file in files:
            yield ReturnedFrame(file.path.stem, [_box(one, file) for one in file.parse(_OBJECTS)], file.path)


def _object(box: Box, number: int) -> dict[str, object]:
    triples = {"position": box[:3], "scale": box[3:6], "rotation": (0, 0, box.heading)}
    pose = {key: dict(zip("xyz", values, strict=True)) for key, values in triples.items()}
    return {"obj_id": str(number), "obj_type": box.name, "psr": pose}


def _box(one: _Object, file: ExportFile) -> Box:
    at, size, turn = one.psr.position, one.psr.scale, one.psr.rotation
    return Box(at.x, at.y, at.z, size.x, size.y, size.z, heading_of(turn.x, turn.y, turn.z, file.path), one.obj_type)
