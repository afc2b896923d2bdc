"""A scene of SUSTechPOINTS."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from pydantic import BaseModel, TypeAdapter

from pcdet.annotation.export import ExportFile, Many
from pcdet.annotation.tool import BoxesByFrame, Length, ReturnedFrame, Tool, Xyz, as_pairs, heading_of, write_json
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
    obj_id: int | str | None = None
    obj_attr: str | None = None


class _Frame(BaseModel):
    """The tool's fusion branch wraps the objects in this."""

    objs: Many[_Object]


_OBJECTS, _FRAME = TypeAdapter(Many[_Object]), TypeAdapter(_Frame)


class SustechPoints(Tool):
    name = "sustechpoints"
    title = "SUSTechPOINTS"
    clouds = "lidar"
    how_to = (
        "The package is one scene: copy or link it into SUSTechPOINTS' data folder. "
        "When done, that scene's folder is the export."
    )
    lists_untouched_frames = True  # One Save writes a file for every frame that the tool has loaded ahead.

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
        marked = (
            file for file in jsons if file.folder_name == "label" or '"psr"' in file.text or file.text.strip() == "[]"
        )
        folders = {file.path.parent for file in marked}
        return [file for file in jsons if file.path.parent in folders]

    def read(self, files: Sequence[ExportFile]) -> Iterator[ReturnedFrame]:
        for file in files:
            objects = file.parse(_FRAME).objs if '"objs"' in file.text else file.parse(_OBJECTS)
            yield ReturnedFrame(file.path.stem, [_box(one, file) for one in objects], file.path)


def _object(box: Box, number: int) -> dict[str, object]:
    triples = {"position": box[:3], "scale": box[3:6], "rotation": (0, 0, box.heading)}
    pose = {key: dict(zip("xyz", values, strict=True)) for key, values in triples.items()}
    return {"obj_id": str(number), "obj_type": box.name, "psr": pose}


def _box(one: _Object, file: ExportFile) -> Box:
    at, size, turn = one.psr.position, one.psr.scale, one.psr.rotation
    heading, pairs = heading_of(turn.x, turn.y, turn.z, file.path), as_pairs(one.obj_id, {"attr": one.obj_attr})
    return Box(at.x, at.y, at.z, size.x, size.y, size.z, heading, one.obj_type, pairs)
