import json

import pytest

import pcdet
from tests.fixtures.configs import tiny_config_file


@pytest.fixture
def write_study(tmp_path):
    """Writes a config over the tiny SECOND-IoU, with the given lines."""

    def write(text="", name="study.yaml"):
        path = tmp_path / name
        path.write_text(f"base: [{json.dumps(str(tiny_config_file('second_iou')))}]\n{text}", encoding="utf-8")
        return path

    return write


@pytest.fixture
def plan(write_study, tmp_path):
    """The runs of such a config, by name."""

    def plan(text="", *overrides, **flags):
        result = pcdet.study(write_study(text), tmp_path / "out", overrides=overrides, dry_run=True, **flags)
        return {run.name: run for run in result.runs}

    return plan
