"""A tiny untrained detector and a few simulated frames, on which any strategy runs in a moment."""

from collections.abc import Mapping
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self

import numpy as np
import torch

from pcdet.config.loading import without_foreign_keys
from pcdet.config.schema import Config, StrategyConfig
from pcdet.datasets.base import Scans, open_dataset
from pcdet.datasets.samples import crop
from pcdet.datasets.simulator.writing import write_dataset
from pcdet.models.base import Detector, build_detector
from pcdet.runs.selection import Selection
from pcdet.strategies.selecting import select_frames
from pcdet.structures.batches import Frames
from pcdet.structures.boxes import Labels

POOL_SIZE, LABELLED_SIZE = 12, 3

_SIZES = {"Car": (3.9, 1.6, 1.56), "Pedestrian": (0.8, 0.6, 1.73), "Cyclist": (1.76, 0.6, 1.73)}
_BALLS = [{"radius": 1.6, "samples": 4, "widths": [8]}]
_MODEL = {
    "voxels": {"size": [0.2, 0.2, 0.1]},
    "sparse": {"widths": [8, 8, 8, 8], "out_width": 8},
    "bev": [{"width": 16, "stride": 1, "layers": 0, "up_stride": 1, "up_width": 16}],
    "anchors": {name: {"size": size, "bottom": -1.7} for name, size in _SIZES.items()},
    "proposals": {"top": 32, "iou": 0.3, "keep": 12},
    "keypoints": {"count": 64, "width": 16, "foreground_widths": [16], "sources": {"points": _BALLS}},
    "roi": {
        "grid": 2,
        "balls": _BALLS,
        **{f"{part}_widths": [16, 16] for part in ("shared", "confidence", "box")},
        "train_proposals": {"top": 32, "iou": 0.8, "keep": 16},
        "sampling": {"count": 8},
    },
    "min_score": 0.3,
}


@dataclass(frozen=True)
class HeldScans(Scans):
    clouds: Mapping[str, np.ndarray]

    def points(self, frame_id: str) -> np.ndarray:
        return self.clouds[frame_id]


@dataclass(frozen=True, eq=False)
class Rig:
    config: Config
    detector: Detector
    scans: Scans
    pool_ids: list[str]
    labelled: Mapping[str, Labels]

    def select(self, count: int) -> Selection:
        return select_frames(self.config, self.detector, self.scans, self.pool_ids, self.labelled, count, round_index=1)

    def frames(self, ids: list[str]) -> Frames:
        return Frames.pack(ids, [crop(self.scans.points(frame_id), self.config.data.range) for frame_id in ids])

    def with_settings(self, **settings: Any) -> Self:
        return replace(self, config=self.config.model_copy(update=settings))

    def with_strategy(self, name: str, **options: Any) -> Self:
        strategy = StrategyConfig(name=name, **options)
        return self.with_settings(active=self.config.active.model_copy(update={"strategy": strategy}))

    def with_clouds(self, clouds: Mapping[str, np.ndarray]) -> Self:
        held = {frame_id: self.scans.points(frame_id) for frame_id in (*self.pool_ids, *self.labelled)}
        return replace(self, scans=HeldScans({**held, **clouds}))

    def blind_to(self, class_name: str) -> Self:
        detector, classes = deepcopy(self.detector), self.config.data.classes
        detector.get_parameter("dense_head.classifier.bias").data.view(-1, len(classes))[
            :, classes.index(class_name)
        ] = -50
        return replace(self, detector=detector)

    def blind(self) -> Self:
        detector = deepcopy(self.detector)
        detector.config = detector.config.model_copy(update={"min_score": 1.0})
        return replace(self, detector=detector)


@cache
def build_rig(model_name: str) -> Rig:
    """Shared by all callers: change only copies of it."""
    data = {"name": "kitti", "root": Path(_data_folder().name), "classes": list(_SIZES)}
    config = Config.model_validate(
        {
            "data": data | {"range": [0, -12.8, -3, 25.6, 12.8, 1]},
            "model": without_foreign_keys({"model": _MODEL | {"name": model_name}})["model"],
            "device": "cpu",
            "precision": "fp32",
            "inference_batch_size": 12,
        }
    )
    dataset = open_dataset(config.data)
    ids = dataset.ids("train")
    labelled = {frame_id: dataset.labels(frame_id) for frame_id in ids[POOL_SIZE:]}
    rig = Rig(config, build_detector(config), dataset.scans, ids[:POOL_SIZE], labelled).with_clouds({})
    _wake(rig.detector, rig.frames(ids))
    return rig


@cache
def _data_folder() -> TemporaryDirectory:
    folder = TemporaryDirectory()
    write_dataset(Path(folder.name), (POOL_SIZE + LABELLED_SIZE) * 4 // 3, seed=0)
    return folder


@torch.no_grad()
def _wake(detector: Detector, frames: Frames) -> None:
    """Untrained, a detector says nearly the same of every place. With real BatchNorm statistics, its answers vary."""
    for module in detector.modules():
        if isinstance(module, torch.nn.BatchNorm1d):
            module.momentum = 1.0
    detector.get_parameter("dense_head.classifier.bias").fill_(-1)
    detector.train()(frames)
    detector.eval()
