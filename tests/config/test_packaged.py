import pytest

from pcdet import load_config
from pcdet.config.inheritance import packaged_configs
from pcdet.registry import STRATEGY_NAMES
from tools import config_reference


@pytest.mark.parametrize("strategy", STRATEGY_NAMES)
@pytest.mark.parametrize(("prefix", "model", "rate"), [("pv_rcnn", "pv_rcnn", 0.01), ("second", "second_iou", 0.003)])
def test_every_strategy_has_the_papers_protocol(strategy, prefix, model, rate):
    config = load_config(f"kitti/{prefix}_{strategy}")
    assert (config.model.name, config.active.strategy.name, config.train.learning_rate) == (model, strategy, rate)
    assert (config.active.initial, config.active.per_round, config.active.rounds) == (100, 100, 6)
    assert (config.train.epochs, config.train.batch_size, config.model.proposals.keep) == (40, 6, 128)


def test_every_other_experiment_loads_the_detector_in_its_name():
    for name in packaged_configs():
        folder, stem = name.split("/")
        if folder == "demo" or (folder == "kitti" and ("small" in stem or not stem.endswith(STRATEGY_NAMES))):
            assert load_config(name).model.name[:6] == stem[:6]


def test_the_manual_lists_todays_keys():
    assert config_reference.PAGE.read_text(encoding="utf-8") == config_reference.current_page(), "run `make docs`"


@pytest.mark.parametrize("strategy", STRATEGY_NAMES)
@pytest.mark.parametrize(("prefix", "model"), [("pv_rcnn", "pv_rcnn"), ("second", "second_iou")])
def test_every_strategy_has_the_papers_waymo_protocol(strategy, prefix, model):
    config = load_config(f"waymo/{prefix}_{strategy}")
    assert (config.data.name, config.model.name, config.active.strategy.name) == ("waymo", model, strategy)
    assert (config.active.initial, config.active.per_round, config.active.rounds) == (400, 400, 5)
    assert (config.data.waymo.train_interval, config.data.waymo.val_interval) == (10, 10)
    assert (config.train.epochs, config.train.weight_decay, config.model.proposals.keep) == (40, 0.001, 128)


@pytest.mark.parametrize("data", ["kitti", "waymo"])
@pytest.mark.parametrize("name", ["pv_rcnn_crb", "second_stone"])
def test_the_recipe_fits_over_the_papers_configs_which_do_not_use_it(data, name):
    papers, ours = (load_config(f"{data}/{name}", overrides) for overrides in ([], ["base=recipes/efficient"]))
    for config in papers, ours:
        parts = config.augment.paste.anywhere, config.model.level_ground, config.model.vote_iou, config.train.warm_start
        assert list(map(bool, parts)) == [config is ours] * 4
    assert (ours.data, ours.active, ours.train.epochs) == (papers.data, papers.active, papers.train.epochs)
