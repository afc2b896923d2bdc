"""One process fails, and no agent of torchrun's is there to stop the other."""

import signal
import sys

import pytest

from tests.fixtures.configs import tiny_config_file
from tests.fixtures.processes import PATIENCE, free_port, pair, started, wait_for

PLUGIN = """
import os
import time
from pathlib import Path

from pcdet.errors import UserError
from pcdet.engine.processes.jobs import on_followers
from pcdet.strategies import Signal, Strategy


def fail():
    raise UserError("scan.bin is damaged.")


class Slow(Strategy):
    name = "slow"
    fails: bool = False

    @property
    def needs(self):
        return Signal.NONE

    def select(self, pool, labelled, count, rng):
        with on_followers(fail if self.fails else os.getpid):
            Path(__file__).with_name("thinking").touch()
            time.sleep(3600)
"""


@pytest.fixture
def slow_selection(tiny_root, tmp_path):
    (plugin := tmp_path / "slow.py").write_text(PLUGIN)
    flags = ["--cfg", tiny_config_file("second"), "--data", tiny_root, "--output", tmp_path / "out"]
    return ["-m", "pcdet", "select", *flags, "--strategy", "slow", "--set", f"plugins=[{plugin}]"]


def test_a_follower_killed_in_training_stops_the_leader(tiny_root, tmp_path):
    flags = ["--cfg", tiny_config_file("second"), "--data", tiny_root, "--output", tmp_path / "run"]
    with pair(["-m", "pcdet", "train", *flags, "--set", "train.epochs=1000"], tmp_path) as (leader, follower):
        wait_for(tmp_path / "run/last_epoch.pth", leader)
        follower.send_signal(signal.SIGKILL)
        assert leader.wait(PATIENCE) == 2
    assert "another process has failed" in (log := (tmp_path / "0.log").read_text())
    assert "Traceback" not in log
    assert "Training" in log
    assert (tmp_path / "1.log").read_text() == ""


def test_a_killed_leader_stops_a_waiting_follower(slow_selection, tmp_path):
    with pair(slow_selection, tmp_path) as (leader, follower):
        wait_for(tmp_path / "thinking", leader)
        leader.send_signal(signal.SIGKILL)
        assert follower.wait(PATIENCE) == 2
    assert "another process has failed" in (tmp_path / "1.log").read_text()


def test_under_torchrun_a_followers_error_stops_a_busy_leader(slow_selection, tmp_path):
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", 2, "--master-addr", "127.0.0.1"]
    command = [*torchrun, "--master-port", free_port(), *slow_selection, "active.strategy.fails=true"]
    with started(command, tmp_path / "log") as agent:
        assert agent.wait(PATIENCE) != 0
    assert "pcdet: error: scan.bin is damaged.\n" in (tmp_path / "log").read_text()
