"""Frames as a detector gets them: cropped for inference; augmented, cropped and shuffled for training."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import numpy as np

from pcdet.config.schema import Config
from pcdet.datasets.augmentation import Sample, choose_objects, move, paste
from pcdet.datasets.base import Scans
from pcdet.datasets.database import GroundTruthDatabase
from pcdet.datasets.free_pasting import paste_anywhere
from pcdet.progress import track
from pcdet.seeding import derive_seed
from pcdet.structures.boxes import OTHER_CLASS, Boxes, Labels


def within(rows: np.ndarray, limits: Sequence[float], axes: int) -> np.ndarray:
    """Which points, or boxes' centres, lie in a range along its first axes."""
    inside = np.ones(len(rows), bool)
    for axis in range(axes):
        values = np.ascontiguousarray(rows[:, axis])
        inside &= (values >= limits[axis]) & (values <= limits[axis + 3])
    return inside


def crop(points: np.ndarray, limits: Sequence[float]) -> np.ndarray:
    """In x and y only: PV-RCNN's keypoints may lie above or below the voxels."""
    return points.compress(within(points, limits, axes=2), axis=0)


def learnable(boxes: Boxes, limits: Sequence[float]) -> Boxes:
    return boxes[(boxes.classes != OTHER_CLASS) & within(boxes.geometry, limits, axes=3)]


class TrainingSamples:
    """A sample depends on the seed, round, epoch, frame id and labelled set, and on nothing else."""

    def __init__(self, scans: Scans, labelled: Mapping[str, Labels], config: Config, round_index: int) -> None:
        self._scans = scans
        self._labelled = labelled
        self._config = config
        self._round_index = round_index
        self._grounds = _grounds(scans, labelled, config)
        self._database = GroundTruthDatabase.collect(scans, labelled, config, self._grounds)

    def sample(self, frame_id: str, epoch: int, rotated: bool = True) -> Sample:
        data, augment = self._config.data, self._config.augment
        if not rotated:
            augment = augment.model_copy(update={"rotation": (0, 0)})
        rng = np.random.default_rng(derive_seed(self._config.seed, "augment", self._round_index, epoch, frame_id))
        labels = self._labelled[frame_id]
        counts = np.array([augment.paste.count_of(name) for name in data.classes])
        if augment.paste.top_up:
            counts -= labels.class_counts(len(counts))
        sample, ground = Sample(self._scans.points(frame_id), labels), self._grounds.get(frame_id)
        if augment.paste.anywhere and ground is not None:
            sample = paste_anywhere(sample, self._database, counts.tolist(), ground, self._config, rng)
        else:
            sample = paste(sample, self._database, choose_objects(labels, self._database, counts.tolist(), rng), ground)
        if coverage := labels.coverage:  # A pasted object has cleared its place, so near misses there are false.
            regions = np.concatenate([coverage.regions, sample.boxes.geometry[len(labels) :]])
            coverage = coverage._replace(regions=regions)
        points, boxes = move(Sample(sample.points, replace(sample.boxes, coverage=coverage)), augment, rng)
        shuffled = rng.permutation(np.flatnonzero(within(points, data.range, axes=2)))
        return Sample(points.take(shuffled, axis=0), learnable(boxes, data.range))


def _grounds(scans: Scans, ids: Collection[str], config: Config) -> dict[str, np.ndarray]:
    """The planes to paste on: estimated for pasting anywhere, and else those that the data set has."""
    if not config.augment.paste.anywhere:
        given = {frame_id: scans.ground(frame_id) for frame_id in ids if config.augment.paste.on_ground}
        return {frame_id: plane for frame_id, plane in given.items() if plane is not None}
    # Imported here, since `check` and `evaluate` use this module and need no torch.
    from pcdet.ops.ground import ground_planes
    from pcdet.structures.batches import Frames

    planes = {}
    for frame_id in track(ids, "Finding the ground", unit="frame"):
        frames = Frames.pack([frame_id], [crop(scans.points(frame_id), config.data.range)])
        planes[frame_id] = ground_planes(frames)[0].numpy()
    return planes
