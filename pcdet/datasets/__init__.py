"""Scans and their labels, and the augmentation of both."""

from typing import TYPE_CHECKING

from pcdet.registry import Registry

if TYPE_CHECKING:
    from pcdet.config.schema import DataConfig
    from pcdet.datasets.base import Dataset

DATASETS: "Registry[Dataset]" = Registry("data set", __name__, ["kitti", "custom", "simulated", "waymo"])


def open_dataset(config: "DataConfig") -> "Dataset":
    return DATASETS[config.name](config)
