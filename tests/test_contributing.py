"""Follows the recipes of CONTRIBUTING.md."""

import re
import shlex
from pathlib import Path

import numpy as np

from pcdet.cli.main import main
from pcdet.datasets.base import open_dataset
from pcdet.registry import DATASETS, DETECTORS
from tests.fixtures.configs import tiny_config

PAGE = (Path(__file__).parents[1] / "CONTRIBUTING.md").read_text("utf-8")
TINY = Path(__file__).parent / "fixtures/tiny.yaml"


def write_archives(dataset, root):
    names = np.array([*dataset.config.classes, "Other"])
    for split, folder in ("train", "train"), ("val", "held_out"):
        (root / folder).mkdir(parents=True)
        for frame_id in dataset.ids(split):
            points, labels = dataset.scans.points(frame_id), dataset.labels(frame_id)
            np.savez(root / folder / frame_id, points=points, boxes=labels.geometry, names=names[labels.classes])


def test_the_pages_data_set_and_detector_go_through_its_commands(tiny_root, tmp_path, monkeypatch, capsys):
    source = open_dataset(tiny_config("second", tiny_root).data)
    write_archives(source, tmp_path / "archives")
    for name, text in re.findall(r"```\w+\n# (\S+)\n(.*?)```", PAGE, re.DOTALL):
        (tmp_path / name).write_text(text)
    for registry in DATASETS, DETECTORS:  # What the plugins register is forgotten afterwards.
        monkeypatch.setattr(registry, "_classes", {name: registry[name] for name in registry.names()})
    monkeypatch.chdir(tmp_path)

    smaller = [f"base={TINY}", "active.rounds=1", "model.min_score=0"]
    commands = re.findall(r"^pcdet (.*)", PAGE, re.MULTILINE)
    assert [main([*shlex.split(command), "--set", *smaller]) for command in commands] == [0, 0, 0]

    assert "Plain AP" in capsys.readouterr().out
    assert "crb on pillar_rcnn" in Path("run/report.html").read_text("utf-8")
    assert "prototypes" in Path("run/round_1/stages.csv").read_text()
    assert Path("tested/metrics.json").read_text() == Path("run/round_1/metrics.json").read_text()
    assert main([*shlex.split(commands[2]), "--set", *smaller, "model.pillar_size=0.4"]) == 2
    assert "model.pillar_size: 0.8 -> 0.4" in capsys.readouterr().err
    assert main([*shlex.split(commands[0]), "--set", "model.pillar_sise=1", "data.val_fodler=x"]) == 2
    assert re.search("Did you mean 'val_folder'.*\n.*Did you mean 'pillar_size'", capsys.readouterr().err)
    predictions = sorted(Path("tested/predictions").iterdir())
    assert [path.stem for path in predictions] == source.ids("val") and all(map(Path.read_text, predictions))
