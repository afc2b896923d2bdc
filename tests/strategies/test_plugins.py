import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from pcdet import list_names, load_config
from pcdet.errors import UserError
from pcdet.registry import STRATEGIES
from pcdet.strategies import create_strategy
from pcdet.strategies.contract.rig import build_rig

PAGE = Path(__file__).parents[2] / "docs/adding-a-strategy.md"


@pytest.fixture(autouse=True)
def page_files(tmp_path, monkeypatch):
    """The page's examples, each in the file that its first line names. What they register is forgotten afterwards."""
    for name, text in re.findall(r"```\w+\n# (\S+)\n(.*?)```", PAGE.read_text(), re.DOTALL):
        (tmp_path / name).write_text(text)
    list_names()
    monkeypatch.setattr(STRATEGIES, "_classes", dict(STRATEGIES._classes))
    yield
    sys.modules.pop("doubt", None)


def test_the_pages_examples_meet_the_contract(tmp_path):
    test = (tmp_path / "test_doubt.py").read_text()
    batch_test = test[: test.index("    options")].replace("doubt", "typical").replace("Doubt", "Typical")
    (tmp_path / "test_typical.py").write_text(batch_test)
    command = [sys.executable, "-m", "pytest", "-q", "-k", "second_iou"]
    environment = os.environ | {"PYTHONPATH": str(PAGE.parents[1])}
    result = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert re.search(r"^18 passed", result.stdout, re.MULTILINE), result.stdout


def test_the_pages_config_loads_lists_and_selects(tmp_path):
    config = load_config(tmp_path / "doubt.yaml")
    assert create_strategy(config).threshold == 0.4
    assert list_names(tmp_path / "doubt.yaml").strategies["doubt"] == ["threshold"]
    rig = build_rig("second_iou").with_settings(plugins=config.plugins, active=config.active)
    scores = [frame.score for frame in rig.select(4).frames]
    assert scores == sorted(scores, reverse=True) and -0.6 < scores[-1] < 0


@pytest.mark.parametrize(
    ("override", "message"),
    [("treshold=1", "'active.strategy.treshold'. Did you mean 'threshold'"), ("threshold=high", "valid number")],
)
def test_a_plugins_options_are_checked(tmp_path, override, message):
    with pytest.raises(UserError, match=message):
        load_config(tmp_path / "doubt.yaml", [f"active.strategy.{override}"])


def test_a_module_is_a_plugin(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    assert "doubt" in list_names(overrides=["plugins=[doubt]"]).strategies


def test_an_entry_point_is_a_plugin(tmp_path, monkeypatch):
    (info := tmp_path / "mine-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: mine\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[pcdet.strategies]\ndoubt = doubt\n")
    monkeypatch.syspath_prepend(tmp_path)
    assert "doubt" in list_names().strategies


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("class Doubt", "class class", r"SyntaxError.*doubt.py, line 4"),
        ("= 0.5", "= half", r"doubt.py, line 6\): NameError"),
        ("threshold: float", "threshold", "threshold.*annotation"),
        ('"doubt"', '"crb"', "'crb' is taken"),
        ("name =", "name: str =", "without an annotation"),
        ("def score", "def rate", "Give Doubt the method score"),
    ],
)
@pytest.mark.filterwarnings("ignore:Field name")
def test_a_faulty_plugin_is_named(tmp_path, old, new, message):
    (tmp_path / "doubt.py").write_text((tmp_path / "doubt.py").read_text().replace(old, new))
    with pytest.raises(UserError, match=message):
        load_config(tmp_path / "doubt.yaml")


@pytest.mark.parametrize(("plugin", "message"), [("absent.py", "no file .*absent.py"), ("absent", "No module named")])
def test_a_missing_plugin_is_named(plugin, message):
    with pytest.raises(UserError, match=message):
        load_config("kitti/second_crb", [f"plugins=[{plugin}]"])


@pytest.mark.parametrize("name", ["crb", "stone", "mc_mi", "mc_reg", "consensus"])
def test_dropout_strategies_refuse_a_detector_without_dropout(name):
    with pytest.raises(UserError, match=r"model\.dropout is 0"):
        load_config(f"kitti/pv_rcnn_{name}", ["model.dropout=0"])


def test_crb_without_its_gradient_stage_needs_no_dropout():
    config = load_config("kitti/pv_rcnn_crb", ["model.dropout=0", "active.strategy.stages=[1,3]"])
    assert create_strategy(config).stages == (1, 3)


def test_checking_every_strategy_imports_nothing_heavy():
    code = "import sys, pcdet; pcdet.list_names(); print({'torch', 'numba', 'scipy', 'sklearn'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], cwd=PAGE.parents[1], text=True).strip() == "set()"


def test_the_manual_has_every_strategy_and_option():
    manual = PAGE.with_name("strategies.md").read_text()
    names = [word for name, options in list_names().strategies.items() for word in (name, *options)]
    assert [word for word in names if f"`{word}`" not in manual] == []


def test_the_pages_box_strategy_picks_single_boxes_best_first(tmp_path):
    overrides = [f"plugins=[{tmp_path / 'faint.py'}]", "active.strategy.name=faint", "active.unit=boxes"]
    config = load_config("demo/second_crb", overrides)
    picks = build_rig("second_iou").with_settings(plugins=config.plugins, active=config.active).select(6).frames
    scores = [pick.score for pick in picks[2:]]  # The first two seek a class that the rig's labels lack.
    assert [len(pick.box) for pick in picks] == [7] * 6 and scores == sorted(scores, reverse=True) and scores[0] > 0
