"""The Waymo Open Dataset. A frame's id is its segment's context name and its number, as in `..._6100_000_042`."""

import logging

import numpy as np

from pcdet.config.data import WaymoConfig
from pcdet.datasets.base import Dataset, FrameInfo, Scans, Split
from pcdet.datasets.waymo_format.catalogue import Catalogue
from pcdet.datasets.waymo_format.packing import FEATURES
from pcdet.datasets.waymo_format.preparing import SegmentCache, default_cache, prepare
from pcdet.datasets.waymo_format.segment import MAX_PER_FRAME, TYPES, is_finite
from pcdet.errors import UserError, sample_of, suggest
from pcdet.run_files import MARKER
from pcdet.structures.boxes import MIN_SIZE, OTHER_CLASS, Labels

logger = logging.getLogger(__name__)


class WaymoScans(Scans):
    def __init__(self, segments: SegmentCache, config: WaymoConfig) -> None:
        self._segments, self._config = segments, config

    def points(self, frame_id: str) -> np.ndarray:
        segment, number = self._segments.frame(frame_id)
        points, in_zone = segment.points(number)
        if not self._config.waymo.keep_no_label_zones:
            points = points.compress(~in_zone, axis=0)
        return np.ascontiguousarray(points[:, : self._config.point_columns])

    def info(self, frame_id: str) -> FrameInfo:
        return FrameInfo(drive=frame_id.rpartition("_")[0])


class Waymo(Dataset):
    """A split is decoded when its ids are first asked for, so `test` needs no training segments."""

    name = "waymo"
    Options = WaymoConfig
    config: WaymoConfig

    def __init__(self, config: WaymoConfig) -> None:
        super().__init__(config)
        if config.point_columns > FEATURES:
            raise UserError(f"data.point_columns is {config.point_columns}, but Waymo's points have {FEATURES} values.")
        self.class_names = tuple(map(_waymo_name, config.classes))
        self._catalogue = Catalogue(config)
        _check_apart(self._catalogue, config)
        self.segments = SegmentCache(self._catalogue, config.waymo.cache or default_cache())
        self.scans = WaymoScans(self.segments, config)
        self.simulated = (config.root / MARKER).exists()
        if self.simulated:
            logger.info("%s holds simulated data.", config.root)

    def listed_ids(self, split: Split) -> list[str]:
        name, interval = {
            "train": (self.config.train_split, self.config.waymo.train_interval),
            "val": (self.config.val_split, self.config.waymo.val_interval),
        }[split]
        wanted = prepare([self.segments.segment(source.name) for source in self._catalogue.members(name)], interval)
        prefixes = {segment: segment.source.name for segment in wanted}
        return [f"{prefixes[segment]}_{number:03d}" for segment, numbers in wanted.items() for number in numbers]

    def labels(self, frame_id: str) -> Labels:
        """A box with no points in it is no target, as in Waymo's metric."""
        objects = self.objects(frame_id)
        positions = {TYPES[name]: position for position, name in enumerate(self.class_names)}
        classes = np.array([positions.get(kind, OTHER_CLASS) for kind in objects["type"].tolist()], np.int64)
        classes[objects["points"] == 0] = OTHER_CLASS
        return Labels(objects["box"].astype(np.float32), classes, pastable=np.ones(len(objects), bool))

    def objects(self, frame_id: str) -> np.ndarray:
        """A frame's labels as Waymo gives them, in `LABEL` rows."""
        segment, number = self.segments.frame(frame_id)
        objects = segment.labels(number)
        if len(objects) > MAX_PER_FRAME:
            raise UserError(
                f"{segment.source.path}, frame {number} has more than {MAX_PER_FRAME:,} boxes, the limit for a frame. "
                "Leave the segment out of the split."
            )
        sound = is_finite(objects) & (objects["box"][:, 3:6] > MIN_SIZE).all(axis=1)
        if not sound.all():
            text = "%s, frame %d: left out %d label(s) with no size, or with a value that is NaN, infinite or huge."
            logger.warning(text, segment.source.path, number, (~sound).sum())
        return objects[sound]


def _waymo_name(given: str) -> str:
    if given.capitalize() not in TYPES:
        raise UserError(f"data.classes: Waymo has no class '{given}'. {suggest(given, TYPES)}")
    return given.capitalize()


def _check_apart(catalogue: Catalogue, config: WaymoConfig) -> None:
    if config.train_split == config.val_split:
        logger.warning("Training and validation both use '%s', so the scores will flatter.", config.val_split)
    elif both := sorted(set(catalogue.names(config.train_split)) & set(catalogue.names(config.val_split))):
        raise UserError(
            f"{len(both)} segment(s) of {config.root} are in both '{config.train_split}' and '{config.val_split}' "
            f"({sample_of(both)}). Remove them from one, or give data.train_split and data.val_split the same name."
        )
