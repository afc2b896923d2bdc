"""What selection costs: the scan of the pool, the arithmetic after it, and how both grow."""

import logging
import multiprocessing
import resource
import sys
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import torch

from pcdet.benchmarks.stand_in_signals import StandInScanner
from pcdet.benchmarks.timing import Row
from pcdet.benchmarks.workloads import Workload
from pcdet.config.schema import Config
from pcdet.datasets.base import Scans
from pcdet.engine.inference import detect
from pcdet.engine.runtime import Runtime
from pcdet.models.base import Detector, build_detector
from pcdet.registry import STRATEGIES, STRATEGY_NAMES
from pcdet.strategies.pool import Pool
from pcdet.strategies.scanner import Scanner
from pcdet.strategies.selecting import run_strategy
from pcdet.strategies.view import View
from pcdet.structures.boxes import Labels

MODEL_BASED = tuple(name for name in STRATEGY_NAMES if name != "random")
PAPER_POOL, PAPER_COUNT = 3600, 100
RELEASED_CRB_SECONDS = 200

_NO_BOXES = Labels(np.empty((0, 7), np.float32), np.empty(0, int), np.empty(0, bool))


@dataclass(frozen=True, eq=False)
class _TimedScanner(Scanner):
    seconds: Counter = field(default_factory=Counter)
    """Spent in scans, the strategy's own work on each view included, by the scan's description."""

    def now(self) -> float:
        """CPU time where one thread does all the work, since other processes disturb it less. Otherwise wall time."""
        return (
            time.process_time() if self.device.type == "cpu" and torch.get_num_threads() == 1 else time.perf_counter()
        )

    def views(self, ids: Sequence[str], description: str, keep: bool, batched: bool) -> Iterator[View]:
        start = self.now()
        yield from super().views(ids, description, keep, batched)
        self.seconds[description] += self.now() - start  # type: ignore[assignment]


@dataclass(frozen=True, eq=False)
class _TimedStandInScanner(_TimedScanner, StandInScanner):
    pass


class _Cost(NamedTuple):
    scan: float
    arithmetic: float
    peak_gb: float


def scan_rows(load: Workload, runtime: Runtime) -> list[Row]:
    detector = build_detector(load.config).place(runtime.device, runtime.dtype).eval()
    return scan_costs(load.config, detector, load.scans, list(load.labels)[: 16 * runtime.batch_size])


@torch.no_grad()
def scan_costs(config: Config, detector: Detector, scans: Scans, ids: Sequence[str]) -> list[Row]:
    """Each strategy's time per pool frame, loading and any shortlist included, over that of plain detection."""
    # The paper's share of the pool. The labelled frames only let the strategies that learn build their modules.
    count, labelled = max(1, round(len(ids) * PAPER_COUNT / PAPER_POOL)), dict.fromkeys(ids[:2], _NO_BOXES)
    runtime = Runtime.from_config(config)

    def detection_seconds() -> float:
        clock = _TimedScanner(config, detector, scans, 0).now
        start = clock()
        detect(detector, scans, ids, config, runtime)
        return clock() - start

    def scan_seconds(name: str, pool_ids: Sequence[str]) -> float:
        scanner = _TimedScanner(config, detector, scans, 0)
        run_strategy(STRATEGIES[name](), scanner, pool_ids, labelled, count)
        return scanner.seconds[Pool.description]

    for name in "crb", "consensus":  # Between them, they compile every kernel.
        scan_seconds(name, ids[: runtime.batch_size])
    rows, before = [], detection_seconds()
    for name in MODEL_BASED:
        seconds, after = scan_seconds(name, ids), detection_seconds()
        plain, before = (before + after) / 2, after
        note = f"{1000 * seconds / len(ids):.1f} ms a frame, against {1000 * plain / len(ids):.1f}"
        rows.append(Row(f"{name} scan, {config.model.name}", seconds / plain, "× detection", note=note))
    return rows


def arithmetic_times(
    names: Sequence[str] = MODEL_BASED, pool_size: int = PAPER_POOL, count: int = PAPER_COUNT
) -> list[Row]:
    """All that a selection does outside its scans, training included, halfway through the papers' KITTI protocol."""
    return [
        Row(
            f"{name} arithmetic, {count} of {pool_size:,} frames",
            _cost(name, pool_size, count, labelled_size=3 * count, candidates=128).arithmetic,
            "s",
            RELEASED_CRB_SECONDS if (name, pool_size) == ("crb", PAPER_POOL) else None,
            "stand-in signals",
        )
        for name in names
    ]


def scaling(
    names: Sequence[str] = MODEL_BASED, pool_sizes: Sequence[int] = (15_800, 158_000), count: int = 400
) -> list[Row]:
    """The time and peak memory of whole selections. Frames have 32 candidates, or making them would take most of it."""
    rows = []
    for name in names:
        for pool_size in pool_sizes:
            scan, arithmetic, peak_gb = _cost(name, pool_size, count, labelled_size=count, candidates=32)
            label = f"{name}, {count} of {pool_size:,} frames"
            rows.append(Row(label, scan + arithmetic, "s", note=f"stand-in signals; {arithmetic:.1f} s after the scan"))
            rows.append(Row(f"{label}, peak memory", peak_gb, "GB", note="stand-in signals"))
    return rows


def _cost(name: str, pool_size: int, count: int, labelled_size: int, candidates: int) -> _Cost:
    """Measure it in a new process, whose peak memory is its own."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([__name__])
    with ProcessPoolExecutor(1, context, logging.disable, (logging.WARNING,)) as worker:
        return worker.submit(_measure, name, pool_size, count, labelled_size, candidates).result()


@torch.no_grad()
def _measure(name: str, pool_size: int, count: int, labelled_size: int, candidates: int) -> _Cost:
    config = Config.model_validate(
        {
            "data": {"name": "stand-in", "root": ".", "classes": list("ABC"), "range": [0, 0, 0, 1, 1, 1]},
            "device": "cpu",
            "precision": "fp32",
            "model": {"name": "stand-in", "anchors": {}, "proposals": {"top": 1024, "iou": 0.7, "keep": candidates}},
        }
    )
    Runtime.from_config(config)  # Sets up the allocator as in a real run.
    scanner = _TimedStandInScanner(config, None, None, 0)  # type: ignore[arg-type]
    ids = list(map(str, range(pool_size + labelled_size)))
    strategy, start = STRATEGIES[name](), scanner.now()
    run_strategy(strategy, scanner, ids[:pool_size], dict.fromkeys(ids[pool_size:], _NO_BOXES), count)
    total, scan = scanner.now() - start, scanner.seconds.total()
    peak_bytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return _Cost(scan, total - scan, peak_bytes / 1e9)
