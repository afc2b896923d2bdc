import os
import subprocess
import sys
from pathlib import Path

import pytest
from filelock import FileLock
from hypothesis import settings

from pcdet.active import forecast
from pcdet.engine import pace

pytest_plugins = [
    "tests.fixtures.data",
    "tests.fixtures.waymo",
    "tests.fixtures.devices",
]

settings.register_profile("quick", derandomize=True, max_examples=30, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session", autouse=True)
def _no_trial_steps():
    """They take longer than most tiny runs. Commands in processes of their own still take them."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(forecast, "measure_pace", lambda *_: pace.Pace(step=1, frame=1))
        yield


@pytest.fixture
def trial_steps(monkeypatch):
    monkeypatch.setattr(forecast, "measure_pace", pace.measure_pace)


@pytest.fixture(scope="session")
def shared_data():
    """The folder of outside test data. CI must have it."""
    folder = Path(os.environ.get("PCDET_SHARED", Path(__file__).parents[2] / "shared")) / "data"
    if not folder.is_dir():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"no test data in {folder}")
    return folder


@pytest.fixture(scope="session")
def kitti_sample(shared_data, tmp_path_factory):
    """The real KITTI sample, unpacked once for all test processes. Never write into it."""
    if ready := os.environ.get("PCDET_KITTI_SAMPLE"):
        return Path(ready)
    base = tmp_path_factory.getbasetemp()
    folder = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "kitti"
    with FileLock(folder.with_suffix(".lock")):
        if not folder.exists():
            subprocess.run([sys.executable, shared_data / "kitti/unpack.py", folder], check=True)
    return folder
