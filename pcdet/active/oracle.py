"""The only way to the labels of the training split."""

import math
from collections.abc import Iterable

from pcdet.datasets.base import Dataset
from pcdet.structures.boxes import OTHER_CLASS, Labels


class Oracle:
    """Plays the annotator with a data set's own labels. It opens those of a frame only to sell them."""

    def __init__(self, dataset: Dataset) -> None:
        self._dataset = dataset

    def sell(self, ids: Iterable[str], box_limit: float = math.inf) -> dict[str, Labels]:
        """Whole frames in order, up to and including the one whose boxes reach the limit."""
        sold, boxes = {}, 0
        for frame_id in ids:
            sold[frame_id] = labels = self._dataset.labels(frame_id)
            boxes += int((labels.classes != OTHER_CLASS).sum())
            if boxes >= box_limit:
                break
        return sold
