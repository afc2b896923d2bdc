"""Whole processes that users wait for."""

import subprocess
import sys
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from pcdet.benchmarks.rows import Row
from pcdet.benchmarks.timing import median_seconds


def _run(arguments: Sequence[object], exit_code: int) -> None:
    child = subprocess.run([sys.executable, "-m", "pcdet", *map(str, arguments)], capture_output=True, text=True)
    if child.returncode != exit_code:
        raise RuntimeError(child.stderr)


def start_up_rows(root: Path | None) -> Iterator[Row]:
    """`evaluate` is timed if the KITTI folder has result files in `detections`."""
    misspelt = ["train-active", "--cfg", "kitti/pv_rcnn_crb", "--set", "active.strategy.bandwith=3"]
    yield Row("pcdet --help", median_seconds(partial(_run, ["--help"], 0)), "s")
    yield Row("a config error", median_seconds(partial(_run, misspelt, 2)), "s")
    if root and (frames := len(list(root.glob("detections/*.txt")))):
        with TemporaryDirectory() as output:
            arguments = ["evaluate", "--labels", root, "--predictions", root / "detections", "--output", output]
            yield Row(f"pcdet evaluate, {frames:,} frames", median_seconds(partial(_run, arguments, 0)), "s")
