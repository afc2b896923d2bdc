import pytest

from pcdet import load_config
from pcdet.config.inheritance import MAX_FILES


def test_later_bases_win_and_the_file_wins_over_them(write):
    write("train: {epochs: 1, batch_size: 1, weight_decay: 0.5}", "parts/a.yaml")
    write("base: [a.yaml]\ntrain: {epochs: 2, batch_size: 2}", "parts/b.yaml")
    train = load_config(write("base: [kitti/pv_rcnn, parts/b.yaml]\ntrain: {epochs: 3}")).train
    assert (train.epochs, train.batch_size, train.weight_decay, train.learning_rate) == (3, 2, 0.5, 0.01)


def test_a_shared_base_does_not_undo_an_earlier_one(write):
    write("base: [kitti/second]\ntrain: {epochs: 7}", "a.yaml")
    write("base: [kitti/second]\nseed: 5", "b.yaml")
    config = load_config(write("base: [a.yaml, b.yaml]"))
    assert (config.train.epochs, config.seed) == (7, 5)


def test_lists_are_replaced_and_an_empty_section_clears(write):
    config = load_config(write("base: [kitti/second]\nmodel: {anchor_headings: [0]}\naugment: {paste: {counts: {}}}"))
    assert (config.model.anchor_headings, config.augment.paste.counts) == ((0,), {})


def test_another_strategy_drops_inherited_options_and_the_same_keeps_them(write):
    def options(strategy):
        return load_config(write(f"base: [kitti/second_small_crb]\nactive:\n  strategy: {strategy}")).active.strategy

    assert options("{name: mc_reg, passes: 3}").options == {"passes": 3}
    assert options("{name: crb, passes: 3}").options == {"candidates": 100, "prototypes": 60, "passes": 3}


def test_a_circle_of_bases_is_named(write, complaint):
    write("base: [mine.yaml]", "other.yaml")
    assert "mine.yaml -> other.yaml -> mine.yaml" in complaint(write("base: [other.yaml]"))


def test_a_chain_of_bases_has_a_limit(write, complaint):
    for number in range(MAX_FILES + 1):
        write(f"base: [{number + 1}.yaml]", f"{number}.yaml")
    assert f"at most {MAX_FILES} files" in complaint(write("base: [0.yaml]"))


def test_a_missing_config_or_base_gets_the_nearest_name(write, complaint):
    assert "Did you mean 'kitti/second_crb'?" in complaint("kitti/second_cbr")
    write("seed: 1", "common.yaml")
    message = complaint(write("seed: 2\nbase: [comon.yaml]"))
    assert "mine.yaml, line 2" in message
    assert "Did you mean 'common.yaml'?" in message


def test_a_mistake_is_laid_on_the_file_that_made_it(write, complaint):
    write("base: [kitti/second_crb]\nactive:\n  strategy:\n    bandwith: 3", "parent.yaml")
    message = complaint(write("base: [parent.yaml]\nactive: {strategy: {passes: 3}}"), "active.rounds=1")
    assert "parent.yaml, line 4" in message
    assert "'active.strategy.bandwith'. Did you mean 'bandwidth'?" in message


def test_a_plugin_is_found_beside_its_config(write):
    plugin = write("", "folder/extra.py")
    config = load_config(write("base: [kitti/second]\nplugins: [extra.py]", "folder/mine.yaml"))
    assert config.plugins == (str(plugin.resolve()),)


def test_a_base_on_the_command_line_lies_over_the_file_and_under_the_other_overrides(write, complaint):
    mine = write("base: [kitti/second_crb]\ntrain: {learning_rate: 0.1, batch_size: 3}")
    train = load_config(mine, ["train.warmup_share=0.7", "base=recipes/efficient"]).train
    assert (train.learning_rate, train.batch_size, train.warmup_share, train.warm_start) == (0.008, 3, 0.7, True)
    entropy = load_config("kitti/second", ["base=kitti/second_small_crb", "active.strategy.name=entropy"])
    assert entropy.active.strategy.options == {}
    assert "Did you mean 'recipes/efficient'?" in complaint(mine, "base=recipes/eficient")


@pytest.mark.parametrize(
    ("text", "overrides", "steps"),
    [
        ("", [], 70),
        ("train: {batch_size: 1}", [], 70),
        ("train: {epochs: 3}", [], 15),
        ("train: {Epochs: 3, max_steps: null, steps: 9}", [], 9),
        ("", ["train.epochs=3"], 15),
        ("", ["train={max_steps: 12}"], 10),
        ("", ["train.steps=9", "train.epochs=3"], 9),
        ("train: {epochs: 3}", ["train.steps=9"], 9),
    ],
)
def test_the_length_of_training_that_is_set_last_counts(write, text, overrides, steps):
    write("base: [kitti/second]\ntrain: {steps: 70, batch_size: 2}", "parent.yaml")
    assert load_config(write(f"base: [parent.yaml]\n{text}"), overrides).train.total_steps(frames=10) == steps
