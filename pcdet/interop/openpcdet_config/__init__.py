"""OpenPCDet's and the CRB toolbox's YAML files, translated into our settings."""

import logging
from pathlib import Path

from pcdet.config.layers import ConfigLayer, look_up, merge
from pcdet.interop.openpcdet_config.data import translate_augmentation, translate_data, translate_voxels
from pcdet.interop.openpcdet_config.model import translate_model
from pcdet.interop.openpcdet_config.reading import open_file, to_layer
from pcdet.interop.openpcdet_config.training import translate_active, translate_optimization

logger = logging.getLogger(__name__)


def is_openpcdet(layer: ConfigLayer) -> bool:
    return look_up(layer.settings, ("CLASS_NAMES",)) is not None


def translate_config(path: Path, layer: ConfigLayer) -> ConfigLayer:
    """Our settings for the file at `path`. What we lack is refused by name, and keys that nothing reads are logged."""
    file, tools = open_file(path, layer)
    classes = [str(name.value) for name in file["CLASS_NAMES"].items()]
    model = translate_model(file["MODEL"], classes)
    data = file["DATA_CONFIG"]
    file.expect(HOOK=None)
    file.get("OPEN_WORLD", {}).expect(ENABLE=False)
    data_settings = translate_data(data, tools)
    file["MODEL"]["POST_PROCESSING"].expect(EVAL_METRIC=data_settings["name"])
    settings = {
        "data": data_settings | {"classes": file["CLASS_NAMES"]},
        "augment": translate_augmentation(data, classes),
        "model": model | {"voxels": translate_voxels(data)},
        "train": translate_optimization(file.get("OPTIMIZATION", {})),
    }
    if "ACTIVE_TRAIN" in file:
        settings = merge(settings, translate_active(file))
    if stray := list(file.unread()):
        logger.warning("%s: ignoring keys that nothing reads: %s.", path, ", ".join(stray))
    return to_layer(settings, str(path))
