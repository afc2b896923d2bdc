"""The Waymo Open Dataset. A frame's id is its segment's context name and its number, as in `..._6100_000_042`."""

import logging
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from pcdet.config.data import WaymoConfig
from pcdet.datasets.base import FrameInfo, Scans, Split
from pcdet.datasets.benchmark import Benchmark
from pcdet.datasets.waymo_format.catalogue import Catalogue
from pcdet.datasets.waymo_format.packing import FEATURES
from pcdet.datasets.waymo_format.preparing import SegmentCache, default_cache, prepare
from pcdet.datasets.waymo_format.segment import MAX_PER_FRAME, TYPES, Segment, is_finite, require_point_counts
from pcdet.errors import UserError, suggest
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


class Waymo(Benchmark):
    """A split is decoded when its ids are first asked for, so `test` needs no training segments."""

    name = "waymo"
    Options = WaymoConfig
    config: WaymoConfig

    def __init__(self, config: WaymoConfig, named: Sequence[Segment] = ()) -> None:
        """Any `named` segments take the place of those under the root."""
        super().__init__(config)
        if config.point_columns > FEATURES:
            raise UserError(f"data.point_columns is {config.point_columns}, but Waymo's points have {FEATURES} values.")
        self.class_names = tuple(map(_waymo_name, config.classes))
        self.catalogue = Catalogue(config, named)
        self.segments = SegmentCache(self.catalogue, config.waymo.cache or default_cache())
        self.scans = WaymoScans(self.segments, config)
        self.simulated = (config.root / MARKER).exists()
        if self.simulated:
            logger.info("%s holds simulated data.", config.root)

    def listed_ids(self, split: Split) -> list[str]:
        if split == "train":
            return self._ids(self.config.train_split, self.config.waymo.train_interval)
        return self._ids(self.config.val_split, self.config.waymo.val_interval)

    def submission_ids(self, split: str | None = None) -> list[str]:
        return self._ids(split or self.config.val_split, 1)

    def has_labels(self, frame_id: str) -> bool:
        return frame_id.rpartition("_")[0] not in self._unlabelled

    def in_both_splits(self) -> list[str]:
        train, val = map(self.catalogue.names, (self.config.train_split, self.config.val_split))
        return sorted(set(train) & set(val))

    def check_scoring(self) -> None:
        if objects := [self.objects(frame_id) for frame_id in self.ids("val") if self.has_labels(frame_id)]:
            require_point_counts(np.concatenate(objects), self.config.root)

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
        least = objects["box"][:, 3:6].min(axis=1)
        if not (is_finite(objects) & (least >= 0)).all():
            raise UserError(
                f"{segment.source.path}, frame {number} has a label with a negative size, or with a value that is NaN, "
                "infinite or huge. Fetch the segment again, or leave it out of the split."
            )
        if sizeless := np.count_nonzero(least <= MIN_SIZE):
            logger.warning("%s, frame %d: left out %d label(s) with no size.", segment.source.path, number, sizeless)
        return objects[least > MIN_SIZE]

    def _ids(self, split: str, interval: int) -> list[str]:
        wanted = prepare([self.segments.segment(source.name) for source in self.catalogue.members(split)], interval)
        prefixes = {segment: segment.source.name for segment in wanted}
        return [f"{prefixes[segment]}_{number:03d}" for segment, numbers in wanted.items() for number in numbers]

    @cached_property
    def _unlabelled(self) -> set[str]:
        """The validation split's segments, if they hold no label at all. A gap in a labelled split is refused."""
        self.listed_ids("val")
        names = self.catalogue.names(self.config.val_split)
        return set() if any(self.segments.segment(name).has_boxes() for name in names) else set(names)


def _waymo_name(given: str) -> str:
    if given.capitalize() not in TYPES:
        raise UserError(f"data.classes: Waymo has no class '{given}'. {suggest(given, TYPES)}")
    return given.capitalize()
