"""A small data set in KITTI's layout that needs no download."""

import logging

from pcdet.config.data import KittiConfig
from pcdet.datasets.kitti import Kitti
from pcdet.datasets.simulator import DEFAULT_FRAMES
from pcdet.datasets.simulator.writing import is_vacant, write_dataset

logger = logging.getLogger(__name__)


class Simulated(Kitti):
    """Ray-casts itself into `data.root` on first use. The run's seed has no part in that: all runs share the data."""

    name = "simulated"

    def __init__(self, config: KittiConfig) -> None:
        if is_vacant(config.root):
            write_dataset(config.root, DEFAULT_FRAMES, seed=0)
        super().__init__(config)
        if not self.simulated:
            logger.info("%s already holds data that is not simulated: reading it as KITTI.", config.root)
