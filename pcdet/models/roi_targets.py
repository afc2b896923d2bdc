"""What a second stage should learn from each RoI, and which RoIs it trains on."""

import torch
from torch import Tensor

from pcdet.config.model import RoiSamplingConfig
from pcdet.ops.boxes import iou_3d, take
from pcdet.ops.residuals import encode_locally
from pcdet.structures.batches import Targets
from pcdet.structures.outputs import RoiTargets


def best_match(boxes: Tensor, classes: Tensor, targets: Targets) -> tuple[Tensor, Tensor]:
    """Each RoI's greatest 3D IoU with a true box of its class, and that box's row."""
    return torch.where(classes[..., None] == targets.classes[:, None], iou_3d(boxes, targets.boxes), 0).max(-1)


def assign_rois(boxes: Tensor, classes: Tensor, targets: Targets, config: RoiSamplingConfig) -> RoiTargets:
    iou, rows = best_match(boxes, classes, targets)
    truth, foreground = take(targets.boxes, rows), iou > config.foreground_iou
    low, high = config.confidence_ramp
    confidence = ((iou - low) / (high - low)).clamp(0, 1)
    return RoiTargets(
        truth, iou, confidence, foreground, torch.where(foreground[..., None], encode_locally(truth, boxes), 0)
    )


def sample_rois(iou: Tensor, valid: Tensor, config: RoiSamplingConfig, generator: torch.Generator) -> Tensor:
    """(frames, count) rows: foreground, then hard background, then easy. A group that is too small repeats.

    The frames of a batch share their random numbers, so that a frame's sample does not depend on its neighbours.
    """
    # Groups are numbered in that order from 0, and padding is 3. Sorting lays them end to end, each shuffled.
    group = torch.where(valid, (iou < config.foreground_iou).long() + (iou < config.hard_iou), 3)
    shuffle = torch.rand(iou.shape[1], generator=generator, device=iou.device)
    by_group = (group + shuffle / 2).argsort(dim=1, stable=True)
    sizes = (group[..., None] == torch.arange(3, device=iou.device)).sum(1)
    foreground, hard, easy = sizes.unbind(1)

    capped = foreground.clamp(max=round(config.foreground_share * config.count))
    foreground_slots = torch.where(hard + easy > 0, capped, config.count)
    rest = config.count - foreground_slots
    hard_slots = torch.where(easy > 0, torch.minimum((rest * config.hard_share).long(), hard), rest)

    # Each slot takes a member of its group, going round that group as often as it must.
    slot = torch.arange(config.count, device=iou.device)
    slot_group = (slot >= foreground_slots[:, None]).long() + (slot >= (foreground_slots + hard_slots)[:, None])
    first, size = (sizes.cumsum(1) - sizes).gather(1, slot_group), sizes.gather(1, slot_group)
    return by_group.gather(1, first + slot % size.clamp(min=1))
