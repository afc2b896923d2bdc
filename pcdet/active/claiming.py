"""Beginning or resuming a run on a data set."""

import logging
from contextlib import AbstractContextManager
from pathlib import Path

import numpy as np

from pcdet.config.data import CustomConfig
from pcdet.config.schema import Config
from pcdet.datasets.base import Dataset
from pcdet.datasets.custom import Custom
from pcdet.models.detectors import Second
from pcdet.runs.folder import claim
from pcdet.runs.manifest import Command, Manifest
from pcdet.runs.migration import read_manifest
from pcdet.runs.rounds import Round, has_trained
from pcdet.structures.boxes import OTHER_CLASS
from pcdet.survey.grid import Grid

logger = logging.getLogger(__name__)


def describe(command: Command, config: Config, dataset: Dataset) -> Manifest:
    if command == "train-active" and isinstance(dataset, Custom) and config.data.asks_people:
        return Manifest.of(
            command, config.changed("data", imports=None), None, dataset.splits["val"], dataset.simulated
        )
    return Manifest.of(command, config, dataset.ids("train"), dataset.ids("val"), dataset.simulated)


def claim_run(folder: Path, command: Command, config: Config, dataset: Dataset) -> AbstractContextManager[Manifest]:
    listed = dataset.splits["val"] if isinstance(dataset, Custom) and dataset.config.val_ids else ()
    return claim(folder, describe(command, config, dataset), listed)


def with_fitted_range(config: Config, dataset: Dataset, run: Path) -> Config:
    """Widen the range that `init` chose until it covers people's labels, unless the run has trained on one already."""
    data, model = config.data, config.model
    if not (isinstance(data, CustomConfig) and isinstance(model, Second) and data.range == data.provisional_range):
        return config
    if has_trained(Round(run, 0).folder):
        return config.changed("data", range=read_manifest(run).config.data.range)
    ids = filter(dataset.has_labels, dataset.ids("train") + dataset.ids("val"))
    centres = [labels.geometry[labels.classes != OTHER_CLASS, :3] for labels in map(dataset.labels, ids)]
    grid = Grid(data.range, model.voxels.size).covering(np.concatenate([np.empty((0, 3)), *centres]), model.bev_stride)
    if grid.range != data.range:
        logger.info("Widening data.range to %s, which covers the labels.", list(grid.range))
    return config.changed("data", range=grid.range)
