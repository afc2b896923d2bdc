"""Non-maximum suppression by rotated BEV overlap."""

import numpy as np
import torch
from torch import Tensor

from pcdet.ops.boxes import require_boxes
from pcdet.ops.geometry import overlaps_kept
from pcdet.ops.kernels import Kernel


@Kernel
def _suppress(frame: int, boxes: np.ndarray, counts: np.ndarray, threshold: float, kept: np.ndarray) -> None:
    found = 0
    for box in range(counts[frame]):
        if not overlaps_kept(boxes[frame], box, kept[frame], found, threshold):
            kept[frame, found] = box
            found += 1
            if found == kept.shape[1]:
                return


def nms(boxes: Tensor, counts: Tensor, threshold: float, keep: int) -> Tensor:
    """(frames, keep) positions of the survivors among each frame's first `counts` boxes, then -1.

    The (frames, n, 7) boxes come best first.
    """
    require_boxes(boxes, len(counts))
    kept = torch.full((len(boxes), keep), -1, device=boxes.device)
    if boxes.is_cuda:
        from pcdet.ops.cuda import greedy

        greedy.suppress(len(boxes), greedy.THREADS_PER_FRAME, boxes, counts, float(threshold), kept)
    else:
        _suppress(len(boxes), boxes, counts, float(threshold), kept)
    return kept
