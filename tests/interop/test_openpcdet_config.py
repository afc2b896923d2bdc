"""The shared OpenPCDet configs, as they are and rearranged as in OpenPCDet's and the CRB toolbox's trees."""

import re
from pathlib import Path

import numpy as np
import pytest
import yaml

import pcdet
from pcdet import load_config
from pcdet.config.settings import differences, settings_of
from pcdet.datasets.base import open_dataset
from pcdet.datasets.custom_format.box_text import write_boxes
from pcdet.datasets.custom_format.boxes import NamedBoxes
from pcdet.errors import UserError
from tests.fixtures.configs import tiny_config

ACTIVE = {
    "METHOD": "crb",
    "PRE_TRAIN_SAMPLE_NUMS": 30,
    "PRE_TRAIN_EPOCH_NUMS": 9,
    "SELECT_NUMS": 10,
    "SELECT_LABEL_EPOCH_INTERVAL": 4,
    "TOTAL_BUDGET_NUMS": 50,
    "TRAIN_RESUME": True,
}
STEPS = "DATA_CONFIG.DATA_AUGMENTOR.AUG_CONFIG_LIST"
ANCHORS = "MODEL.DENSE_HEAD.ANCHOR_GENERATOR_CONFIG"


@pytest.fixture
def edited(shared_data, tmp_path):
    """Writes a shared config with some dotted keys changed. None removes a key."""

    def edited(changes, model="pv_rcnn", name="theirs.yaml"):
        tree = yaml.safe_load((shared_data / f"openpcdet/{model}/config.yaml").read_text())
        for key, value in changes.items():
            *parents, last = (int(part) if part.isdigit() else part for part in key.split("."))
            section = tree
            for parent in parents:
                section = section[parent]
            section[last] = value
            if value is None:
                del section[last]
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(yaml.safe_dump(tree))
        return path

    return edited


@pytest.mark.parametrize("model", ["second_iou", "pv_rcnn"])
def test_the_shared_configs_are_our_small_presets(shared_data, caplog, model):
    theirs = load_config(shared_data / f"openpcdet/{model}/config.yaml")
    ours = load_config(f"kitti/{model}_small", ["augment.paste.min_points={Car: 5, Pedestrian: 5, Cyclist: 5}"])
    assert differences(settings_of(ours), settings_of(theirs)) == []
    assert caplog.text == ""


def test_plain_second_has_one_nms(edited):
    model = load_config(edited({"MODEL.NAME": "SECONDNet", "MODEL.ROI_HEAD": None}, "second_iou")).model
    assert (model.name, model.proposals.top, model.proposals.iou, model.proposals.keep) == ("second", 4096, 0.01, 500)


def test_bases_and_data_start_from_the_tools_folder(edited, tmp_path):
    data = yaml.safe_load(edited({"DATA_CONFIG.DATA_PATH": "../scans"}).read_text())["DATA_CONFIG"]
    own = {"_BASE_CONFIG_": "cfgs/data.yaml", "DATA_SPLIT": {"test": "few"}, "DATA_AUGMENTOR": {"AUG_CONFIG_LIST": []}}
    path = edited({"DATA_CONFIG": own}, name="tools/cfgs/models/theirs.yaml")
    with pytest.raises(UserError, match=r"the base cfgs/data\.yaml is in no folder"):
        load_config(path)
    base = tmp_path / "tools/cfgs/data.yaml"
    base.write_text(yaml.safe_dump(data))
    config = load_config(path)
    assert (config.data.root, config.data.train_split, config.data.val_split) == (tmp_path / "scans", "train", "few")
    assert (config.augment.paste.counts, config.augment.mirror, config.augment.scale) == ({}, (), (1, 1))
    assert load_config(path, ["data.root=elsewhere"]).data.root == Path("elsewhere")

    base.write_text(yaml.safe_dump(data | {"DATASET": "LyftDataset"}))
    with pytest.raises(UserError, match=r"data\.yaml, line \d+: DATA_CONFIG\.DATASET is 'LyftDataset'"):
        load_config(path)
    base.write_text("_BASE_CONFIG_: cfgs/data.yaml")
    with pytest.raises(UserError, match="circle"):
        load_config(path)


def test_augmentation_is_translated(edited):
    changes = {
        "DATA_CONFIG.DATA_AUGMENTOR.DISABLE_AUG_LIST": ["random_world_scaling"],
        f"{STEPS}.0.PREPARE": {"filter_by_min_points": ["Car:9"]},
        f"{STEPS}.1.ALONG_AXIS_LIST": ["y"],
        f"{STEPS}.2.WORLD_ROT_ANGLE": 0.5,
    }
    augment = load_config(edited(changes)).augment
    assert (augment.mirror, augment.rotation, augment.scale) == (("x",), (-0.5, 0.5), (1, 1))
    assert (augment.paste.min_points, augment.paste.clear_only) == ({"Car": 9, "Pedestrian": 0, "Cyclist": 0}, False)


def test_keypoint_sources_follow_the_list_in_use(edited):
    keypoints = load_config(edited({"MODEL.PFE.FEATURES_SOURCE": ["x_conv3", "raw_points"]})).model.keypoints
    assert (keypoints.use_bev, list(keypoints.sources)) == (False, ["points", "stage3"])


def test_crbs_loop_is_translated(edited):
    options = {"K1": 4, "K2": 2, "BANDWIDTH": 7, "CLUSTERING": "gmm"}
    path = edited({"ACTIVE_TRAIN": ACTIVE | {"ACTIVE_CONFIG": options}, "MODEL.ROI_HEAD.SAMPLING_ROUND": 3})
    config = load_config(path)
    active = config.active
    assert (active.initial, active.initial_epochs, active.per_round, active.rounds) == (30, 9, 10, 5)
    assert config.train.epochs == 4
    assert active.strategy.options == {
        "candidates": 40,
        "prototypes": 20,
        "bandwidth": 7,
        "clustering": "gmm",
        "passes": 3,
        "label_entropy": "floor",
    }
    assert load_config(path, ["active.strategy.name=entropy"]).active.strategy.options == {}


@pytest.mark.parametrize(
    ("method", "name", "options"),
    [("montecarlo", "mc_reg", {"passes": 3}), ("confidence", "entropy", {}), ("llal", "llal", {"epochs": 2})],
)
def test_other_methods(edited, method, name, options):
    changes = {
        "ACTIVE_TRAIN": ACTIVE | {"METHOD": method, "LOSS_NET_TRAIN_EPOCH": 2},
        "MODEL.ROI_HEAD.SAMPLING_ROUND": 3,
    }
    strategy = load_config(edited(changes)).active.strategy
    assert (strategy.name, strategy.options) == (name, options)


def test_stray_keys_and_classes_are_logged(edited, caplog):
    stray = {"MODEL.POINT_HEAD.NUM_KEYPOINTS": 9, f"{STEPS}.0.PREPARE": {"other": 1}, "NOTES": {"by": "me"}}
    load_config(edited(stray | {f"{STEPS}.0.SAMPLE_GROUPS": ["Carr:3"]}))
    for name in ("MODEL.POINT_HEAD.NUM_KEYPOINTS", "PREPARE.other", "NOTES", "'Carr' is not in CLASS_NAMES"):
        assert name in caplog.text


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("MODEL.NAME", "PointPillar"),
        ("MODEL.BACKBONE_3D.NAME", "VoxelResBackBone8x"),
        ("MODEL.BACKBONE_2D.LAYER_NUMS", 5),
        ("MODEL.PFE.SAMPLE_METHOD", "SPC"),
        ("MODEL.PFE.FEATURES_SOURCE", ["x_conv4", "x_conv3"]),
        ("MODEL.ROI_HEAD.DP_RATIO", 1.5),
        ("MODEL.ROI_HEAD.SHARED_FC", None),
        ("MODEL.ROI_HEAD.LOSS_CONFIG.LOSS_WEIGHTS.code_weights", [2] * 7),
        ("MODEL.POST_PROCESSING.NMS_CONFIG.MULTI_CLASSES_NMS", True),
        ("OPTIMIZATION.OPTIMIZER", "sgd"),
        ("DATA_CONFIG.INFO_PATH", {"train": ["kitti_infos_train.pkl", "kitti_infos_val.pkl"]}),
        ("OPEN_WORLD", {"ENABLE": True, "KNOWN_CLASS_NAMES": ["Car"]}),
        (f"{STEPS}.1.NAME", "random_local_rotation"),
        (f"{STEPS}.0.REMOVE_EXTRA_WIDTH", [0.1, 0.1, 0.1]),
        (f"{ANCHORS}.0.anchor_sizes", [[4, 2, 2], [5, 2, 2]]),
        (f"{ANCHORS}.0.class_name", "Cyclist"),
        (f"{ANCHORS}.1.align_center", True),
        ("ACTIVE_TRAIN", ACTIVE | {"AGGREGATION": "max"}),
        ("ACTIVE_TRAIN", ACTIVE | {"TOTAL_BUDGET_NUMS": 55}),
        ("ACTIVE_TRAIN", ACTIVE | {"METHOD": "gradnorm"}),
    ],
)
def test_what_we_lack_is_refused_by_its_own_name(edited, key, value):
    with pytest.raises(UserError, match=rf"theirs\.yaml, line \d+.*{key}"):
        load_config(edited({key: value}))


def test_waymos_keys_are_translated(edited, caplog):
    waymo = {
        "DATA_CONFIG.DATASET": "WaymoDataset",
        "DATA_CONFIG.FOV_POINTS_ONLY": None,
        "DATA_CONFIG.PROCESSED_DATA_TAG": "mine",
        "DATA_CONFIG.SAMPLED_INTERVAL": {"train": 10, "test": 3},
        "DATA_CONFIG.FILTER_EMPTY_BOXES_FOR_TRAIN": True,
        "DATA_CONFIG.DATA_PROCESSOR.1.SHUFFLE_ENABLED.test": True,
    }
    with pytest.raises(UserError, match="EVAL_METRIC is 'kitti'"):
        load_config(edited(waymo))
    with caplog.at_level("INFO"):
        data = load_config(edited(waymo | {"MODEL.POST_PROCESSING.EVAL_METRIC": "waymo"})).data
    assert (data.name, data.waymo.train_interval, data.waymo.val_interval) == ("waymo", 10, 3)
    assert (data.waymo.processed_folder, data.waymo.keep_no_label_zones) == ("mine", False)
    assert "SHUFFLE_ENABLED.test is not followed" in caplog.text
    assert "ignoring" not in caplog.text


@pytest.mark.parametrize("key", ["OPTIMIZATION.NUM_EPOCHS", f"{STEPS}.0.LIMIT_WHOLE_SCENE"])
def test_a_misspelt_key_never_leaves_a_default_in_its_place(edited, key):
    with pytest.raises(
        UserError, match=rf"line \d+: {key[:-1]} is read by nothing. Did you mean '{key.split('.')[-1]}'"
    ):
        load_config(edited({key: None, key[:-1]: 1}))


def test_a_bases_keys_meet_the_same_fates_as_the_files(edited, tmp_path, caplog):
    data = yaml.safe_load(edited({}).read_text())["DATA_CONFIG"]
    path, base = edited({"DATA_CONFIG": {"_BASE_CONFIG_": "data.yaml"}}), tmp_path / "data.yaml"
    base.write_text(yaml.safe_dump(data | {"OF_A_FORK": 1}))
    load_config(path)
    assert "DATA_CONFIG.OF_A_FORK" in caplog.text
    base.write_text(yaml.safe_dump(data | {"SHIFT_COORD": [0, 0, 1.6]}))
    with pytest.raises(UserError, match=r"data\.yaml, line \d+: DATA_CONFIG\.SHIFT_COORD"):
        load_config(path)


@pytest.mark.parametrize(
    ("model", "changes"), [("pv_rcnn", {}), ("second_iou", {"MODEL.NAME": "SECONDNet", "MODEL.ROI_HEAD": None})]
)
def test_a_custom_data_set_trains_on_its_lists_wherever_it_lies(edited, tiny_root, tmp_path, model, changes):
    kitti, root = open_dataset(tiny_config("second", tiny_root).data), tmp_path / "moved"
    lists = {"train": kitti.ids("train")[:2], "val": kitti.ids("val")[:2], "test": kitti.ids("val")[2:]}
    for folder in "points", "labels", "ImageSets", "gt_database":
        (root / folder).mkdir(parents=True)
    (root / "gt_database/000000_Car_0.bin").write_bytes(bytes(16))
    for name, ids in (lists | {"spare": kitti.ids("train")[2:3]}).items():
        (root / f"ImageSets/{name}.txt").write_text("\n".join(ids))
        for frame_id in ids:
            np.save(root / f"points/{frame_id}.npy", kitti.scans.points(frame_id))
            if name != "test":
                write_boxes(root / f"labels/{frame_id}.txt", NamedBoxes.of(kitti.labels(frame_id), kitti.class_names))
    custom = {
        "DATA_CONFIG.DATASET": "CustomDataset",
        "DATA_CONFIG.FOV_POINTS_ONLY": None,
        "DATA_CONFIG.MAP_CLASS_TO_KITTI": {"Car": "Car", "Pedestrian": "Pedestrian", "Cyclist": "Van", "Bus": "Car"},
        "DATA_CONFIG.POINT_CLOUD_RANGE": [0, -12.8, -3, 25.6, 12.8, 1],
        "OPTIMIZATION.NUM_EPOCHS": 1,
    }
    path, moved = edited(custom | changes, model), [f"data.root={root}", "device=cpu", "precision=fp32", "workers=0"]
    config = load_config(path, moved)
    assert config.data.iou_thresholds == {"Car": 0.7, "Pedestrian": 0.5, "Cyclist": 0.7}
    assert [open_dataset(config.data).ids(split) for split in ("train", "val")] == [lists["train"], lists["val"]]

    scores, checkpoint = pcdet.train(config, tmp_path / "run"), tmp_path / "run/checkpoint.pth"
    assert scores.metrics and pcdet.test(config, checkpoint, tmp_path / "val").metrics == scores.metrics
    assert list(pcdet.predict(config, checkpoint)) == lists["test"]
    unlabelled = load_config(path, [*moved, "DATA_CONFIG.DATA_SPLIT.test=test"])
    assert not pcdet.test(unlabelled, checkpoint, tmp_path / "test").metrics

    for listed, complaint in (lists["train"][0], "in both"), ("nowhere", "have no cloud"):
        (root / "ImageSets/val.txt").write_text(listed)
        with pytest.raises(UserError, match=complaint):
            open_dataset(config.data)


@pytest.mark.parametrize("is_theirs", [True, False])
def test_a_study_takes_their_keys(edited, tmp_path, is_theirs):
    source = edited({}) if is_theirs else "kitti/second_crb"
    result = pcdet.study(source, tmp_path / "study", ["random"], overrides=["OPTIMIZATION.LR=0.02"], dry_run=True)
    assert [run.config.train.learning_rate for run in result.runs] == [0.02]


def _saved_otherwise(tree, respell):
    """The keys in another letter case and order, and so the names of OpenPCDet's own parts."""
    if isinstance(tree, list):
        return [_saved_otherwise(item, respell) for item in tree]
    if not isinstance(tree, dict):
        return tree
    return {
        respell(key): respell(value) if key in ("NAME", "DATASET") else _saved_otherwise(value, respell)
        for key, value in reversed(tree.items())
    }


@pytest.mark.parametrize("respell", [str.lower, str.upper])
def test_letter_case_key_order_and_tabs_change_nothing(shared_data, tmp_path, caplog, respell):
    clean = shared_data / "openpcdet/pv_rcnn/config.yaml"
    text = yaml.safe_dump(_saved_otherwise(yaml.safe_load(clean.read_text()), respell), sort_keys=False)
    tabbed = re.sub(r"(?m)^(  )+", lambda indent: "\t" * (len(indent[0]) // 2), text)
    (tmp_path / "saved.yaml").write_text(tabbed, encoding="utf-8-sig", newline="\r\n")
    assert load_config(tmp_path / "saved.yaml") == load_config(clean)
    assert "nothing reads" not in caplog.text


def test_their_keys_override_their_file(edited):
    path = edited({})
    config = load_config(path, ["OPTIMIZATION.LR=0.02", "MODEL.POST_PROCESSING.SCORE_THRESH=0.25", "seed=3"])
    assert (
        config
        == load_config(
            edited({"OPTIMIZATION.LR": 0.02, "MODEL.POST_PROCESSING.SCORE_THRESH": 0.25}, name="edited.yaml"),
            ["seed=3"],
        )
        != load_config(path, ["seed=3"])
    )
    with pytest.raises(UserError, match=r"nothing reads OPTIMIZATION\.LRR"):
        load_config(path, ["OPTIMIZATION.LRR=0.02"])
    with pytest.raises(UserError, match=r"MODEL\.PFE\.NUM_KEYPOINTS is OpenPCDet's key"):
        load_config("kitti/pv_rcnn", ["MODEL.PFE.NUM_KEYPOINTS=9"])
