"""LLAL's loss module: a small network that ranks frames by the detector's loss, from the head's activations."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from pcdet.models.layers import seeded


class LossPredictor(nn.Module):
    def __init__(self, widths: Sequence[int], candidate_count: int) -> None:
        super().__init__()
        self.taps = nn.ModuleList(nn.Linear(width, 1, bias=False) for width in widths)
        self.norm = nn.BatchNorm1d(len(widths), momentum=1)
        self.output = nn.Linear(candidate_count * len(widths), 1, bias=False)

    def forward(self, activations: Sequence[Tensor], valid: Tensor) -> Tensor:
        """(frames,), from each shared layer's (frames, R, width)."""
        values = torch.cat([tap(layer) for tap, layer in zip(self.taps, activations, strict=True)], -1)
        if self.training:  # Padding stays out of the statistics.
            values = values.index_put((valid,), self.norm(values[valid]))
        else:
            values = self.norm(values.flatten(0, 1)).view_as(values)
        return self.output((values.relu() * valid[..., None]).flatten(1))[:, 0]


def ranking_loss(predicted: Tensor, true: Tensor) -> Tensor:
    """A hinge on the order of neighbouring frames. An odd one is dropped."""
    predicted_gaps, true_gaps = (values[:-1:2] - values[1::2] for values in (predicted, true))
    return (1 - true_gaps.sign() * predicted_gaps).relu().mean()


def train_loss_predictor(
    activations: Sequence[Tensor],
    valid: Tensor,
    losses: Tensor,
    epochs: int,
    batch_size: int,
    learning_rate: float,
    rng: np.random.Generator,
) -> LossPredictor:
    with seeded(int(rng.integers(2**63))):
        predictor = LossPredictor([layer.shape[-1] for layer in activations], valid.shape[1]).to(valid.device)
    optimiser = torch.optim.Adam(predictor.parameters(), learning_rate)
    with torch.enable_grad():
        for _ in range(epochs):
            for batch in torch.from_numpy(rng.permutation(len(losses))).split(batch_size):
                if len(batch) > 1:
                    optimiser.zero_grad()
                    predicted = predictor([layer[batch] for layer in activations], valid[batch])
                    ranking_loss(predicted, losses[batch]).backward()
                    optimiser.step()
    predictor.requires_grad_(False)
    predictor(activations, valid)  # Leaves BatchNorm with the statistics of the whole set.
    return predictor.eval()
