"""The frames that are timed: a KITTI folder's own, thinned to a tenth, or ten laid over each other."""

from dataclasses import dataclass

import numpy as np

from pcdet.config.schema import Config
from pcdet.datasets.base import Scans, open_dataset
from pcdet.datasets.samples import crop
from pcdet.structures.batches import Frames
from pcdet.structures.boxes import Labels

SIZES = {"small": 0.1, "KITTI": 1, "10×": 10}
_MOST_FRAMES = 240


class _Resized(Scans):
    def __init__(self, scans: Scans, ids: list[str], factor: float) -> None:
        self._scans, self._ids, self._factor = scans, ids, factor

    def points(self, frame_id: str) -> np.ndarray:
        if self._factor <= 1:
            return self._scans.points(frame_id)[:: round(1 / self._factor)]
        first, count = self._ids.index(frame_id), round(self._factor)
        others = (first + np.arange(count) * max(len(self._ids) // count, 1)) % len(self._ids)
        return np.concatenate([self._scans.points(self._ids[other]) for other in others])

    def ground(self, frame_id: str) -> np.ndarray | None:
        return self._scans.ground(frame_id)


@dataclass(frozen=True)
class Workload:
    size: str
    config: Config
    scans: Scans
    labels: dict[str, Labels]

    @classmethod
    def of(cls, config: Config, size: str) -> "Workload":
        dataset = open_dataset(config.data)
        ids = dataset.ids("train")[:_MOST_FRAMES]
        return cls(
            size, config, _Resized(dataset.scans, ids, SIZES[size]), {name: dataset.labels(name) for name in ids}
        )

    def ids(self, count: int) -> list[str]:
        """Spread evenly over the frames, and repeated if those are too few."""
        ids = list(self.labels)
        return [ids[index * max(len(ids) // count, 1) % len(ids)] for index in range(count)]

    def frames(self, count: int) -> Frames:
        ids = self.ids(count)
        return Frames.pack(ids, [crop(self.scans.points(name), self.config.data.range) for name in ids])


def voxel_limits(size: str) -> list[str]:
    """Settings under which a detector sees all of a cloud of that size."""
    factor = max(round(SIZES[size]), 1)
    return [f"model.voxels.max_train={16_000 * factor}", f"model.voxels.max_test={40_000 * factor}"]
