import os
import re
import shutil
import subprocess
import sys

import pytest

import pcdet
from tests.fixtures.processes import ROOT

SCRIPTS = ROOT / "tools/scripts"
RUNS = dict(re.findall(r"^\| `(\w+)\.sh` \|.* (\d+) \|$", (ROOT / "docs/studies.md").read_text("utf-8"), re.MULTILINE))


def call(script, *flags, cwd, **variables):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHON"} | variables
    return subprocess.check_output([script, "--dry-run", *flags], cwd=cwd, env=environment, text=True).splitlines()


def planned(name):
    return {run.variant: run.config for run in pcdet.study(f"studies/{name}", "unused", dry_run=True).runs}


def test_the_manual_lists_every_script():
    assert set(RUNS) == {path.stem for data in ("kitti", "waymo") for path in SCRIPTS.glob(f"{data}_*.sh")}


@pytest.mark.parametrize("name", RUNS)
def test_a_script_lists_its_runs_and_has_its_own_folder(name, tmp_path):
    lines = call(SCRIPTS / f"{name}.sh", cwd=tmp_path, PYTHON=sys.executable)
    assert lines[-1] == f"{RUNS[name]} run(s), in output/studies_{name}/study"
    assert all("label_entropy: floor" in line for line in lines if line.startswith(("crb", "stone", "kecor")))
    assert not any(tmp_path.iterdir())


def test_a_copied_script_passes_its_flags_to_the_installed_command(tmp_path):
    copy = shutil.copytree(SCRIPTS, tmp_path / "my scripts")
    (copy / "pcdet").write_text('#!/bin/sh\nprintf "%s\\n" "$@"\n')
    (copy / "pcdet").chmod(0o755)
    lines = call(copy / "kitti_second.sh", "--data", "my data", cwd=tmp_path, PATH=f"{copy}:{os.environ['PATH']}")
    assert lines == ["study", "--cfg", "studies/kitti_second", "--dry-run", "--data", "my data"]


@pytest.mark.parametrize(("name", "prefix"), [("kitti_pv_rcnn", "kitti/pv_rcnn"), ("waymo_pv_rcnn", "waymo/pv_rcnn")])
def test_a_tables_rows_are_the_packaged_experiments(name, prefix):
    configs = planned(name)
    supervised, reference = configs.pop("all_labels"), pcdet.load_config(prefix)
    assert (supervised.train, supervised.model) == (reference.train, reference.model)
    assert prefix.startswith("kitti") or supervised.data.waymo.train_interval == reference.data.waymo.train_interval
    for strategy, config in configs.items():
        floor = ["active.strategy.label_entropy=floor"] if strategy in ("crb", "stone", "kecor") else []
        assert config == pcdet.load_config(f"{prefix}_{strategy}", ["seed=2", *floor])


def test_the_reference_has_the_fully_supervised_schedule():
    assert planned("kitti_supervised") == {"all_labels": pcdet.load_config("kitti/pv_rcnn")}
