"""KECOR's stand-in for the detector: a small network whose tangent kernel says how alike two frames teach."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from pcdet.models.layers import seeded

HIDDEN_WIDTHS = (512, 100)


class Proxy(nn.Module):
    """From a frame's flattened embeddings to its candidates' targets."""

    def __init__(self, in_width: int, out_width: int, sketch_width: int, seed: int) -> None:
        super().__init__()
        widths = list(pairwise((in_width, *HIDDEN_WIDTHS, out_width)))

        def gaussian(columns: int) -> nn.Parameter:
            return nn.Parameter(torch.randn(sketch_width, columns) / sketch_width**0.5, requires_grad=False)

        with seeded(seed):
            self.layers = nn.ModuleList(nn.Linear(inputs, outputs) for inputs, outputs in widths)
            self.input_sketches = nn.ParameterList(gaussian(inputs + 1) for inputs, _ in widths)
            self.gradient_sketches = nn.ParameterList(gaussian(outputs) for _, outputs in widths)

    def forward(self, embeddings: Tensor) -> tuple[list[Tensor], list[Tensor]]:
        """Each layer's inputs, and each layer's outputs. The last of those is the prediction."""
        inputs, outputs = [embeddings], [self.layers[0](embeddings)]
        for layer in self.layers[1:]:
            inputs.append(functional.silu(outputs[-1]))
            outputs.append(layer(inputs[-1]))
        return inputs, outputs

    @torch.enable_grad()
    def fit(self, embeddings: Tensor, targets: Tensor, steps: int, learning_rate: float) -> None:
        optimiser = torch.optim.Adam(self.layers.parameters(), learning_rate, fused=True)
        for _ in range(steps):
            functional.mse_loss(self(embeddings)[1][-1], targets).backward()
            optimiser.step()
            optimiser.zero_grad()

    def features(self, embeddings: Tensor) -> Tensor:
        """(frames, sketch width), whose dot products estimate the tangent kernel of the summed outputs."""
        with torch.enable_grad():
            inputs, outputs = self(embeddings)
            gradients = torch.autograd.grad(outputs[-1].sum(), outputs)
        terms = [
            # The last column meets the 1 that stands for the bias.
            functional.linear(layer_input.detach(), p[:, :-1], p[:, -1]).double() * (gradient @ q.T)
            for layer_input, gradient, p, q in zip(
                inputs, gradients, self.input_sketches, self.gradient_sketches, strict=True
            )
        ]
        return torch.stack(terms).sum(0) * terms[0].shape[1] ** 0.5
