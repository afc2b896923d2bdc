import csv
import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import pcdet
from pcdet.cli.main import main
from pcdet.errors import UserError
from pcdet.progress import track
from tests.fixtures.configs import tiny_config_file

ROOT = Path(__file__).parents[2]
PLUGIN = """
from pcdet.strategies import RankingStrategy

class Listed(RankingStrategy):
    name = "listed_plugin"
    sharpness: float = 1

    def score(self, view): ...
"""


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(*arguments):
    return subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True)


@pytest.mark.parametrize(
    ("arguments", "status"),
    [
        ("--help", 0),
        ("train --cfg kitti/pv_rcnn --set train.epocs=1", 2),
        ("train-active --cfg kitti/pv_rcnn_crb --set active.strategy.bandwith=1", 2),
    ],
)
def test_help_and_config_errors_import_nothing_heavy(arguments, status):
    result = run("-X", "importtime", "-m", "pcdet", *arguments.split())
    imported = {line.split("|")[-1].strip() for line in result.stderr.splitlines()}
    assert result.returncode == status
    assert "pcdet.cli.parser" in imported
    assert not imported & {"torch", "numba", "scipy", "sklearn", "matplotlib"}
    assert "Traceback" not in result.stderr


@pytest.mark.parametrize("command", ["train_active", "train", "test"])
def test_the_tools_need_no_installation(command):
    result = run("-S", ROOT / f"tools/{command}.py", "--help")
    assert result.stdout.startswith(f"usage: pcdet {command.replace('_', '-')} ")


def test_flags_become_settings(monkeypatch):
    received = []

    def interrupt(*arguments):
        received.extend(arguments)
        raise KeyboardInterrupt

    monkeypatch.setattr(pcdet, "select", interrupt)
    flags = "--cfg_file kitti/second_small_crb --strategy entropy --count 3 --seed 4 --device cpu --ckpt a.pth"
    overrides = "--set seed=1 train.epochs=2 --set active.rounds=1"
    assert main(["select", *flags.split(), *overrides.split(), "--data", "scans: [é] #1"]) == 130
    config, *rest = received
    assert (config.seed, config.device, config.train.epochs, config.active.rounds) == (4, "cpu", 2, 1)
    assert (config.data.root, config.active.strategy.name) == (Path("scans: [é] #1"), "entropy")
    assert rest == [Path("a.pth"), 3, Path("output/kitti_second_small_crb_seed4/select_entropy"), None, None]


def test_an_output_that_cannot_be_written_is_a_plain_error(capsys):
    Path("taken").write_text("a file")
    assert main(["simulate", "--frames", "4", "--output", "taken/inside"]) == 2
    assert "taken" in capsys.readouterr().err


def test_list_shows_a_plugin_and_its_options():
    Path("mine.py").write_text(PLUGIN)
    listed = run("-m", "pcdet", "list", "--set", "plugins=mine.py").stdout
    assert ["listed_plugin", "sharpness"] in [line.split() for line in listed.splitlines()]
    assert all(name in listed for name in ("ddfh", "second_iou", "simulated", "demo/second_crb"))


def test_the_commands_feed_one_another_and_keep_their_results_apart(tiny_root, capsys):
    common = ["--cfg", str(tiny_config_file("second_iou")), "--data", str(tiny_root)]
    folder = Path("output/fixtures_tiny_second_iou_seed0")
    checkpoint = ["--ckpt", str(folder / "train/checkpoint.pth")]
    assert main(["train", *common]) == 0
    assert main(["test", *common, *checkpoint]) == 0
    assert main(["evaluate", "--labels", str(tiny_root), "--predictions", str(folder / "test/predictions")]) == 0
    assert main(["select", *common, *checkpoint, "--strategy", "entropy", "--count", "3"]) == 0
    assert main(["train-active", *common, "--set", "active.rounds=1"]) == 0

    scored = [folder / "train", folder / "test", Path("output/test_predictions/evaluate")]
    assert all("Car_3d/moderate_R40" in json.loads((output / "metrics.json").read_text()) for output in scored)
    assert len((folder / "select_entropy/selection.csv").read_text().splitlines()) == 1 + 3
    rounds = csv.DictReader((folder / "train-active/rounds.csv").read_text().splitlines())
    assert [row["frames"] for row in rounds] == ["4", "6"]
    assert capsys.readouterr().out.count("Results are in output") == 5


def test_a_built_package_carries_its_configs_and_templates(tmp_path):
    for name in ("pcdet", "cfgs"):
        shutil.copytree(ROOT / name, name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("setup.py", "pyproject.toml", "LICENSE"):
        shutil.copy(ROOT / name, name)
    result = run("setup.py", "build_py", "--build-lib", "built")
    assert result.returncode == 0, result.stderr

    def files(folder):
        return {path.relative_to(folder) for path in Path(folder).rglob("*") if path.is_file()}

    assert files("built/pcdet") == files("pcdet") | {"cfgs" / path for path in files("cfgs")}


def test_an_error_does_not_share_its_line_with_a_progress_bar(monkeypatch, capsys):
    def fail(*_):
        bar = track([1], "Working")
        raise UserError(f"Stuck at 0 of {len(bar)}.")

    monkeypatch.setattr("pcdet.cli.calls.list_names", fail)
    assert main(["list"]) == 2
    assert "pcdet: error: Stuck at 0 of 1." in capsys.readouterr().err.splitlines()


def test_openpcdets_command_line_works_from_inside_tools(tmp_path, monkeypatch):
    def train(config, output):
        calls.append((config, output))
        raise UserError("far enough")

    calls = []
    monkeypatch.setattr(pcdet, "train", train)
    (tmp_path / "data/kitti").mkdir(parents=True)
    (tmp_path / "tools").mkdir()
    (tmp_path / "tools/größe 1.pth").touch()
    monkeypatch.chdir(tmp_path / "tools")
    flags = "--local-rank=0 --launcher pytorch --cfg_file cfgs/kitti/pv_rcnn.yaml --batch_size 2 --epochs 3 --workers 0"
    flags += " --extra_tag trial --fix_random_seed --set OPTIMIZATION.LR 0.01 seed=4 --pretrained_model"
    assert main(["train", *flags.split(), "größe 1.pth"]) == 2
    ((config, output),) = calls
    assert (config.train.batch_size, config.train.epochs, config.train.learning_rate, config.workers) == (2, 3, 0.01, 0)
    assert (config.train.pretrained.name, config.data.root) == ("größe 1.pth", Path("../data/kitti"))
    assert output == Path("output/kitti_pv_rcnn_seed4/trial/train")
