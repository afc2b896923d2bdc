"""The 3D backbone: four stages of sparse convolutions, flattened into a bird's-eye map."""

from dataclasses import dataclass
from itertools import pairwise

import torch
from torch import Tensor, nn

from pcdet.config.model import SparseConfig
from pcdet.models.bev_backbone import BevMap
from pcdet.models.layers import Layers, backbone_layer
from pcdet.ops.sparse.cells import lay_out
from pcdet.ops.sparse.sites import Sites, Triple, Window

HALVING = Window(stride=(2, 2, 2))
DOWNSAMPLING = (HALVING, HALVING, HALVING._replace(padding=(0, 1, 1)))
FLATTENING = Window(size=(3, 1, 1), stride=(2, 1, 1), padding=(0, 0, 0))


@dataclass(frozen=True, eq=False)
class Volume:
    sites: Sites
    features: Tensor


class SparseBackbone(nn.Module):
    def __init__(self, config: SparseConfig, inputs: int, shape: Triple) -> None:
        super().__init__()
        first, *later = config.widths
        self.entries = nn.ModuleList(backbone_layer(*widths, 27) for widths in pairwise((inputs, *config.widths)))
        self.stages = nn.ModuleList(
            Layers(backbone_layer(width, width, 27) for _ in range(depth))
            for width, depth in [(first, 1), *((width, 2) for width in later)]
        )
        self.exit = backbone_layer(config.widths[-1], config.out_width, FLATTENING.taps)
        for window in (*DOWNSAMPLING, FLATTENING):
            shape = window.output_shape(shape)
        self.bev_width = shape[0] * config.out_width

    def forward(self, sites: Sites, voxels: Tensor, dtype: torch.dtype) -> list[Volume]:
        """Each stage's output, then the flattened volume."""
        # Every table is built first, so that a GPU waits for the host before the heavy work and not during it.
        levels, within, between = [sites], [], []
        for window in (*DOWNSAMPLING, FLATTENING):
            within.append(levels[-1].submanifold())
            coarser, wiring = levels[-1].convolved(window)
            levels.append(coarser)
            between.append(wiring)
        *into_stages, into_exit = within[0], *between

        # The voxels hold coordinates, which bfloat16 would round to half a metre, so the first layer is float32.
        x, outputs = voxels, []
        for entry, into, stage, inside in zip(self.entries, into_stages, self.stages, within, strict=True):
            x = stage(entry(x, into).to(dtype), inside)
            outputs.append(x)
        outputs.append(self.exit(x, into_exit))
        return [Volume(*pair) for pair in zip(levels, outputs, strict=True)]


def flatten(volume: Volume) -> BevMap:
    """Channel c at height level k becomes channel c × levels + k."""
    sites, features = volume.sites, volume.features
    depth, height, width = sites.shape
    cells, row_of_site = lay_out(sites.keys // depth, (sites.frames, height, width))
    stacked = features.new_zeros(cells.rows, features.shape[1], depth)
    stacked[row_of_site, :, sites.keys % depth] = features
    return BevMap(((stacked.flatten(1), cells),))
