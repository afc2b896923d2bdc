"""Starting a training from a checkpoint that may have other classes."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from torch import Tensor

from pcdet.config.schema import Config
from pcdet.engine.checkpoints import checked_tensors, read_checkpoint, require_finite
from pcdet.errors import UserError
from pcdet.interop.openpcdet_weights import translate_fitting
from pcdet.models.base import Detector, build_detector

logger = logging.getLogger(__name__)

_TRUNK = ("encoder.", "backbone.")
_TRUNK_INPUTS = ("encoder.sparse.entries.0.weight", "backbone.blocks.0.0.weight")
"""Their shapes follow from the points' columns and the range's height."""
_BY_CLASS = "dense_head."
_MEASURED = "levelling."
"""Each training measures this on its own frames."""


def starting_detector(config: Config) -> Detector:
    """Untrained, or with the weights of `train.pretrained`."""
    detector = build_detector(config)
    if path := config.train.pretrained:
        untrained = _load_pretrained(detector, path)
        logger.info("Starting from %s%s.", path, f", but for {', '.join(untrained)}" if untrained else "")
    return detector


def _load_pretrained(detector: Detector, path: Path) -> list[str]:
    """Take the trunk, and all else that fits. Returns the names of the layers that are left untrained."""
    contents, fresh = read_checkpoint(path), detector.state_dict()
    try:
        weights = _fitting(contents, detector)
        require_finite(weights)
        missing = [name for name in fresh if name not in weights and not name.startswith(_MEASURED)]
        if misfit := next((name for name in missing if name.startswith(_TRUNK) and name not in _TRUNK_INPUTS), None):
            raise UserError(
                f"it has no '{misfit}' of the shape {tuple(fresh[misfit].shape)}, so its network is another. "
                "Set model.sparse and model.bev as in the config that trained it."
            )
    except UserError as error:
        raise UserError(f"train.pretrained, {path}: {error}") from None
    detector.load_state_dict(fresh | weights)
    return list(dict.fromkeys(".".join(name.split(".")[:2]) for name in missing))


def _fitting(contents: Mapping[str, Any], detector: Detector) -> dict[str, Tensor]:
    fresh = detector.state_dict()
    heads = [name for name in fresh if name.startswith(_BY_CLASS)]
    common = {name: tensor for name, tensor in fresh.items() if name not in heads and not name.startswith(_MEASURED)}
    if "pcdet_format" not in contents:
        # OpenPCDet's files do not name their classes, so a head of the right shape may still be for others.
        return translate_fitting(checked_tensors(contents["model_state"]), common, detector.config)
    saved, classes = checked_tensors(contents.get("weights")), contents.get("classes")
    weights = {name: saved[name] for name in common if name in saved and saved[name].shape == common[name].shape}
    if isinstance(classes, list) and any(name in classes for name in detector.classes):
        for name in heads:
            axes = 2 if ".classifier." in name and not getattr(detector.config, "own_class_anchors", False) else 1
            middle = len(fresh[name]) // len(detector.classes) ** axes
            if name in saved and saved[name].shape == (middle * len(classes) ** axes, *fresh[name].shape[1:]):
                weights[name] = _by_class(saved[name], classes, fresh[name], detector.classes, middle)
    return weights


def _by_class(saved: Tensor, theirs: Sequence[str], fresh: Tensor, ours: Sequence[str], middle: int) -> Tensor:
    """`fresh`, with the saved rows of the classes that both have.

    Rows run over the anchor's class, then `middle` headings or values, then in the classifier over the scored class.
    """
    source, target = saved.unflatten(0, (len(theirs), middle, -1)), fresh.clone().unflatten(0, (len(ours), middle, -1))
    pairs = [(position, theirs.index(name)) for position, name in enumerate(ours) if name in theirs]
    scored = [(0, 0)] if source.shape[2] == target.shape[2] == 1 else pairs
    for anchor, their_anchor in pairs:
        for output, their_output in scored:
            target[anchor, :, output] = source[their_anchor, :, their_output]
    return target.flatten(0, 2)
