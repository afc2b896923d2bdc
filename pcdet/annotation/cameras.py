"""Finding the pictures and calibrations that lie beside the clouds.

They only help annotators, so one that cannot be read is left out with a warning and never stops a run.
"""

import logging
import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
from PIL import Image

from pcdet.annotation.calibration import RAW_CAMERAS, Pinhole, read_pinhole
from pcdet.datasets.custom_format.folder import CloudFolder
from pcdet.errors import UserError

logger = logging.getLogger(__name__)

_SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff", ".webp")
_FOR_CLOUDS = re.compile(r"lidar.*|velodyne.*|points|point_?clouds?|clouds|pcds?|bin|data", re.IGNORECASE)
"""A folder of such a name keeps clouds apart from other files. Any other stands for a drive."""
_FOR_PICTURES = re.compile(r"cam|im(a?)g|rgb|photo|picture|jpe?g|png|front|rear|back|left|right", re.IGNORECASE)
_NO_PHOTOS = re.compile(r"depth|mask|label|seg|^\.", re.IGNORECASE)
_NO_CAMERA = ("camera", "cameras", "image", "images", "data")
_MAX_DEPTH = 3
_KITTI_COLOUR = 2


@dataclass(frozen=True)
class Picture:
    """What one camera saw of a frame."""

    camera: str
    path: Path
    pinhole: Pinhole | None

    def save(self, target: Path) -> bool:
        """Write it as a JPEG, which every tool shows, and say whether it could be read."""
        try:
            with Image.open(self.path) as image:
                if image.mode.startswith(("I", "F")):  # Converting would clip these to white.
                    levels = np.asarray(image, np.float32)
                    colours = Image.fromarray((levels * (255 / max(levels.max(), 1))).astype(np.uint8))
                else:
                    colours = image.convert("RGB")
        except (OSError, ValueError, SyntaxError, Image.DecompressionBombError):
            logger.warning("%s is no picture, or is damaged. The package goes without it.", self.path)
            return False
        target.parent.mkdir(parents=True, exist_ok=True)
        colours.save(target, "JPEG", quality=95)
        return True


class Cameras:
    """A frame's pictures have its cloud's name. They lie beside it, or in a camera's folder of the same drive."""

    def __init__(self, folder: CloudFolder) -> None:
        self._root = folder.root.resolve()
        top = self._root / os.path.relpath(folder.clouds, folder.root)
        self._clouds = {frame_id: top / name for frame_id, name in folder.names.items()}
        self._namesakes = defaultdict(list)
        for cloud in self._clouds.values():
            self._namesakes[cloud.stem].append(cloud)
        places = {cloud.parent for cloud in self._clouds.values()}
        self._with_clouds = {above for place in places for above in (place, *place.parents)}
        self._drives = {name for place in places for name in _drive(place, self._root)}
        self._album, self._pinhole = cache(self._list), cache(_read_or_warn)

    def pictures(self, frame_id: str) -> list[Picture]:
        cloud = self._clouds[frame_id]
        for base in self._bases(cloud):
            drive, album = _drive(cloud.parent, base), self._album(base)
            is_unique = sum(other.is_relative_to(base) for other in self._namesakes[cloud.stem]) == 1
            found = []
            for camera, by_stem in sorted(album.items()):
                for path in by_stem.get(cloud.stem, ()):
                    # Drives may share their clouds' names, and a picture must never come from another drive.
                    named = self._drives.intersection(path.parent.relative_to(base).parts)
                    if named == set(drive) or (is_unique and named <= set(drive)):
                        found.append(Picture(camera, path, self._calibration(base, drive, camera, path)))
                        break
            if found:
                return found
        return []

    def _bases(self, cloud: Path) -> Iterator[Path]:
        """From the cloud's folder up to the root, and on for as long as the root is only a folder for clouds."""
        for base in cloud.parents:
            yield base
            is_below_root = base != self._root and base.is_relative_to(self._root)
            is_kitti_raw = base.parent.name.lower().startswith("velodyne")
            if not is_below_root and not (_FOR_CLOUDS.fullmatch(base.name) and (base.name != "data" or is_kitti_raw)):
                return

    def _list(self, base: Path) -> dict[str, dict[str, list[Path]]]:
        """The pictures in a folder and in its cameras' folders, by camera and then by stem."""
        found: dict[str, dict[str, list[Path]]] = {}
        for parent, subfolders, files in os.walk(base, followlinks=True):
            place = Path(parent)
            folders = place.relative_to(base).parts
            subfolders[:] = sorted(
                name
                for name in subfolders
                if len(folders) < _MAX_DEPTH
                and (folders or _FOR_PICTURES.search(name))
                and not _NO_PHOTOS.search(name)
                and place / name not in self._with_clouds
            )
            words = [name for name in folders if name not in self._drives and name.lower() not in _NO_CAMERA]
            camera = re.sub(r"[^\w-]", "_", "_".join(words))[:50] or "camera"
            for path in (place / name for name in sorted(files) if name.lower().endswith(_SUFFIXES)):
                if path.stem in self._namesakes:
                    found.setdefault(camera, {}).setdefault(path.stem, []).append(path)
        return found

    def _calibration(self, base: Path, drive: Sequence[str], camera: str, path: Path) -> Pinhole | None:
        calib, stem, name = base / "calib", path.stem, path.parent.name
        places = [calib / "camera" / name / f"{stem}.json", calib / "camera" / f"{name}.json", calib / f"{name}.json"]
        places += [path.parent / "calib.json", path.parent / "calib.txt"]
        # A file of the whole rig is of use only if it is plain which of its cameras this is.
        if (number := re.fullmatch(r"image_0?(\d)", camera)) or len(self._album(base)) == 1:
            places += [calib.joinpath(*drive, f"{stem}.txt"), calib / f"{'_'.join(drive)}.txt", calib / "calib.txt"]
            places += [path.parent.parent / "calib.txt"] if path.parent != base else []
            places += [base / "calib.txt", base / RAW_CAMERAS, base.parent / RAW_CAMERAS]
        file = next(filter(os.path.isfile, places), None)
        return self._pinhole(file, int(number[1]) if number else _KITTI_COLOUR) if file else None


def _drive(place: Path, base: Path) -> list[str]:
    """The folders on the way down to some clouds that stand for their drive."""
    return [name for name in place.parts[len(base.parts) :] if not _FOR_CLOUDS.fullmatch(name)]


def _read_or_warn(path: Path, camera: int) -> Pinhole | None:
    try:
        return read_pinhole(path, camera)
    except UserError as error:
        logger.warning("%s Its pictures are packed without a calibration, so no boxes are drawn on them.", error)
        return None
