"""torchrun's flags and variables, and the Slurm script with stand-ins for Slurm's commands."""

import os
import signal
import sys

import pytest
from filelock import FileLock
from torch.distributed.run import parse_args

from pcdet.errors import UserError
from pcdet.launch import Place
from tests.fixtures.configs import tiny_config_file
from tests.fixtures.processes import PATIENCE, ROOT, free_port, started, wait_for
from tests.fixtures.runs import read_csv

SRUN = """#!/bin/bash
while [[ $1 == --* ]]; do shift; done
for ((node = 1; node < SLURM_JOB_NUM_NODES; node++)); do SLURM_NODEID=$node "$@" & done
SLURM_NODEID=0 exec "$@"
"""
SCONTROL = """#!/bin/bash
if [[ $1 == show ]]; then echo 127.0.0.1; else echo "$@" > "$(dirname "$0")/asked"; fi
"""


def test_torchrun_takes_none_of_our_flags_for_its_own():
    flags = "--cfg --cfg_file --set --data --seed --device --output --ckpt --strategy --count --labelled"
    words = ["select", *(word for flag in flags.split() for word in (flag, "x"))]
    assert parse_args(["--nproc-per-node=2", "-m", "pcdet", *words]).training_script_args == words


def test_a_place_needs_both_variables_and_makes_sense(monkeypatch):
    monkeypatch.setenv("RANK", "3")
    assert Place.here() == Place()
    monkeypatch.setenv("WORLD_SIZE", "3")
    with pytest.raises(UserError, match="RANK=3 WORLD_SIZE=3"):
        Place.here()


def test_a_job_on_two_nodes_is_requeued_and_finishes_on_one(tiny_root, tmp_path):
    for name, text in {"srun": SRUN, "scontrol": SCONTROL}.items():
        (tmp_path / name).write_text(text)
        (tmp_path / name).chmod(0o755)
    run, log = tmp_path / "my run", tmp_path / "log"
    command = [ROOT / "tools/scripts/slurm.sh", "train-active", "--cfg", tiny_config_file("second"), "--output", run]
    command += ["--data", tiny_root, "--set", "active.strategy.name=entropy", "active.rounds=1", "train.epochs=12"]
    command += ["active.initial_epochs=1", "active.initial=2"]
    job = {"PATH": f"{tmp_path}:{os.environ['PATH']}", "PYTHON": sys.executable, "SLURM_JOB_ID": 7}
    job |= {"SLURM_JOB_NODELIST": "nodes", "PROCESSES_PER_NODE": 1}

    with started(command, log, SLURM_JOB_NUM_NODES=2, MASTER_PORT=free_port(), **job) as script:
        wait_for(run / "round_1/last_epoch.pth", script)
        script.send_signal(signal.SIGUSR1)
        script.wait(PATIENCE)
    assert (tmp_path / "asked").read_text() == "requeue 7\n"
    assert [log.read_text().count(line) for line in ("among 2 processes", "Round 1: training")] == [1, 1]
    with FileLock(run / ".lock", timeout=PATIENCE):  # Slurm, too, waits until the old processes have gone.
        log = tmp_path / "second log"

    with started(command, log, SLURM_JOB_NUM_NODES=1, MASTER_PORT=free_port(), **job) as script:
        assert script.wait(PATIENCE) == 0, log.read_text()
    assert "Resuming after epoch" in log.read_text()
    assert [row["frames"] for row in read_csv(run / "rounds.csv")] == ["2", "4"]
