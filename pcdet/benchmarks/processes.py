"""Whole commands: how long they take to start, and how they grow with ten times the frames."""

import shutil
import subprocess
import sys
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import cast

import numpy as np

from pcdet.benchmarks.timing import Row, median_seconds
from pcdet.config.data import DataConfig, KittiConfig
from pcdet.datasets.custom_format.box_text import write_boxes
from pcdet.datasets.custom_format.boxes import NamedBoxes
from pcdet.datasets.kitti import Kitti
from pcdet.datasets.kitti_format.layout import FrameFolder, Layout

COMMANDS = {
    7481: {
        "evaluate": "evaluate --labels kitti --predictions kitti/training/label_2 --split kitti/ImageSets/val.txt",
        "select, random": "select --cfg tiny.yaml --strategy random",
        "show": "show --cfg tiny.yaml",
        "study --dry-run": "study --cfg tiny.yaml --dry-run",
    },
    1000: {
        "check": "check --cfg tiny.yaml",
        "init": "init own --device cpu --output own_config",
        "check, own clouds": "check --cfg own_config/config.yaml",
        "evaluate, own clouds": "evaluate --labels own --predictions own/labels",
        "train-active, first package": "train-active --cfg own_config/config.yaml --data unlabelled --output people",
        "import": "import people own/labels",
    },
    300: {
        "train": "train --cfg tiny.yaml --output full",
        "test": "test --cfg tiny.yaml --ckpt full/checkpoint.pth",
        "predict": "predict unlabelled --cfg tiny.yaml --ckpt full/checkpoint.pth",
        "select, crb": "select --cfg tiny.yaml --ckpt full/checkpoint.pth --strategy crb",
        "select, thrift": "select --cfg tiny.yaml --ckpt full/checkpoint.pth --strategy thrift",
        "train-active": "train-active --cfg tiny.yaml --output loop",
        "train-active, finished": "train-active --cfg tiny.yaml --output loop",
        "report": "report loop",
    },
    50: {"simulate": "simulate --frames {}"},
}
"""These go by the smaller set's frames. `{}` is a set's size, and a command may read what earlier ones wrote."""

_ORIGINALS, _THINNING = 64, 20
_TINY = """
base: [datasets/kitti, models/second_iou_tiny]
data: {root: kitti, range: [0, -12.8, -3, 25.6, 12.8, 1]}
model:
  voxels: {size: [0.4, 0.4, 0.1]}
  sparse: {widths: [8, 8, 8, 8], out_width: 8}
  bev: [{width: 8, stride: 1, layers: 0, up_stride: 1, up_width: 8}]
  proposals: {top: 32, keep: 8}
  roi: {grid: 1, shared_widths: [16], confidence_widths: [16], train_proposals: {top: 32, keep: 32}}
  min_score: 0
train: {epochs: 1, batch_size: 8}
active: {initial: SHARE, per_round: SHARE, rounds: 1, strategy: {name: crb}}
inference_batch_size: 8
device: cpu
workers: 0
"""
# A child's peak memory starts from its parent's, so a small process stands between.
_METER = """
import resource, subprocess, sys
subprocess.run([sys.executable, "-m", "pcdet", *sys.argv[1:]], stdout=sys.stderr, check=True)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(used.ru_utime + used.ru_stime, used.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e6 / 1024))
"""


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


def growth_rows(data: DataConfig) -> Iterator[Row]:
    source = Kitti(cast(KittiConfig, data))
    for frames, lines in COMMANDS.items():
        with TemporaryDirectory() as small, TemporaryDirectory() as large:
            sizes = {Path(small): frames, Path(large): 10 * frames}
            for folder, size in sizes.items():
                _lay_out(source, folder, size)
            for name, line in lines.items():
                (few, few_mb), (many, many_mb) = (_measure(line.format(size), folder) for folder, size in sizes.items())
                note = f"CPU {few:.1f} s to {many:.1f} s; peak memory {few_mb:.0f} MB to {many_mb:.0f} MB"
                yield Row(f"{name}, {frames:,} frames to {10 * frames:,}", many / few, "× the time", note=note)


def _measure(line: str, folder: Path) -> list[float]:
    child = subprocess.run([sys.executable, "-c", _METER, *line.split()], cwd=folder, capture_output=True, text=True)
    if child.returncode:
        raise RuntimeError(child.stderr)
    return list(map(float, child.stdout.split()))


def _lay_out(source: Kitti, folder: Path, frames: int) -> None:
    """A few thinned frames under many ids, as KITTI's files and as a user's own, with and without labels."""
    kitti, boxes = Layout(folder / "kitti"), FrameFolder(folder / "own/labels", ".txt")
    homes, ids = (kitti.scans, kitti.labels, kitti.calibrations, boxes), [f"{number:06}" for number in range(frames)]
    for path in (*(home.path for home in homes), kitti.split("val").parent, folder / "unlabelled"):
        path.mkdir(parents=True)
    for number, original in enumerate(originals := source.ids("train")[: min(frames, _ORIGINALS)]):
        first, *copies = ids[number :: len(originals)]
        points = source.scans.points(original)[::_THINNING]
        for step, frame_id in enumerate([first, *copies]):  # Exact copies would never be chosen or trained on.
            (points + np.array([1e-4 * step, 0, 0, 0], np.float32)).tofile(kitti.scans[frame_id])
        shutil.copyfile(source.layout.labels[original], kitti.labels[first])
        shutil.copyfile(source.layout.calibrations[original], kitti.calibrations[first])
        write_boxes(boxes[first], NamedBoxes.of(source.labels(original), source.config.classes))
        for home, copy in product(homes[1:], copies):
            home[copy].hardlink_to(home[first])
    for name in ("own", "unlabelled"):
        (folder / name / "points").symlink_to(kitti.scans.path)
    kitti.split("train").write_text("\n".join(ids[: frames // 2]))
    kitti.split("val").write_text("\n".join(ids[frames // 2 :]))
    (folder / "tiny.yaml").write_text(_TINY.replace("SHARE", str(max(frames // 20, 2))))
