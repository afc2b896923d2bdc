import subprocess
import sys

import pytest

import pcdet
from pcdet.cli.main import main
from pcdet.config.loading import dump_config
from pcdet.errors import UserError

STUDY = """\
active:
  strategy: {name: crb, bandwidth: 7}
study:
  strategies: [random, crb, stone]
  seeds: [4, 2]
  options: {label_entropy: floor}
  variants:
    two_stages: {active.strategy.stages: [1, 2]}
    slow_kecor:
      active: {strategy: {name: kecor, label_entropy: softmax}}
      train.epochs: 3
  all_labels: {train.epochs: 8}
"""
NAMES = ["random", "crb", "stone", "two_stages", "slow_kecor", "all_labels"]


def strategies(runs):
    return {run.variant: run.config.active.strategy.model_dump() for run in runs.values()}


def test_runs_go_seed_by_seed(plan):
    runs = plan(STUDY)
    assert list(runs) == [f"{name}/seed_{seed}" for seed in (4, 2) for name in NAMES]
    assert [run.config.seed for run in runs.values()] == [4] * 6 + [2] * 6
    assert [run.config.train.epochs for run in runs.values()][:6] == [1, 1, 1, 1, 3, 8]
    assert [run.command for run in runs.values()][4:6] == ["train-active", "train"]


def test_options_reach_only_the_strategies_that_have_them(plan):
    assert strategies(plan(STUDY, "active.strategy.passes=3")) == {
        "random": {"name": "random"},
        "crb": {"name": "crb", "bandwidth": 7, "label_entropy": "floor", "passes": 3},
        "stone": {"name": "stone", "label_entropy": "floor", "passes": 3},
        "two_stages": {"name": "crb", "bandwidth": 7, "label_entropy": "floor", "stages": [1, 2], "passes": 3},
        "slow_kecor": {"name": "kecor", "label_entropy": "softmax"},
        "all_labels": {"name": "random"},
    }


@pytest.mark.parametrize("override", ["active={strategy: {passes: 3}}", "Active.Strategy.PASSES=3"])
def test_an_option_is_routed_however_it_is_written(plan, override):
    assert strategies(plan(STUDY, override)) == strategies(plan(STUDY, "active.strategy.passes=3"))


def test_the_command_line_has_the_last_word(plan, caplog):
    runs = plan(STUDY, "train.epochs=2", "active.strategy.stages=[3]")
    assert {run.config.train.epochs for run in runs.values()} == {2}
    assert "'crb' and 'two_stages' have the same settings" in caplog.text


def test_flags_choose_among_strategies_variants_and_all_labels(plan):
    runs = plan(STUDY, strategies=["ALL_LABELS", "Two_Stages", "badge", "badge"], seeds=[7, 7])
    assert list(runs) == ["all_labels/seed_7", "two_stages/seed_7", "badge/seed_7"]
    assert list(plan(STUDY, "seed=9", strategies=["random"])) == ["random/seed_9"]


def test_without_a_section_the_configs_strategy_meets_random(plan):
    assert list(plan("seed: 5\nactive: {strategy: {name: badge}}")) == ["random/seed_5", "badge/seed_5"]
    assert list(plan()) == ["random/seed_0"]


def test_a_variant_with_a_strategys_name_gives_it_options(plan):
    runs = plan("study: {strategies: stone, variants: {stone: {active.strategy.candidates: 9}}}")
    assert strategies(runs) == {"stone": {"name": "stone", "candidates": 9}}


def test_other_commands_ignore_the_section(write_study):
    plain = pcdet.load_config(write_study(STUDY.partition("study:")[0], "plain.yaml"))
    assert pcdet.load_config(write_study(STUDY)) == plain
    assert "study" not in dump_config(plain)


@pytest.mark.parametrize(
    ("change", "shares"),
    [
        ("active.strategy.name: stone", True),
        ("active: {per_round: 3, rounds: 1, box_budget: 5}", True),
        ("train.epochs: 9, active.initial_epochs: 1", True),
        ("train.epochs: 9", False),
        ("active.initial: 5", False),
        ("model.dropout: 0.1", False),
        ("data.val_frames: 2", False),
    ],
)
def test_round_0_is_shared_only_where_it_is_the_same(plan, change, shares):
    runs = plan(f"study: {{strategies: random, seeds: [0, 1], variants: {{other: {{{change}}}}}}}")
    assert (runs["random/seed_0"].round_0 == runs["other/seed_0"].round_0) == shares
    assert runs["random/seed_0"].round_0 != runs["random/seed_1"].round_0


@pytest.mark.parametrize(
    ("text", "overrides", "flags", "message"),
    [
        (STUDY, [], {"strategies": ["two_stage"]}, "command line: .*'two_stage'. Did you mean 'two_stages'"),
        ("study: {strategies: [stoen]}", [], {}, "line 2: .*Did you mean 'stone'"),
        ("study: {seed: [1]}", [], {}, "line 2: unknown key 'study.seed'. Did you mean 'seeds'"),
        ("study: {seeds: [-1]}", [], {}, "line 2: study.seeds.0 is -1"),
        ("study: [crb]", [], {}, "line 2: study is .* should be a section"),
        (STUDY, ["active.strategy.bandwith=3"], {}, "no strategy of this study has .* Did you mean 'bandwidth'"),
        (STUDY, ["active.strategy.bandwidth=3"], {"strategies": ["stone"]}, "has the option 'bandwidth'"),
        ("study: {options: {label_entrop: floor}}", [], {}, "line 2: no strategy has .* 'label_entropy'"),
        (STUDY, ["active.strategy.name=stone"], {}, "takes --strategies stone"),
        (STUDY, ["model.dropout=0"], {}, "(?s)model.dropout is 0.*runs of 'crb'"),
        (STUDY, ["seed=1"], {"seeds": [2]}, "--seed or --seeds"),
        (STUDY, [], {"seeds": range(2000)}, "12,000 runs"),
        (STUDY, [], {"jobs": 0}, "at least 1"),
        ("study:\n  variants:\n    a: {train.epoch: 2}", [], {}, "line 4: unknown key 'train.epoch'"),
        ("study:\n  variants:\n    a: {model.bev.7.width: 2}", [], {}, "line 4: model.bev is a list of length 2"),
        ("study:\n  variants:\n    a: {active.strategy.passes: 3}", [], {}, "line 4: for 'random', unknown key"),
        ("study: {variants: {a: {seed: 2}}}", [], {}, "'seed' belongs to the whole study"),
        ("study: {variants: {a: {data: {root: b}}}}", [], {}, "'data.root' belongs to the whole study"),
        ("study: {variants: {../up: {}}}", [], {}, "'../up' cannot name a folder"),
        ("study: {variants: {crb: {active.strategy.name: stone}}}", [], {}, "but runs 'stone'"),
        ("study: {variants: {all_labels: {}}}", [], {}, "under study.all_labels"),
        ("data: {name: custom}", [], {}, "labelled by people.*data.labelled_by_people=false"),
    ],
)
def test_mistakes_are_named(plan, text, overrides, flags, message):
    with pytest.raises(UserError, match=message):
        plan(text, *overrides, **flags)


def test_an_unused_strategy_of_the_config_is_no_obstacle(plan):
    assert list(plan(STUDY, "model.dropout=0", strategies=["random"], seeds=[0])) == ["random/seed_0"]


def test_a_study_is_not_for_torchrun(plan, monkeypatch):
    monkeypatch.setenv("RANK", "0")
    monkeypatch.setenv("WORLD_SIZE", "2")
    with pytest.raises(UserError, match="without torchrun"):
        plan()


def test_a_dry_run_needs_no_data_and_writes_nothing(write_study, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    path = write_study(STUDY)
    assert main(["study", "--cfg", str(path), "--dry-run", "--seed", "3", "--set", "data.name=simulated"]) == 0
    lines = capsys.readouterr().out.splitlines()
    assert [line.split()[0] for line in lines[:6]] == [f"{name}/seed_3" for name in NAMES]
    assert "stages: [1, 2]" in lines[3]
    assert list(tmp_path.iterdir()) == [path]


def test_planning_loads_nothing_heavy():
    program = (
        "import sys, pcdet; pcdet.study('studies/kitti_pv_rcnn', 'unused', dry_run=True).table(); "
        "print([name for name in ('torch', 'numba', 'sklearn', 'matplotlib') if name in sys.modules])"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "[]\n"


def test_a_variant_may_name_a_base_and_then_has_its_own_round_0(plan):
    variants = "{a: {base: recipes/efficient}, b: {base: recipes/efficient, train.warm_start: false}}"
    random, a, b = plan(f"study: {{strategies: [random], variants: {variants}}}").values()
    assert [run.config.augment.paste.anywhere for run in (random, a, b)] == [False, True, True]
    assert (a.config.train.warm_start, b.config.train.warm_start) == (True, False)
    assert random.round_0 != a.round_0 == b.round_0


def test_null_leaves_out_an_inherited_variant():
    twin, parts = (
        pcdet.study(f"studies/{name}", "unused", dry_run=True).runs for name in ("twin", "twin_thrift_parts")
    )
    assert "efficient" in {run.variant for run in twin}
    assert all(run.variant.startswith("thrift") for run in parts)


def test_a_variants_base_lies_beside_the_file_that_names_it_and_its_steps_outrank_its_epochs(write_study, tmp_path):
    (tmp_path / "slow.yaml").write_text("train: {learning_rate: 0.0001}")
    write_study("study: {variants: {v: {base: slow.yaml, train: {steps: 9, epochs: 3}}}}")
    (heir := tmp_path / "elsewhere/heir.yaml").parent.mkdir()
    heir.write_text("base: [../study.yaml]")
    (run,) = pcdet.study(heir, tmp_path / "out", dry_run=True).runs
    assert (run.config.train.learning_rate, run.config.train.steps) == (0.0001, 9)
