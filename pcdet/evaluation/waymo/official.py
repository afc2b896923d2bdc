"""Waymo's own package as a second scorer. It cannot share an environment with torch, so it runs in a process apart."""

import json
import os
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from pcdet.datasets.waymo_format.submission import FrameKey
from pcdet.errors import UserError

PACKAGES = "waymo-open-dataset-tf-2-12-0==1.6.7 protobuf==3.20.3"
"""tools/scripts/install_waymo_scorer.sh installs these, but a wheel comes without that script."""

_REMEDY = (
    "Create a new environment, on Linux x86-64, and give it as --official:\n"
    f"  python3.11 -m venv .venv-waymo && .venv-waymo/bin/pip install {PACKAGES}"
)


class OfficialResult(NamedTuple):
    metrics: dict[str, float]
    seconds: float
    """CPU time of the metric alone, without importing TensorFlow or reading the files."""


def official_metrics(environment: Path, labels: Path, predictions: Path, frames: Sequence[FrameKey]) -> OfficialResult:
    request = {"labels": str(labels), "predictions": str(predictions), "frames": frames}
    return OfficialResult(**run_in(environment, Path(__file__).with_name("official_program.py"), request))


def run_in(environment: Path, program: Path, request: dict[str, Any]) -> Any:
    """Run a program that reads JSON, and prints JSON as its last line."""
    python = environment.absolute() / "bin/python"
    if not python.exists():
        raise UserError(f"{environment} is no Python environment. {_REMEDY}")
    settings = os.environ | {"CUDA_VISIBLE_DEVICES": "", "TF_CPP_MIN_LOG_LEVEL": "2"}
    done = subprocess.run(
        [python, "-I", program], input=json.dumps(request), capture_output=True, text=True, env=settings
    )
    if done.returncode:
        cause = done.stderr.strip().rpartition("\n")[2] or f"exit status {done.returncode}"
        raise UserError(f"Waymo's package failed in {environment} ({cause}). {_REMEDY}")
    return json.loads(done.stdout.splitlines()[-1])
