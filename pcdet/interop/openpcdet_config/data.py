"""`DATA_CONFIG`: the data set, its augmentation and its voxels."""

import logging
import os
import re
from pathlib import Path
from typing import Any

from pcdet.config.layers import look_up
from pcdet.config.spelling import folded, speller
from pcdet.datasets.kitti_format.objects import kitti_name, least_overlap
from pcdet.interop.openpcdet_config.reading import Entry

logger = logging.getLogger(__name__)

SPLITS = {"train_split": "train", "val_split": "test"}
_DATASETS = {"KittiDataset": "kitti", "WaymoDataset": "waymo", "CustomDataset": "custom"}
_SHARED_MEMORY = ("USE_SHARED_MEMORY", "SHARED_MEMORY_FILE_LIMIT")
# A flip "along x" keeps x.
_MIRRORED = {"x": "y", "y": "x"}


def translate_data(data: Entry, tools: Path, classes: list[str]) -> dict[str, Any]:
    name = _DATASETS[data["DATASET"].among(*_DATASETS)]
    data.expect(SHIFT_COOR=None)
    data.ignore("INFO_PATH", "GET_ITEM_LIST", *_SHARED_MEMORY)
    encoding = data["POINT_FEATURE_ENCODING"]
    encoding.expect(encoding_type="absolute_coordinates_encoding", filter_sweeps=False)
    stored = [column.value for column in encoding["src_feature_list"].items()]
    used = encoding["used_feature_list"]
    used.among(*(stored[:length] for length in range(3, len(stored) + 1)))
    splits: dict[str, Any] = data["DATA_SPLIT"].pick(**SPLITS)
    infos = str(look_up(data.section(), ("INFO_PATH", "train")))
    if splits["train_split"].value == "train" and re.search(r"_infos_(train)?val\.pkl", infos):
        raise data["INFO_PATH"].error(
            "trains on the validation frames too, but pcdet goes by DATA_SPLIT. Set its `train` to trainval, and its "
            "`test` to test."
        )
    if name == "custom":
        own = _custom(data, classes) | {"split_lists": list(splits.values())}
    else:
        own = splits | ({"waymo": _waymo(data)} if name == "waymo" else data.pick(camera_view_only="FOV_POINTS_ONLY"))
    return {
        "name": name,
        "root": os.path.normpath(tools / str(data["DATA_PATH"].value)),
        "point_columns": used.giving(len(used.value)),
        "range": data["POINT_CLOUD_RANGE"],
        **own,
    }


def _custom(data: Entry, classes: list[str]) -> dict[str, Any]:
    """OpenPCDet scores each class at the overlap of the KITTI class that it is mapped to."""
    data.expect(INFO_WITH_FAKELIDAR=False)
    data.ignore("FOV_POINTS_ONLY")  # There is no camera.
    mapping = data.get("MAP_CLASS_TO_KITTI", {})
    mapping.ignore(*mapping.section())
    overlaps = {name: least_overlap(kitti_name(str(mapping.get(name, name).value))) for name in classes}
    return {"cloud_folder": "points", "iou_thresholds": overlaps, "labelled_by_people": False}


def _waymo(data: Entry) -> dict[str, Any]:
    data.expect(FILTER_EMPTY_BOXES_FOR_TRAIN=True, INFO_WITH_FAKELIDAR=False, TRAIN_WITH_SPEED=False)
    data.expect(SEQUENCE_CONFIG=None, POINTS_TANH_DIM=None, USE_PREDBOX=False)
    return {
        **data["SAMPLED_INTERVAL"].pick(train_interval="train", val_interval="test"),
        "processed_folder": data["PROCESSED_DATA_TAG"],
        "keep_no_label_zones": data.get("DISABLE_NLZ_FLAG_ON_POINTS", False),
    }


def translate_voxels(data: Entry) -> dict[str, Any]:
    processor = data["DATA_PROCESSOR"]
    names = ("mask_points_and_boxes_outside_range", "shuffle_points", "transform_points_to_voxels")
    steps = _steps(processor.items(), *names)
    if missing := [name for name in names if name not in steps]:
        raise processor.error(f"lacks the step {missing[0]}, which pcdet always takes. Add it.")
    crop, shuffle, voxels = (steps[name] for name in names)
    crop.expect(REMOVE_OUTSIDE_BOXES=True, USE_CENTER_TO_FILTER=True, min_num_corners=1)
    shuffle["SHUFFLE_ENABLED"].expect(train=True)
    if (in_testing := shuffle["SHUFFLE_ENABLED"].get("test", False)).among(False, True):
        logger.info(
            "%s", in_testing.error("is not followed: points keep their order in testing, so that results repeat.")
        )
    voxels.expect(DOUBLE_FLIP=False)
    return {
        **voxels.pick(size="VOXEL_SIZE", max_points="MAX_POINTS_PER_VOXEL"),
        **voxels["MAX_NUMBER_OF_VOXELS"].pick(max_train="train", max_test="test"),
    }


def translate_augmentation(data: Entry, classes: list[str]) -> dict[str, Any]:
    augmentor = data.get("DATA_AUGMENTOR", [])
    disabled = []
    if not isinstance(augmentor.value, list):
        disabled = [folded(str(name.value)) for name in augmentor.get("DISABLE_AUG_LIST", []).items()]
        augmentor = augmentor["AUG_CONFIG_LIST"]
    enabled = []
    for step in augmentor.items():
        if folded(str(step["NAME"].value)) in disabled:
            step.ignore(*step.section())
        else:
            enabled.append(step)
    steps = _steps(enabled, "gt_sampling", "random_world_flip", "random_world_rotation", "random_world_scaling")
    settings: dict[str, Any] = {"mirror": [], "rotation": [0, 0], "scale": [1, 1]}
    if paste := steps.get("gt_sampling"):
        if paste is not enabled[0]:
            raise paste.error("is gt_sampling, which pcdet supports only as the first step.")
        settings["paste"] = _paste(paste, classes)
    if flip := steps.get("random_world_flip"):
        settings["mirror"] = [_MIRRORED[axis.among(*_MIRRORED)] for axis in flip["ALONG_AXIS_LIST"].items()]
    if rotation := steps.get("random_world_rotation"):
        angle = rotation["WORLD_ROT_ANGLE"]
        symmetric = isinstance(angle.value, int | float)
        settings["rotation"] = angle.giving([-angle.value, angle.value]) if symmetric else angle
    if scaling := steps.get("random_world_scaling"):
        settings["scale"] = scaling["WORLD_SCALE_RANGE"]
    return settings


def _steps(entries: list[Entry], *supported: str) -> dict[str, Entry]:
    steps = {}
    for step in entries:
        name = step["NAME"].among(*supported)
        if name in steps:
            raise step.error(f"repeats {name}, which pcdet takes only once.")
        steps[name] = step
    return steps


def _paste(step: Entry, classes: list[str]) -> dict[str, Any]:
    step.expect(DATABASE_WITH_FAKELIDAR=False, REMOVE_EXTRA_WIDTH=[0, 0, 0], IMG_AUG_TYPE=None)
    step.ignore("DB_INFO_PATH", "DB_DATA_PATH", "BACKUP_DB_INFO", "NUM_POINT_FEATURES", *_SHARED_MEMORY)
    prepare = step.get("PREPARE", {})
    return {
        "counts": _by_class(step["SAMPLE_GROUPS"], classes),
        "top_up": step.get("LIMIT_WHOLE_SCENE", False),
        "min_points": dict.fromkeys(classes, 0) | _by_class(prepare.get("filter_by_min_points", []), classes),
        "clear_only": bool(prepare.get("filter_by_difficulty", []).among([-1], [])),
        "on_ground": step.get("USE_ROAD_PLANE", False),
    }


def _by_class(pairs: Entry, classes: list[str]) -> dict[str, Any]:
    """Items such as `Car:15`. A file for fewer classes often inherits those of others."""
    table, spelt = {}, speller(classes)
    for pair in pairs.items():
        name, colon, number = str(pair.value).rpartition(":")
        if not colon or not isinstance(pair.value, str):
            raise pair.error(f"is {pair.value!r}, but must be of the form 'Car:15'.")
        if spelt(name) in classes:
            table[spelt(name)] = pair.giving(number)
        else:
            logger.warning("%s", pair.error(f"is ignored, since '{name}' is not in CLASS_NAMES."))
    return table
