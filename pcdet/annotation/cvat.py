"""CVAT's "Datumaro 3D" format."""

import json
import logging
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter

from pcdet.annotation.cameras import Picture
from pcdet.annotation.export import ExportFile, Many
from pcdet.annotation.tool import (
    BoxesByFrame,
    Length,
    Number,
    ReturnedFrame,
    Tool,
    Upright,
    as_pairs,
    rotation_matrix,
    upright,
    write_json,
)
from pcdet.datasets.custom_format.boxes import Box
from pcdet.errors import UserError

logger = logging.getLogger(__name__)


class _Attributes(BaseModel):
    model_config = ConfigDict(extra="allow")

    track_id: int | str | None = None
    keyframe: bool = True
    """Otherwise nobody drew the box, and CVAT has copied or interpolated it along a track."""
    outside: bool = False
    """The track ends here, since its object has left."""


class _Cuboid(BaseModel):
    type: Literal["cuboid_3d"]
    label_id: int
    position: tuple[Number, Number, Number]
    scale: tuple[Length, Length, Length]
    rotation: tuple[Number, Number, Number]
    attributes: _Attributes = _Attributes()


class _Tag(BaseModel):
    type: Literal["label"]


class _Item(BaseModel):
    id: str
    annotations: Many[Annotated[_Cuboid | _Tag, Field(discriminator="type")]]


class _Label(BaseModel):
    name: str


class _Labels(BaseModel):
    labels: Many[_Label]


class _Categories(BaseModel):
    label: _Labels


class _Subset(BaseModel):
    categories: _Categories
    items: Many[_Item]


_SUBSET = TypeAdapter(_Subset)
_ANNOTATIONS, _IMAGES = "annotations/default.json", "images/default"
_HEADER = {"dm_format_version": "1.0", "media_type": 6, "info": {}}
"""Without media type 6, point clouds, a recent Datumaro expects images and refuses the file."""


class Cvat(Tool):
    name = "cvat"
    title = "CVAT"
    clouds = "point_clouds/default"
    how_to = (
        "In a new CVAT project, choose Import dataset, the format Datumaro 3D and the package's upload.zip. "
        "Draw each box as a Shape, not as a Track, which CVAT would copy into the later frames. "
        "When done, export as Datumaro 3D."
    )
    how_to_see_pictures = (
        "CVAT takes pictures only when a task is made. After the import, create a task in that project from "
        "with_pictures.zip, and there choose Upload annotations, Datumaro 3D and upload.zip. "
        "Label that task, and export it alone."
    )
    lists_untouched_frames = True

    def write(self, folder: Path, frames: BoxesByFrame, classes: Sequence[str]) -> None:
        items = [
            {
                "id": frame_id,
                "annotations": [_cuboid(index, box, classes) for index, box in enumerate(frames[frame_id])],
                "attr": {"frame": number},
                "point_cloud": {"path": f"{frame_id}.pcd"},
            }
            for number, frame_id in enumerate(sorted(frames))
        ]
        labels = {"labels": [{"name": name, "parent": "", "attributes": []} for name in classes], "attributes": []}
        write_json(folder / _ANNOTATIONS, _HEADER | {"categories": {"label": labels}, "items": items})
        files = (path for path in folder.rglob("*") if path.is_file())
        _write_zip(folder / "upload.zip", {path.relative_to(folder).as_posix(): path for path in files})

    def add_pictures(self, folder: Path, pictures: Mapping[str, Sequence[Picture]]) -> int:
        """upload.zip stays without them: importing a project fails on any file outside the folder of clouds."""
        subset, images = json.loads((folder / _ANNOTATIONS).read_bytes()), {}
        for item in subset["items"]:
            for picture in pictures[item["id"]]:
                name = f"{item['id']}/{picture.camera}.jpg"
                if picture.save(path := folder / _IMAGES / name):
                    item.setdefault("related_images", []).append({"path": name})
                    images[f"related_images/{item['id']}_pcd/{path.name}"] = path
        if images:
            write_json(folder / _ANNOTATIONS, subset)
            clouds = {f"pointcloud/{path.name}": path for path in (folder / self.clouds).iterdir()}
            _write_zip(folder / "with_pictures.zip", clouds | images)
        return len(images)

    def recognise(self, files: Sequence[ExportFile]) -> list[ExportFile]:
        objects = (file for file in files if file.kind == ".json" and file.text.lstrip().startswith("{"))
        return [file for file in objects if '"items"' in file.text or '"categories"' in file.text]

    def read(self, files: Sequence[ExportFile]) -> Iterator[ReturnedFrame]:
        for file in files:
            subset = file.parse(_SUBSET)
            names = [label.name for label in subset.categories.label.labels]
            for item, cuboids in zip(subset.items, _drawn(subset.items, file), strict=True):
                boxes = [_box(cuboid, names, f"{file.path}, frame '{item.id}'") for cuboid in cuboids]
                # An id keeps the folders of the zip that was uploaded.
                yield ReturnedFrame.of(item.id.replace("\\", "/"), boxes, file.path)


def _write_zip(path: Path, members: Mapping[str, Path]) -> None:
    with zipfile.ZipFile(path, "w") as archive:
        for name in sorted(members):
            archive.write(members[name], name)


def _drawn(items: Sequence[_Item], file: ExportFile) -> list[list[_Cuboid]]:
    """Each frame's boxes, without those that CVAT has copied along a track."""
    frames = [[one for one in item.annotations if isinstance(one, _Cuboid)] for item in items]
    keyframes = {_identity(one) for cuboids in frames for one in cuboids if one.attributes.keyframe}
    shown = [[one for one in cuboids if not one.attributes.outside] for cuboids in frames]
    copies = [
        (item, one)
        for item, cuboids in zip(items, shown, strict=True)
        for one in cuboids
        if not one.attributes.keyframe
    ]
    if guess := next(((item, one) for item, one in copies if _identity(one) not in keyframes), None):
        raise UserError(
            f"{file.path}, frame '{guess[0].id}': CVAT has interpolated a box of track {guess[1].attributes.track_id}, "
            "and these frames need not follow each other. Make it a keyframe if it is right, or mark it as outside."
        )
    if copies:
        logger.warning(
            "%s: left out %d box(es) that CVAT copied along an open track, as into frame '%s'. "
            "If an object really is there, make its box a keyframe.",
            *(file.path, len(copies), copies[0][0].id),
        )
    return [[one for one in cuboids if one.attributes.keyframe] for cuboids in shown]


def _identity(cuboid: _Cuboid) -> tuple[object, ...]:
    return cuboid.attributes.track_id, cuboid.position, cuboid.scale


def _cuboid(index: int, box: Box, classes: Sequence[str]) -> dict[str, object]:
    return {
        "id": index,
        "type": "cuboid_3d",
        "attributes": {"occluded": False},
        "group": 0,
        "label_id": classes.index(box.name),
        "position": box[:3],
        "rotation": [0.0, 0.0, box.heading],
        "scale": box[3:6],
    }


def _box(cuboid: _Cuboid, names: Sequence[str], source: str) -> Upright:
    if not 0 <= cuboid.label_id < len(names):
        raise UserError(f"{source}: label_id is {cuboid.label_id}, but there are {len(names)} labels. Export again.")
    pairs = as_pairs(cuboid.attributes.track_id, cuboid.attributes.model_extra or {})
    axes = rotation_matrix("xyz", *cuboid.rotation)
    return upright(cuboid.position, cuboid.scale, axes, names[cuboid.label_id], pairs)
