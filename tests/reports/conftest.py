import os
import shutil

import pytest

from pcdet.reports.comparison.gathering import gather
from pcdet.reports.comparison.grouping import group_runs
from tests.fixtures.configs import tiny_config
from tests.fixtures.folders import changed, write_run


@pytest.fixture(scope="session")
def base():
    return tiny_config("second_iou", "no/such/folder", "active.rounds=2")


@pytest.fixture
def write(base, tmp_path):
    """Writes `runs/NAME/seed_N`, whose strategy is NAME unless the settings say otherwise."""

    def write(name, seed, curve, details=None, **settings):
        config = changed(base, **{"seed": seed, "active__strategy": {"name": name}, **settings})
        return write_run(tmp_path / "runs" / name / f"seed_{seed}", config, curve, **details or {})

    return write


@pytest.fixture
def groups(tmp_path):
    return lambda *paths: group_runs(gather(paths or [tmp_path / "runs"])[0])[0]


@pytest.fixture(scope="session")
def program():
    """The path of the first of these programs that is installed. CI must have one."""

    def find(*names):
        if path := next(filter(None, map(shutil.which, names)), None):
            return path
        return (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{names[0]} is not installed")

    return find
