import pytest

from pcdet import load_config
from pcdet.config.loading import dump_config
from pcdet.config.settings import differences, settings_of

BASE = "kitti/pv_rcnn_small_crb"


@pytest.mark.parametrize(
    ("text", "wrong", "nearest"),
    [
        ("train:\n  epocs: 3", "train.epocs", "epochs"),
        ("TRAIN:\n  Epocs: 3", "train.epocs", "epochs"),
        ("train:\n  per_round: 3", "train.per_round", "active.per_round"),
        ("seed: 0\ntrain.epochs: 3", "train.epochs", "train.epochs"),
        ("active:\n  strategy: {name: entropi}", "entropi", "entropy"),
        ("model:\n  name: pvrcnn", "pvrcnn", "pv_rcnn"),
        ("data:\n  name: kiti", "kiti", "kitti"),
        ("data:\n  classes: [Car, Pedestrain]", "Pedestrain", "Pedestrian"),
        ("augment:\n  paste: {counts: {Cyclists: 3}}", "Cyclists", "Cyclist"),
        ("model:\n  anchors: {Cars: {size: [4, 2, 2], bottom: -2}}", "anchors.Cars", "Car"),
        ("model:\n  bev: [{widht: 8, stride: 1, up_stride: 1}]", "model.bev.0.widht", "width"),
    ],
)
def test_a_wrong_name_gets_its_place_and_the_nearest_right_one(write, complaint, text, wrong, nearest):
    first_line = complaint(write(f"base: [{BASE}]\n{text}")).splitlines()[0]
    assert "mine.yaml, line 3: " in first_line
    assert wrong in first_line
    assert f"Did you mean '{nearest}'?" in first_line


def test_overrides_reach_sections_lists_and_defaults():
    overrides = ["train.learning_rate=1e-3", "model.bev.1.width=7", "data.range[3]=35.2", "model.final_nms.keep=9"]
    before, after = (settings_of(load_config("kitti/second_iou", given)) for given in ([], overrides))
    assert list(map(str, differences(before, after))) == [
        "data.range: [0.0, -40.0, -3.0, 70.4, 40.0, 1.0] -> [0.0, -40.0, -3.0, 35.2, 40.0, 1.0]",
        "model.bev.1.width: 256 -> 7",
        "model.final_nms.keep: 500 -> 9",
        "train.learning_rate: 0.003 -> 0.001",
    ]


@pytest.mark.parametrize("order", [1, -1])
def test_overriding_the_strategy_keeps_only_the_options_given_with_it(order):
    overrides = ["active.strategy.name=mc_reg", "active.strategy.passes=3"][::order]
    assert load_config(BASE, overrides).active.strategy.options == {"passes": 3}


def test_overrides_may_be_typed_in_any_letter_case():
    clean = ["active.strategy.passes=3", "active.strategy.name=mc_reg", "model.anchors.Car.bottom=-2"]
    clean += ["augment.paste.counts.Car=6", "augment.mirror=[x]", "model.bev.0.width=8"]
    clean += ["model.keypoints.sources={stage1: null}", "device=cpu", "data.name=kitti"]
    assert load_config(BASE.upper(), list(map(str.upper, clean))) == load_config(BASE, clean)


def test_a_class_is_spelt_as_first_listed_unless_an_anchor_is_written_under_the_new_spelling():
    assert load_config(BASE, ["data.classes=[car]"]) == load_config(BASE, ["data.classes=[Car]"])
    config = load_config(BASE, ["data.classes=[car]", "model.anchors.car.bottom=-2"])
    assert [*config.data.classes] == [*config.model.anchors] == [*config.augment.paste.counts] == ["car"]


def test_fewer_classes_need_no_other_change():
    config = load_config(BASE, ["data.classes=[Car]"])
    assert list(config.model.anchors) == list(config.augment.paste.counts) == ["Car"]


def test_a_new_class_may_resemble_an_inherited_one(write):
    config = load_config(BASE, ["data.classes=[Cart]", "model.anchors.Cart={size: [2, 1, 1], bottom: -2}"])
    assert load_config(write(dump_config(config))) == config


@pytest.mark.parametrize(
    ("overrides", "cause"),
    [
        ("train.epochs", "not of the form key=value"),
        ("train.epochs=", "train.epochs is empty"),
        ("train.epochs=2.5", "train.epochs is 2.5, but should be a valid integer"),
        ("train.learning_rate=1e999", "finite"),
        ("model.bev.2.width=8", "has no item '2'"),
        ("data.range=[0,1]", "too short"),
        ("data.range.0=60", "which is empty"),
        ("data.range.3=52", "a multiple of 16, the backbones' total stride: an extent of 52.8 m fits"),
        ("data.range.5=1.05", "a whole number"),
        ("data.range.5=-0.7", "at least 24"),
        ("model.voxels.size.0=0.001", "The limit is 8192"),
        ("model.bev.1.up_stride=1", "different grids"),
        ("model.bev.1.stride=2000", "more than any grid"),
        ("data.classes=[Car,Car]", "twice"),
        ("augment.scale=[1.1,0.9]", "lower bound first"),
        ("model.anchors.Car.negative_iou=0.7", "must not exceed"),
        ("model.roi.sampling.confidence_ramp=[0.5,0.5]", "must rise"),
        ("model.roi.balls=[]", "at least one ball"),
        ("model.keypoints.sources={} model.keypoints.use_bev=false", "no features"),
        ('data.classes=["a\\nb"]', "a name on one line"),
        ("device=gpu", "'cuda:N'"),
    ],
)
def test_bad_overrides_are_explained(complaint, overrides, cause):
    message = complaint(BASE, *overrides.split())
    assert message.startswith("command line: ")
    assert cause in message


def test_the_least_height_is_accepted():
    assert load_config(BASE, ["data.range.5=-0.6"]).data.range[5] == -0.6


def test_a_dump_loads_back(write):
    config = load_config(BASE, ["data.root='1e3'", "data.val_split=2011", "model.keypoints.sources.stage1=null"])
    assert load_config(write(dump_config(config))) == config


@pytest.mark.parametrize(
    ("overrides", "cause"),
    [
        (["data.val_last=5"], "data.val_last would do nothing, since the data set 'kitti' has"),
        (["data.name=custom", "data.val_last=5", "data.val_ids=val.txt"], "no list of validation frames"),
        (["data.name=custom", "data.val_gap=5"], "needs data.val_last"),
        (["data.min_points=5"], "data.min_points would do nothing"),
        (["base=recipes/efficient", "augment.paste.counts.Car=9000"], "9,008 objects in a frame, but the limit"),
    ],
)
def test_settings_that_cannot_be_honoured_are_refused(complaint, overrides, cause):
    assert cause in complaint(BASE, *overrides)


def test_a_detectors_name_brings_its_own_defaults_and_drops_those_of_a_base():
    renamed = load_config("kitti/second_crb", ["model.name=second"])
    assert renamed.model == load_config("kitti/second").model
    assert renamed.model.proposals.iou == 0.01


@pytest.mark.parametrize(
    "override", ["data.iou_thresholds.Car=0.5", "data.waymo.cache=x", "model.keypoints.count=9", "augment.paste.turn=1"]
)
def test_a_setting_that_would_do_nothing_is_refused(complaint, override):
    assert "would do nothing" in complaint("kitti/second_crb", override)


def test_the_tiny_preset_takes_a_users_own_classes(tmp_path):
    (path := tmp_path / "mine.yaml").write_text(
        "base: [models/second_iou_tiny]\ndata: {name: custom, root: scans, classes: [forklift, car]}\n"
        "model: {anchors: {forklift: {size: [3, 1, 2], bottom: 0}, car: {size: [4, 2, 1.5], bottom: 0}}}"
    )
    config = load_config(path)
    assert list(config.model.anchors) == list(config.data.classes) == ["forklift", "car"]


def test_epochs_beside_steps_are_refused(write, complaint):
    assert "line 3: train.epochs would do nothing" in complaint(
        write(f"base: [{BASE}]\ntrain:\n  epochs: 3\n  steps: 9")
    )
