"""Settings that are each valid, but do not fit together."""

import math
from collections.abc import Collection, Iterator
from difflib import get_close_matches

from pcdet.config.model import SPARSE_STRIDE
from pcdet.config.problems import Problem
from pcdet.config.schema import Config
from pcdet.errors import suggest

MAX_GRID = (8192, 8192, 512)
"""Voxels along x, y and z."""
MIN_HEIGHT = 24
"""Voxels along z: with one more, three halvings leave the three levels that the last sparse layer spans."""
MAX_PASTED = 2500
"""Objects tried in a frame when pasting anywhere. Every pair of them is tested for overlap."""

_GRID_KEYS = ("data.range", "model.voxels.size")


def conflicts(config: Config, listed_classes: Collection[str]) -> Iterator[Problem]:
    """`listed_classes` are those of every file involved, overridden or not: none of them is a slip of the pen."""
    yield from _bounds(config)
    yield from _classes(config, listed_classes)
    yield from _grid(config)
    yield from _pasting(config)
    yield from _frame_limits(config)
    yield from _validation_split(config)
    if config.model.name == "pv_rcnn":
        yield from _pv_rcnn(config)


def _bounds(config: Config) -> Iterator[Problem]:
    for key, (low, high) in {
        "augment.rotation": config.augment.rotation,
        "augment.scale": config.augment.scale,
    }.items():
        if low > high:
            yield Problem.of(f"{key} runs from {low:g} down to {high:g}. Put the lower bound first.", key)
    key = "model.roi.sampling.confidence_ramp"
    low, high = config.model.roi.sampling.confidence_ramp
    if low >= high:
        yield Problem.of(f"{key} must rise, but runs from {low:g} to {high:g}.", key)
    for name, anchor in config.model.anchors.items():
        if anchor.negative_iou > anchor.positive_iou:
            keys = [f"model.anchors.{name}.{side}_iou" for side in ("negative", "positive")]
            yield Problem.of(f"{keys[0]} must not exceed {keys[1]}, which is {anchor.positive_iou:g}.", *keys)


def _pasting(config: Config) -> Iterator[Problem]:
    paste = config.augment.paste
    if paste.anywhere and (count := sum(map(paste.count_of, config.data.classes))) > MAX_PASTED:
        keys = "augment.paste.counts", "augment.paste.default_count"
        text = f"{' and '.join(keys)} ask for {count:,} objects in a frame, but the limit is {MAX_PASTED:,}."
        yield Problem.of(text, *keys)


def _frame_limits(config: Config) -> Iterator[Problem]:
    for name in "train_frames", "val_frames":
        if getattr(config.data, name) and config.data.asks_people:
            text = f"data.{name} would set aside labels that people have made. Unset it, or data.labelled_by_people."
            yield Problem.of(text, f"data.{name}")


def _validation_split(config: Config) -> Iterator[Problem]:
    data = config.data
    if data.val_last and (data.val_ids or data.name != "custom"):
        text = "data.val_last is for custom data that has no list of validation frames. Unset it, or data.val_ids."
        yield Problem.of(text, "data.val_last")
    if data.val_gap and not data.val_last:
        yield Problem.of("data.val_gap needs data.val_last. Set that, or unset the gap.", "data.val_gap")
    if data.min_points and data.name in ("kitti", "simulated", "waymo"):
        text = f"data.min_points is for plain AP, but {data.name} data has a metric of its own. Unset it."
        yield Problem.of(text, "data.min_points")


def _classes(config: Config, listed_classes: Collection[str]) -> Iterator[Problem]:
    classes, anchors, paste = config.data.classes, config.model.anchors, config.augment.paste
    if len({name.lower() for name in classes}) < len(classes):
        yield Problem.of("data.classes names a class twice. Keep one.", "data.classes")
    for name in classes:
        if not name.strip() or not name.isprintable():
            yield Problem.of(f"data.classes holds {name!r:.60}. Give each class a name on one line.", "data.classes")
        elif name not in anchors:
            hint = f" {suggest(name, anchors)}" if anchors else ""
            text = f"the class '{name}' in data.classes has no anchor.{hint} Or add model.anchors.{name}."
            yield Problem.of(text, "data.classes", "model.anchors")
    spelt_right = {*classes, *listed_classes}
    for name in anchors:
        if name not in spelt_right and get_close_matches(name.lower(), map(str.lower, classes), cutoff=0.75):
            key = f"model.anchors.{name}"
            yield Problem.of(f"{key} is for no class in data.classes. {suggest(name, classes)}", key)
    tables: dict[str, Collection[str]] = {
        "augment.paste.counts": paste.counts,
        "augment.paste.min_points": paste.min_points,
        "data.iou_thresholds": config.data.iou_thresholds,
    }
    for table, names in tables.items():
        for name in names:
            if name not in spelt_right and name not in anchors:
                key = f"{table}.{name}"
                yield Problem.of(f"{key} is for no class in data.classes. {suggest(name, classes)}", key)


def _grid(config: Config) -> Iterator[Problem]:
    stride = 1
    output_strides = []
    for block in config.model.bev:
        stride *= block.stride
        if SPARSE_STRIDE * stride > MAX_GRID[0]:
            yield Problem.of("the strides of model.bev multiply to more than any grid. Lower them.", "model.bev")
            return
        output_strides.append(stride / block.up_stride)
    if len(set(output_strides)) > 1:
        yield Problem.of(
            "the blocks of model.bev end on different grids. Each up_stride must be the one before it "
            "times its own block's stride.",
            "model.bev",
        )
    bounds = config.data.range
    for axis, low, high, size, most in zip("xyz", bounds, bounds[3:], config.model.voxels.size, MAX_GRID, strict=False):
        multiple = 1 if axis == "z" else SPARSE_STRIDE * stride
        if cause := _misfit(axis, high - low, size, multiple, most):
            text = f"data.range runs from {low:g} to {high:g} in {axis}, {cause}"
            yield Problem.of(text, *_GRID_KEYS, *([] if axis == "z" else ["model.bev.0.stride"]))


def _misfit(axis: str, extent: float, size: float, multiple: int, most: int) -> str | None:
    if extent <= 0:
        return "which is empty. Give the least x, y and z, then the greatest."
    voxels = extent / size
    count = f"which is {voxels:g} voxels of {size:g} m (model.voxels.size)."
    if voxels > most + 0.5:
        return f"{count} The limit is {most}: narrow the range or enlarge the voxels."
    if axis == "z" and voxels < MIN_HEIGHT - 0.5:
        return f"{count} The sparse backbone needs at least {MIN_HEIGHT}: widen the range or flatten the voxels."
    if voxels < 1 or abs(voxels - multiple * round(voxels / multiple)) > 1e-3:
        need = "a whole number" if multiple == 1 else f"a multiple of {multiple}, the backbones' total stride"
        return f"{count} That must be {need}: an extent of {math.ceil(voxels / multiple) * multiple * size:g} m fits."
    return None


def _pv_rcnn(config: Config) -> Iterator[Problem]:
    keypoints = config.model.keypoints
    if not config.model.roi.balls:
        text = "PV-RCNN needs at least one ball in model.roi.balls. The base models/pv_rcnn has the published ones."
        yield Problem.of(text, "model.roi.balls", "model.name")
    if not keypoints.use_bev and not any(keypoints.sources.values()):
        text = "PV-RCNN's keypoints have no features. Set model.keypoints.use_bev, or add to model.keypoints.sources."
        yield Problem.of(text, "model.keypoints.sources", "model.keypoints.use_bev")
