"""A scene of SUSTechPOINTS."""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import count
from pathlib import Path
from typing import ClassVar

from pydantic import BaseModel, ConfigDict, TypeAdapter

from pcdet.annotation.calibration import Pinhole
from pcdet.annotation.cameras import Picture
from pcdet.annotation.export import ExportFile, Many
from pcdet.annotation.tool import (
    BoxesByFrame,
    Length,
    ReturnedFrame,
    Tool,
    Upright,
    Xyz,
    as_pairs,
    rotation_matrix,
    upright,
    write_json,
)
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
    model_config = ConfigDict(extra="allow")

    obj_type: str
    psr: _Pose
    obj_id: int | str | None = None
    obj_attr: str | None = None


class _Frame(BaseModel):
    """The tool's fusion branch wraps the objects in this."""

    objs: Many[_Object]


_OBJECTS, _FRAME = TypeAdapter(Many[_Object]), TypeAdapter(_Frame)
_MENU = {
    "Car": "vehicle regularvehicle passengercar automobile",
    "Pedestrian": "person people human ped adult walker",
    "Van": "minivan",
    "Bus": "coach",
    "Truck": "lorry largevehicle",
    "Bicycle": "bike",
    "BicycleRider": "cyclist bicyclist rider",
    "Motorcycle": "motorbike",
    "MotorcyleRider": "motorcyclist motorcyclerider",  # The tool spells it so.
    "Scooter": "moped",
    "LongVehicle": "trailer",
    "Excavator": "constructionvehicle",
    "Cone": "trafficcone constructioncone",
    "TrafficBarrier": "barrier",
    "RoadBarrel": "barrel constructionbarrel",
    "BabyCart": "stroller pram",
    "Trimotorcycle": "tricycle",
}
_PLAIN_ENTRIES = (
    "Animal BicycleGroup Bulldozer Child ConcreteTruck ConstructionCart Crane DontCare FireHydrant ForkLift "
    "FreightTricycle Misc PlatformCart PoliceCar RoadRoller RoadWorker SaftyTriangle ScooterRider TourCar Tram "
    "TrashCan Unknown"
)
_SPARE_ENTRIES = tuple(f"Unknown{number}" for number in range(1, 6))


class SustechPoints(Tool):
    name = "sustechpoints"
    title = "SUSTechPOINTS"
    clouds = "lidar"
    how_to = (
        "The package is one scene: copy or link it into SUSTechPOINTS' data folder, under a new name of letters, "
        "digits and underscores alone. When done, that scene's folder is the export."
    )
    how_to_see_pictures = (
        "SUSTechPOINTS shows the camera pictures by itself, and draws the boxes on those that have a calibration."
    )
    lists_untouched_frames = True  # One Save writes a file for every frame that the tool has loaded ahead.
    needs_tracks = True  # The tool takes boxes that share an id for one object, even in different frames.
    menu: ClassVar = {
        entry: _MENU.get(entry, "").split() for entry in (*_MENU, *_PLAIN_ENTRIES.split(), *_SPARE_ENTRIES)
    }
    spare_names = _SPARE_ENTRIES

    def file_stem(self, frame_id: str) -> str:
        """The tool puts it into URLs and HTML as it is. No id holds a tilde, so this can be undone."""
        return re.sub(r"[ +]", lambda found: f"~{ord(found[0]):02X}", frame_id)

    def write(self, folder: Path, frames: BoxesByFrame, classes: Sequence[str]) -> None:
        (folder / "label").mkdir()  # The tool cannot save without it.
        for frame_id, boxes in frames.items():
            if boxes:
                write_json(folder / f"label/{self.file_stem(frame_id)}.json", list(map(_object, boxes)))

    def add_pictures(self, folder: Path, pictures: Mapping[str, Sequence[Picture]]) -> int:
        """A scene has one calibration for each camera, so a camera with several goes in under several names."""
        pinholes: dict[str, Pinhole | None] = {}
        saved = 0
        for frame_id, found in pictures.items():
            for picture in found:
                names = (picture.camera + f"-{number}" * (number > 1) for number in count(1))
                name = next(name for name in names if pinholes.get(name, picture.pinhole) == picture.pinhole)
                if picture.save(folder / f"camera/{name}/{self.file_stem(frame_id)}.jpg"):
                    pinholes[name] = picture.pinhole
                    saved += 1
        for name, pinhole in pinholes.items():
            if pinhole:
                write_json(folder / f"calib/camera/{name}.json", pinhole._asdict())
        return saved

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
            frame_id = re.sub(r"~(20|2B)", lambda found: chr(int(found[1], 16)), file.path.stem)
            yield ReturnedFrame.of(frame_id, list(map(_box, objects)), file.path)


def _object(box: Box) -> dict[str, object]:
    triples = {"position": box[:3], "scale": box[3:6], "rotation": (0, 0, box.heading)}
    pose = {key: dict(zip("xyz", values, strict=True)) for key, values in triples.items()}
    track = re.search(r"\btrack=(\S+)", box.attributes)
    return {"obj_id": track[1] if track else "", "obj_type": box.name, "psr": pose}


def _box(one: _Object) -> Upright:
    at, size, turn = one.psr.position, one.psr.scale, one.psr.rotation
    others = {key: value for key, value in (one.model_extra or {}).items() if not isinstance(value, dict | list)}
    pairs = as_pairs(one.obj_id, {"attr": one.obj_attr} | others)
    axes = rotation_matrix("xyz", turn.x, turn.y, turn.z)
    return upright((at.x, at.y, at.z), (size.x, size.y, size.z), axes, one.obj_type, pairs)
