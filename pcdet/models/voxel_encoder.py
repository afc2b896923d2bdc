"""SECOND's encoder: voxels through the sparse backbone, on our own kernels or on spconv's."""

from collections.abc import Iterable
from dataclasses import replace
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType
from typing import Any

import torch
from torch import Tensor, nn

from pcdet.config.data import DataConfig
from pcdet.config.model import SPARSE_STRIDE, SparseConfig, VoxelConfig
from pcdet.errors import UserError
from pcdet.extras import how_to_install
from pcdet.models.base import Encoder, Encoding
from pcdet.models.sparse_backbone import DOWNSAMPLING, FLATTENING, SparseBackbone, Volume, flatten
from pcdet.ops.norm import norm_relu
from pcdet.ops.sparse.sites import Sites, Window, site_key
from pcdet.ops.voxels import VoxelGrid, voxelise
from pcdet.structures.batches import Frames


class VoxelEncoder(Encoder):
    stride = SPARSE_STRIDE

    def __init__(
        self, voxels: VoxelConfig, sparse: SparseConfig, data: DataConfig, keeps_site_order: bool = False
    ) -> None:
        """Pooling sites in balls needs their order, since a full ball keeps its first points."""
        super().__init__()
        self._limits, self._backend, self._keeps_site_order = voxels, sparse.backend, keeps_site_order
        self.grid = VoxelGrid(data.range, voxels.size)
        self.sparse = SparseBackbone(sparse, data.point_columns, self.grid.shape)
        self.width = self.sparse.bev_width

    def forward(self, frames: Frames, dtype: torch.dtype) -> Encoding:
        max_voxels = self._limits.max_train if self.training else self._limits.max_test
        sites, voxels = voxelise(frames, self.grid, self._limits.max_points, max_voxels)
        sites = sites if self._keeps_site_order else replace(sites, arrival=None)
        if self._backend == "spconv" and voxels.is_cuda and len(sites):
            volumes = run_with_spconv(self.sparse, sites, voxels, dtype)
        else:
            volumes = self.sparse(sites, voxels, dtype)
        return Encoding(flatten(volumes[-1]), sites.per_frame() > 0, volumes)


@cache
def load_spconv() -> ModuleType:
    """spconv or, where it has no wheel, spconv-triton."""
    for package in ("spconv", "spconv_triton"):
        if find_spec(package):
            return import_module(f"{package}.pytorch")
    raise UserError(f"model.sparse.backend: spconv is not installed. {how_to_install('spconv')}")


@cache
def _convolution(inputs: int, outputs: int, window: Window, key: str) -> nn.Module:
    """It brings no weights of its own. Layers with one key share their neighbour table."""
    kind = load_spconv().SubMConv3d if window == Window() else load_spconv().SparseConv3d
    return kind(inputs, outputs, *map(list, window), bias=False, indice_key=key)


def _apply(layer: Any, x: Any, window: Window, key: str) -> Any:
    outputs, _, inputs = layer.weight.shape
    weight = layer.weight.to(x.features.dtype).unflatten(1, window.size)
    convolution = _convolution(inputs, outputs, window, key).train(torch.is_grad_enabled())
    x = torch.func.functional_call(convolution, {"weight": weight}, (x,))
    return x.replace_feature(norm_relu(x.features, layer.norm))


def run_with_spconv(backbone: SparseBackbone, sites: Sites, voxels: Tensor, dtype: torch.dtype) -> list[Volume]:
    """What `backbone(sites, voxels, dtype)` returns."""
    # spconv has no bfloat16, and float16 gradients would underflow.
    inner_dtype = torch.float32 if dtype == torch.float32 or torch.is_grad_enabled() else torch.float16
    x = load_spconv().SparseConvTensor(voxels, sites.coordinates().int(), list(sites.shape), sites.frames)
    volumes = []
    layers: Iterable[tuple[Any, Any]] = zip([*backbone.entries, backbone.exit], [*backbone.stages, []], strict=True)
    for level, (window, (entry, stage)) in enumerate(zip([Window(), *DOWNSAMPLING, FLATTENING], layers, strict=True)):
        x = _apply(entry, x, window, f"into{level}" if level else "within0")
        x = x.replace_feature(x.features.to(inner_dtype))
        for layer in stage:
            x = _apply(layer, x, Window(), f"within{level}")
        shape = window.output_shape(sites.shape)
        keys, order = site_key(*x.indices.long().unbind(1), shape).sort()
        if level:
            # spconv's own order depends on its build, and would change what ball pooling sees.
            sites = sites.convolved(window)[0] if sites.arrival else Sites(keys, shape, sites.frames)
        volumes.append(Volume(sites, x.features[order].to(dtype)))
    return volumes
