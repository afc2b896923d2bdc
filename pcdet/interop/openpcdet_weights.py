"""OpenPCDet's tensors under our names and in our layouts."""

import re
from collections.abc import Mapping
from typing import Any

from torch import Tensor

from pcdet.errors import UserError

_IGNORED = re.compile(r"global_step|roi_head\.loss_net\..*")
_LAYER_PART = re.compile(r"(.*?)\.(weight|bias|norm\..*)")
_ANCHOR_OUTPUTS = {"classifier": "conv_cls", "box": "conv_box", "direction": "conv_dir_cls"}


def _their_module(ours: str, config: Any) -> tuple[str, int | None]:
    """Where one of our modules starts in their nested lists of convolution, BatchNorm, ReLU and dropout."""
    confidence = "iou_layers" if config.name == "second_iou" else "cls_layers"
    branches = {"confidence": f"roi_head.{confidence}", "box": "roi_head.reg_layers"}
    match ours.split("."):
        case ["encoder", "sparse", "entries", "0"]:
            return "backbone_3d.conv_input", 0
        case ["encoder", "sparse", "entries", stage]:
            return f"backbone_3d.conv{int(stage) + 1}.0", 0
        case ["encoder", "sparse", "stages", stage, layer]:
            return f"backbone_3d.conv{int(stage) + 1}.{int(layer) + (stage != '0')}", 0
        case ["encoder", "sparse", "exit"]:
            return "backbone_3d.conv_out", 0
        case ["backbone", "blocks", block, layer]:
            return f"backbone_2d.blocks.{block}", 1 + 3 * int(layer)
        case ["backbone", "ups", block]:
            return f"backbone_2d.deblocks.{block}", 0
        case ["dense_head", output]:
            return f"dense_head.{_ANCHOR_OUTPUTS[output]}", None
        case ["roi_head", "pooling", "keypoints", "pools", source, "mlps", ball, layer]:
            stages = sorted(name for name, balls in config.keypoints.sources.items() if balls and name != "points")
            pool = "SA_rawpoints" if source == "points" else f"SA_layers.{stages.index(source)}"
            return f"pfe.{pool}.mlps.{ball}", 3 * int(layer)
        case ["roi_head", "pooling", "keypoints", "fusion"]:
            return "pfe.vsa_point_feature_fusion", 0
        case ["roi_head", "pooling", "keypoints", "foreground", layer]:
            return "point_head.cls_layers", 3 * int(layer)
        case ["roi_head", "pooling", "keypoints", "foreground_output"]:
            return "point_head.cls_layers", 3 * len(config.keypoints.foreground_widths)
        case ["roi_head", "pooling", "grid", "mlps", ball, layer]:
            return f"roi_head.roi_grid_pool_layer.mlps.{ball}", 3 * int(layer)
        case ["roi_head", "shared", layer]:
            return "roi_head.shared_fc_layer", (4 if config.dropout else 3) * int(layer)
        case ["roi_head", branch, layer]:
            return branches[branch], 3 * int(layer) + (layer != "0")
        case ["roi_head", output]:
            branch = output.removesuffix("_output")
            return branches[branch], 3 * len(getattr(config.roi, f"{branch}_widths")) + 1
    raise UserError(f"OpenPCDet has no counterpart of {ours}.")


def their_name(ours: str, config: Any) -> str:
    if not (parts := _LAYER_PART.fullmatch(ours)):
        raise UserError(f"OpenPCDet has no counterpart of {ours}.")
    module, position = _their_module(parts[1], config)
    if position is None:
        return f"{module}.{parts[2]}"
    return f"{module}.{position + parts[2].startswith('norm.')}.{parts[2].removeprefix('norm.')}"


def _sparse_axes(state: Mapping[str, Tensor]) -> tuple[int, ...]:
    """The permutation to (out, z, y, x, in). spconv has stored three orders, and one layer tells them apart."""
    first = state.get("backbone_3d.conv_out.0.weight")
    if first is None or first.dim() != 5 or first.shape[1:4] == (3, 1, 1):
        return 0, 1, 2, 3, 4
    outputs = state.get("backbone_3d.conv_out.1.weight", first)
    return (4, 0, 1, 2, 3) if first.shape[4] == len(outputs) else (3, 0, 1, 2, 4)


def _our_layout(ours: str, tensor: Tensor, sparse_axes: tuple[int, ...], config: Any) -> Tensor:
    if tensor.dim() == 5:
        return tensor.permute(sparse_axes).flatten(1, 3)
    if tensor.dim() == 4 and ours.startswith("backbone."):
        return tensor.permute((1, 2, 3, 0) if ours.startswith("backbone.ups") else (0, 2, 3, 1)).flatten(1, 2)
    if ours == "roi_head.shared.0.weight" and tensor.dim() == 3:
        samples = config.roi.grid ** (2 if config.name == "second_iou" else 3)
        if tensor.shape[1] % samples == 0:
            # They flatten pooled features channel by channel, and we sample by sample.
            return tensor.view(len(tensor), -1, samples).transpose(1, 2).flatten(1)
    return tensor


def translate_fitting(state: Mapping[str, Tensor], expected: Mapping[str, Tensor], config: Any) -> dict[str, Tensor]:
    """Those tensors of `expected` that an OpenPCDet `model_state` has in a shape that fits."""
    sparse_axes, translated = _sparse_axes(state), {}
    for ours, wanted in expected.items():
        if isinstance(tensor := state.get(their_name(ours, config)), Tensor):
            tensor = _our_layout(ours, tensor, sparse_axes, config)
            if tensor.squeeze().shape == wanted.squeeze().shape:
                translated[ours] = tensor.reshape(wanted.shape)
    return translated


def translate_weights(state: Mapping[str, Tensor], expected: Mapping[str, Tensor], config: Any) -> dict[str, Tensor]:
    """A state dictionary like `expected`, filled from an OpenPCDet `model_state`."""
    remedy = "Use the config that the checkpoint was trained with."
    names = {ours: their_name(ours, config) for ours in expected}
    translated = translate_fitting(state, expected, config)
    for ours, theirs in names.items():
        if not isinstance(state.get(theirs), Tensor):
            raise UserError(f"The tensor {theirs} is missing. {remedy}")
        if ours not in translated:
            raise UserError(
                f"The tensor {theirs} has the shape {list(state[theirs].shape)}, which does not fit. {remedy}"
            )
    if extra := sorted(name for name in state.keys() - names.values() if not _IGNORED.fullmatch(name)):
        raise UserError(
            f"The tensor {extra[0]} and {len(extra) - 1} more have no place in this {config.name}. {remedy}"
        )
    return translated
