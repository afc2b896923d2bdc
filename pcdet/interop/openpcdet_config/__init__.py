"""OpenPCDet's and the CRB toolbox's YAML files, translated into our settings."""

import logging
from collections.abc import Sequence
from pathlib import Path

from pcdet.config.layers import ConfigLayer, Key, dotted, look_up, merge
from pcdet.config.overrides import Override, apply_overrides
from pcdet.errors import UserError
from pcdet.interop.openpcdet_config.data import SPLITS, translate_augmentation, translate_data, translate_voxels
from pcdet.interop.openpcdet_config.model import translate_model
from pcdet.interop.openpcdet_config.reading import open_file, to_layer
from pcdet.interop.openpcdet_config.training import SCHEDULE, translate_active, translate_optimization

logger = logging.getLogger(__name__)

_MODEL_PARTS = "VFE", "BACKBONE_", "MAP_TO_BEV", "PFE", "DENSE_HEAD", "POINT_HEAD", "ROI_HEAD", "POST_PROCESSING"
_THEIR_KEYS = "CLASS_NAMES", "DATA_CONFIG", "OPTIMIZATION", "ACTIVE_TRAIN", *(f"MODEL.{part}" for part in _MODEL_PARTS)


def is_openpcdet(layer: ConfigLayer) -> bool:
    return look_up(layer.settings, ("CLASS_NAMES",)) is not None


def names_their_key(override: Override) -> bool:
    return dotted(override.key).startswith(_THEIR_KEYS)


def translate_override(override: Override) -> Override:
    """For a config of ours, only the keys that mean exactly one of ours can be followed."""
    keys: dict[Key, Key] = {("OPTIMIZATION", theirs): ("train", ours) for ours, theirs in SCHEDULE.items()}
    keys["DATA_CONFIG", "DATA_PATH"] = "data", "root"
    keys |= {("DATA_CONFIG", "DATA_SPLIT", theirs): ("data", ours) for ours, theirs in SPLITS.items()}
    if override.key not in keys:
        raise UserError(
            f"{override.origin}: {dotted(override.key)} is OpenPCDet's key, and this config is not theirs. "
            f"Use pcdet's key, or one of: {', '.join(map(dotted, keys))}."
        )
    return override._replace(key=keys[override.key])


def translate_config(path: Path, layer: ConfigLayer, overrides: Sequence[Override] = ()) -> ConfigLayer:
    """Our settings for the file at `path`. What we lack is refused by name, and keys that nothing reads are logged."""
    changed = apply_overrides(layer.settings, overrides)
    file, tools = open_file(path, ConfigLayer(changed.settings, {**layer.places, **changed.places}))
    classes = [str(name.value) for name in file["CLASS_NAMES"].items()]
    model = translate_model(file["MODEL"], classes)
    data = file["DATA_CONFIG"]
    file.expect(HOOK=None)
    file.get("OPEN_WORLD", {}).expect(ENABLE=False)
    data_settings = translate_data(data, tools, classes)
    file["MODEL"]["POST_PROCESSING"].expect(EVAL_METRIC="waymo" if data_settings["name"] == "waymo" else "kitti")
    settings = {
        "data": data_settings | {"classes": file["CLASS_NAMES"]},
        "augment": translate_augmentation(data, classes),
        "model": model | {"voxels": translate_voxels(data)},
        "train": translate_optimization(file.get("OPTIMIZATION", {})),
    }
    if "ACTIVE_TRAIN" in file:
        settings = merge(settings, translate_active(file))
    stray = list(map(dotted, unread := list(file.unread())))
    for key, _, origin in overrides:
        if f"{dotted(key)}.".upper().startswith(tuple(f"{name}.".upper() for name in stray)):
            raise UserError(f"{origin}: nothing reads {dotted(key)}. Check its spelling against {path}.")
    for key in unread:
        file.refuse_misspelling(key)
    if stray:
        logger.warning("%s: ignoring keys that nothing reads: %s.", path, ", ".join(stray))
    return to_layer(settings, str(path))
