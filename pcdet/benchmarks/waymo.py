"""Waymo's decoding, metric and opening on simulated data, beside Waymo's own package where it is installed."""

import os
import shutil
import time
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from pcdet.benchmarks.timing import Row
from pcdet.config.data import WaymoConfig
from pcdet.datasets.simulator.segments import simulate_frame, write_segment
from pcdet.datasets.waymo import Waymo
from pcdet.datasets.waymo_format.cache import CachedSegment
from pcdet.datasets.waymo_format.segment import LABEL, PREDICTION, Frame, table
from pcdet.datasets.waymo_format.submission import FrameKey, write_objects
from pcdet.datasets.waymo_format.tfrecord import TfRecordSegment
from pcdet.evaluation.waymo.files import score_files
from pcdet.evaluation.waymo.official import official_metrics, run_in

ENVIRONMENT_VARIABLE, DEFAULT_ENVIRONMENT = "PCDET_WAYMO_ENV", ".venv-waymo"

_NO_PEER = "no baseline without tools/scripts/install_waymo_scorer.sh"
_OFFICIAL_FRAMES = 3
_FRAMES_PER_SEGMENT = 198
_TYPES, _SHARES = (1, 2, 4), (0.67, 0.32, 0.01)
_SIZES = np.array([(4.7, 2.1, 1.7), (0.91, 0.86, 1.73), (1.78, 0.84, 1.78)])


def rows(decoded: int = 8, scored: int = 4000, segments: int = 798) -> Iterator[Row]:
    environment = Path(os.environ.get(ENVIRONMENT_VARIABLE, DEFAULT_ENVIRONMENT))
    peer = environment if environment.exists() else None
    with TemporaryDirectory() as scratch:
        yield from _decoding(Path(scratch) / "decoding", decoded, peer)
        yield _metric(Path(scratch), scored, peer)
        yield _opening(Path(scratch) / "opening", segments)


def invent_objects(frames: int, seed: int, per_frame: int = 55) -> tuple[np.ndarray, np.ndarray]:
    """Labels with pedestrians in huddles; and predictions that miss, repeat, turn round and imagine some."""
    rng, count = np.random.default_rng(seed), frames * per_frame
    kinds = rng.choice(len(_TYPES), count, p=_SHARES)
    spots = rng.normal(0, 28, (count, 2))
    spots[kinds == 1] = (spots[kinds == 1] / 20).round() * 20 + rng.normal(0, 1, ((kinds == 1).sum(), 2))
    sizes = _SIZES[kinds] * rng.uniform(0.85, 1.15, (count, 3))
    boxes = np.column_stack([spots, sizes[:, 2] / 2, sizes, rng.uniform(-np.pi, np.pi, count)]).astype(np.float32)
    labels = table(LABEL, count, frame=np.arange(count) // per_frame, type=np.take(_TYPES, kinds), box=boxes)
    labels["points"], labels["difficulty"] = rng.lognormal(3, 2, count), 2 * (rng.random(count) < 0.1)

    seen = np.repeat(labels, rng.poisson(2, count))
    error = rng.exponential(0.05, (len(seen), 1))
    moved = seen["box"] + error * rng.normal(size=(len(seen), 7)) * seen["box"][:, [4, 4, 5, 3, 4, 5, 5]]
    moved[:, 6] += np.pi * (rng.random(len(seen)) < 0.08)
    moved[:, :2] += 9 * (rng.random((len(seen), 1)) < 0.15)
    scores = (0.9 - 4 * error[:, 0] + rng.normal(0, 0.15, len(seen))).clip(0.01, 1)
    boxes = np.column_stack([moved[:, :3], np.abs(moved[:, 3:6]), moved[:, 6]]).astype(np.float32)
    return labels, table(PREDICTION, len(seen), frame=seen["frame"], type=seen["type"], box=boxes, score=scores)


def _open(root: Path) -> Waymo:
    settings = {"name": "waymo", "root": root, "classes": ["Vehicle"], "range": 6 * [0], "point_columns": 5}
    return Waymo(WaymoConfig.model_validate(settings | {"waymo": {"cache": root / "cache"}}))


def _decoding(root: Path, frames: int, peer: Path | None) -> Iterator[Row]:
    path = root / "training/segment-1.tfrecord"
    write_segment(path, (simulate_frame("1", number) for number in range(frames)))
    first = _open(root).scans.points("1_000")  # Loads the kernels.
    shutil.rmtree(root / "cache")
    start, dataset = time.process_time(), _open(root)
    ids = dataset.ids("train")
    rate = frames / (time.process_time() - start)
    name, note = "Waymo decoding into the cache, per core", f"{len(first):,} points, simulated"
    if peer is None:
        yield Row(name, rate, "frames/s", note=f"{note}; {_NO_PEER}")
    else:
        request = {"segment": str(path), "frames": _OFFICIAL_FRAMES, "first_points": str(root / "official.npy")}
        parsing, geometry = run_in(peer, Path(__file__).with_name("waymo_decoder_program.py"), request)
        gap = np.linalg.norm(np.load(root / "official.npy") - first[:, :3], axis=1).max()
        baseline = f"against the official geometry alone, without its {parsing:.1f} s of parsing"
        yield Row(name, rate, "frames/s", 1 / geometry, f"{note}; {baseline}; within {1000 * gap:.2f} mm")
    start = time.process_time()
    for frame_id in ids:
        dataset.scans.points(frame_id)
    yield Row("Waymo frame from the cache", 1000 * (time.process_time() - start) / frames, "ms")


def _metric(folder: Path, frames: int, peer: Path | None) -> Row:
    paths = folder / "labels.bin", folder / "predictions.bin"
    keys = [FrameKey(str(frame // _FRAMES_PER_SEGMENT), frame) for frame in range(frames)]
    for size in (min(frames, 50), frames):  # The first loads the kernels.
        for path, objects in zip(paths, invent_objects(size, seed=0), strict=True):
            write_objects(path, objects, keys)
        start = time.process_time()
        ours = score_files(*paths, split=None, official=None).metrics
        seconds = time.process_time() - start
    name, note = f"Waymo metric, {frames:,} frames", "invented boxes; ours includes reading the files"
    if peer is None:
        return Row(name, seconds, "s", note=f"{note}; {_NO_PEER}")
    theirs = official_metrics(peer, *paths, keys)
    gap = max(abs(figure - theirs.metrics[key]) for key, figure in ours.items()) / 100
    return Row(name, seconds, "s", theirs.seconds, f"{note}; within {gap:.1e}")


def _opening(root: Path, segments: int) -> Row:
    """The indices are real. The frames have no points and the segments' files no bytes, since opening reads neither."""
    (root / "training").mkdir(parents=True)
    numbers = list(range(_FRAMES_PER_SEGMENT))
    for name in (f"{10**19 + number}_0000_000_0020_000" for number in range(segments)):
        (path := root / f"training/segment-{name}_with_camera_labels.tfrecord").touch()
        segment = CachedSegment(TfRecordSegment(path), root / "cache")
        segment.start(numbers)
        segment.add(Frame(number, name, 1_500_000_000_000_000 + number, None, None) for number in numbers)
    start = time.perf_counter()
    ids = _open(root).ids("train")
    return Row(f"Opening {len(ids):,} cached Waymo frames", time.perf_counter() - start, "s", note="wall time")
