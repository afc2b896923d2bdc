"""The second stage's network: shared layers, a confidence branch and perhaps a box branch."""

from collections.abc import Callable
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pcdet.config.model import RoiConfig
from pcdet.models.layers import ROW_BY_ROW, Layer, Layers, drop
from pcdet.models.losses import smooth_l1
from pcdet.ops.boxes import place_in, unit_lattice
from pcdet.ops.norm import norm_relu
from pcdet.ops.residuals import decode_locally
from pcdet.structures.outputs import Candidates, LossTerm, Refinement, RoiTargets, Tap


def _tapped(layer: Layer, x: Tensor) -> tuple[Tensor, Tap]:
    linear = ROW_BY_ROW.convolve(x.flatten(0, 1), layer.weight).unflatten(0, x.shape[:2])
    return norm_relu(linear.flatten(0, 1), layer.norm).unflatten(0, x.shape[:2]), Tap(x, linear)


def _branch(layers: Layers, x: Tensor, dropout: Callable[[Tensor], Tensor]) -> tuple[Tensor, list[Tap]]:
    taps = []
    for position, layer in enumerate(layers):
        x, tap = _tapped(layer, x)
        x = dropout(x) if position == 0 else x
        taps.append(tap)
    return x, taps


class RoiHead(nn.Module):
    def __init__(self, config: RoiConfig, inputs: int, dropout: float, refines_boxes: bool) -> None:
        super().__init__()
        self.dropout = dropout
        self.shared = Layers.of_widths(inputs, config.shared_widths)
        self.confidence = Layers.of_widths(config.shared_widths[-1], config.confidence_widths)
        self.confidence_output = nn.Linear(config.confidence_widths[-1], 1)
        self.box = Layers.of_widths(config.shared_widths[-1], config.box_widths) if refines_boxes else Layers()
        self.box_output = nn.Linear(config.box_widths[-1], 7) if refines_boxes else None
        for name, parameter in self.named_parameters():
            if name == "box_output.weight":
                nn.init.normal_(parameter, std=0.001)
            elif parameter.dim() > 1:
                nn.init.xavier_normal_(parameter.flatten(1))
            elif name.endswith("bias"):
                nn.init.zeros_(parameter)

    def embed(self, pooled: Tensor) -> Tensor:
        """The first shared layer, on (frames, R, samples × width). It is nearly all of the head's work."""
        return self.shared[0](pooled.flatten(0, 1)).float().unflatten(0, pooled.shape[:2])

    def forward(self, features: Tensor, generator: torch.Generator | None) -> Refinement:
        dropout = partial(drop, share=self.dropout, generator=generator, alike=not self.training)
        shared, taps = [features], []
        for layer in list(self.shared)[1:]:
            x, tap = _tapped(layer, dropout(shared[-1]))
            shared.append(x)
            taps.append(tap)
        hidden, confidence_taps = _branch(self.confidence, shared[-1], dropout)
        residuals = self.box_output(_branch(self.box, shared[-1], dropout)[0]) if self.box_output else None
        # A head with one shared layer has none after the trunk, and the next layer stands in.
        shared_tap = taps[-1] if taps else confidence_taps[0]
        logits = self.confidence_output(hidden)[..., 0]
        return Refinement(logits, residuals, tuple(shared), {"shared": shared_tap, "confidence": confidence_taps[-1]})


def roi_losses(candidates: Candidates, refinement: Refinement, targets: RoiTargets) -> dict[str, LossTerm]:
    confidence = F.binary_cross_entropy_with_logits(refinement.confidence_logits, targets.confidence, reduction="none")
    terms = {"roi_confidence": LossTerm((confidence * candidates.valid).sum(1), candidates.valid.sum(1))}
    if refinement.residuals is None:
        return terms

    # Masked before decoding: a wild background box could overflow, and zero times infinity is no number.
    residuals = refinement.residuals * targets.foreground[..., None]
    corners = unit_lattice(2, 0.5, residuals.device)
    predicted, true = place_in(decode_locally(residuals, candidates.boxes), corners), place_in(targets.boxes, corners)
    # Reversing the four upright edges swaps each with the one across the box.
    half_turned = true.unflatten(-2, (4, 2)).flip(-3).flatten(-3, -2)
    distances = torch.minimum((predicted - true).norm(dim=-1), (predicted - half_turned).norm(dim=-1))
    per_roi = {
        "roi_box": smooth_l1(residuals - targets.residuals).sum(-1),
        "roi_corner": smooth_l1(distances, 1).mean(-1),
    }
    count = targets.foreground.sum(1)
    return terms | {name: LossTerm((loss * targets.foreground).sum(1), count) for name, loss in per_roi.items()}
