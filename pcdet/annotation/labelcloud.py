"""labelCloud's label folder. We write `centroid_abs`, and read every format that is in the LiDAR's frame."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Annotated

import numpy as np
from pydantic import BaseModel, Field, TypeAdapter, ValidationError

from pcdet.annotation.cameras import Picture
from pcdet.annotation.export import ExportFile, Many
from pcdet.annotation.tool import (
    BoxesByFrame,
    Length,
    Number,
    ReturnedFrame,
    Tool,
    Upright,
    Xyz,
    rotation_matrix,
    upright,
    write_json,
)
from pcdet.datasets.custom_format.boxes import Box
from pcdet.errors import UserError

_SETTINGS = "_classes.json"
_COLOURS = ("#56b4e9", "#e69f00", "#009e73", "#cc79a7", "#f0e442", "#d55e00")
_AXES = ("length", "width", "height")


class _Dimensions(BaseModel):
    length: Length
    width: Length
    height: Length


class _Centroid(BaseModel):
    name: str
    centroid: Xyz
    dimensions: _Dimensions
    rotations: Xyz


class _Vertices(BaseModel):
    name: str
    vertices: Annotated[list[tuple[Number, Number, Number]], Field(min_length=8, max_length=8)]


class _CentroidFile(BaseModel):
    objects: Many[_Centroid]


class _VerticesFile(BaseModel):
    objects: Many[_Vertices]


class _Origin(BaseModel):
    version: str = ""


class _Settings(BaseModel):
    format: str
    created_with: _Origin = _Origin()


_CENTROIDS, _VERTICES, _FORMAT = TypeAdapter(_CentroidFile), TypeAdapter(_VerticesFile), TypeAdapter(_Settings)
_KITTI_COLUMNS = TypeAdapter(tuple[Length, Length, Length, Number, Number, Number, Number])


class LabelCloud(Tool):
    name = "labelcloud"
    title = "labelCloud"
    clouds = "pointclouds"
    how_to = (
        "Start labelCloud in the package's folder, and keep the format centroid_abs. "
        "When done, that folder is the export."
    )
    how_to_see_pictures = "Turn on show_2d_image in labelCloud's settings, and a button opens the frame's picture."
    lists_untouched_frames = True  # Paging past a frame saves it.

    def write(self, folder: Path, frames: BoxesByFrame, classes: Sequence[str]) -> None:
        listed = [{"name": name, "id": n, "color": _COLOURS[n % len(_COLOURS)]} for n, name in enumerate(classes)]
        settings = {"classes": listed, "default": 0, "type": "object_detection", "format": "centroid_abs"}
        write_json(folder / "labels" / _SETTINGS, settings)
        for frame_id, boxes in frames.items():
            if boxes:
                place = {"folder": self.clouds, "filename": f"{frame_id}.pcd", "path": f"{self.clouds}/{frame_id}.pcd"}
                write_json(folder / f"labels/{frame_id}.json", place | {"objects": list(map(_object, boxes))})

    def add_pictures(self, folder: Path, pictures: Mapping[str, Sequence[Picture]]) -> int:
        """The tool shows one picture of a frame, so it gets the front camera's if there is one."""
        return sum(
            any(
                picture.save(folder / self.clouds / f"{frame_id}.jpg")
                for picture in sorted(found, key=lambda picture: "front" not in picture.camera.lower())
            )
            for frame_id, found in pictures.items()
        )

    def recognise(self, files: Sequence[ExportFile]) -> list[ExportFile]:
        marks = (file for file in files if file.kind == ".json")
        folders = {file.path.parent for file in marks if _is_settings(file) or '"centroid"' in file.text}
        return [file for file in files if file.path.parent in folders]

    def read(self, files: Sequence[ExportFile]) -> Iterator[ReturnedFrame]:
        formats = {file.path.parent: file.parse(_FORMAT) for file in files if _is_settings(file)}
        for file in files:
            if (settings := formats.get(file.path.parent)) is None:
                raise UserError(
                    f"{file.path} comes without labelCloud's {_SETTINGS}, which alone tells degrees from radians. "
                    "Import the whole folder of labels, with that file in it."
                )
            if not _is_settings(file) and file.kind == (
                ".txt" if settings.format.lower().startswith("kitti") else ".json"
            ):
                yield ReturnedFrame.of(file.path.stem, _boxes(file, settings), file.path)


def _is_settings(file: ExportFile) -> bool:
    return file.path.name.lower() == _SETTINGS


def _object(box: Box) -> dict[str, object]:
    # The tool reads the keys by their order.
    return {
        "name": box.name,
        "centroid": dict(zip("xyz", box[:3], strict=True)),
        "dimensions": dict(zip(_AXES, box[3:6], strict=True)),
        "rotations": {"x": 0, "y": 0, "z": math.degrees(box.heading) % 360},
    }


def _boxes(file: ExportFile, settings: _Settings) -> list[Upright]:
    match style := settings.format.lower():
        case "centroid_abs" | "centroid_rel":
            unit = math.radians(1) if style == "centroid_abs" else 1
            return [_from_centroid(one, unit, file) for one in file.parse(_CENTROIDS).objects]
        case "vertices":
            return [_from_vertices(one, file) for one in file.parse(_VERTICES).objects]
        case "kitti_untransformed":
            lines = enumerate(map(str.split, file.text.splitlines()), 1)
            boxes = [_from_columns(words, f"{file.path}, line {number}") for number, words in lines if words]
            if re.match(r"v?(0\.|1\.0(\D|$))", settings.created_with.version):  # Until 1.1, the length came first.
                boxes = [box._replace(length=box.height, height=box.length) for box in boxes]
            return [Upright(box, 0) for box in boxes]
    raise UserError(
        f"{file.path} is in labelCloud's format '{style}', which pcdet does not read. "
        "Use centroid_abs, centroid_rel, vertices or kitti_untransformed."
    )


def _from_centroid(one: _Centroid, unit: float, file: ExportFile) -> Upright:
    at, size, turn = one.centroid, one.dimensions, one.rotations
    low, high = (-math.tau, math.tau) if unit == 1 else (0, 360)
    if not low <= turn.z <= high:
        raise UserError(
            f"{file.path}: a '{one.name}' is turned by {turn.z:g}, which labelCloud never writes in the format that "
            f"{_SETTINGS} names. Name centroid_abs there for degrees from 0 to 360, or centroid_rel for radians."
        )
    axes = rotation_matrix("zyx", turn.x * unit, turn.y * unit, turn.z * unit)
    return upright((at.x, at.y, at.z), (size.length, size.width, size.height), axes, one.name)


def _from_vertices(one: _Vertices, file: ExportFile) -> Upright:
    corners = np.array(one.vertices)
    edges = corners[[3, 1, 4]] - corners[0]
    if not (size := np.linalg.norm(edges, axis=1)).all():
        raise UserError(f"{file.path}: a '{one.name}' has no size. Put it right in the tool, and export again.")
    return upright(corners.mean(axis=0).tolist(), size.tolist(), edges.T / size, one.name)


def _from_columns(words: list[str], source: str) -> Box:
    try:
        height, width, length, x, y, z, heading = _KITTI_COLUMNS.validate_python(words[-7:] if words[14:] else [])
    except ValidationError:
        raise UserError(f"{source} is not a class and 14 numbers, with sizes above 0. Export it again.") from None
    return Box(x, y, z, length, width, height, heading, " ".join(words[:-14]))
