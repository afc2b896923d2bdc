"""Time the product."""

import json
import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import torch

from pcdet.benchmarks import operators, strategies
from pcdet.benchmarks.detectors import OPENPCDET_YARDS, detector_rows
from pcdet.benchmarks.rows import HEADER, Row
from pcdet.benchmarks.start_up import start_up_rows
from pcdet.benchmarks.timing import yard
from pcdet.benchmarks.workloads import SIZES, Workload, voxel_limits
from pcdet.commands.configs import load_config
from pcdet.commands.simulate import simulate
from pcdet.engine.runtime import Runtime
from pcdet.errors import UserError, suggest
from pcdet.files import write_text
from pcdet.models.detectors import build_detector

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Bench:
    root: Path
    device: str
    overrides: Sequence[str]

    def prepare(self, model: str, size: str) -> tuple[Workload, Runtime]:
        settings = [f"data.root={json.dumps(str(self.root))}", f"device={self.device}", *voxel_limits(size)]
        config = load_config(f"kitti/{model}", [*settings, *self.overrides])
        return Workload.of(config, size), Runtime.from_config(config)

    def each(
        self,
        rows: Callable[[Workload, Runtime], Iterable[Row]],
        models: Iterable[str] = ("pv_rcnn",),
        sizes: Iterable[str] = SIZES,
    ) -> Iterator[Row]:
        return (row for size in sizes for model in models for row in rows(*self.prepare(model, size)))


def _scan_rows(load: Workload, runtime: Runtime) -> Iterable[Row]:
    detector = build_detector(load.config).place(runtime.device, runtime.dtype).eval()
    return strategies.scan_costs(load.config, detector, load.scans, list(load.labels)[: 16 * runtime.batch_size])


def _waymo_rows(_: _Bench) -> Iterable[Row]:
    from pcdet.benchmarks import waymo  # It needs the waymo extra.

    return waymo.rows()


_PARTS: dict[str, Callable[[_Bench], Iterable[Row]]] = {
    "operators": lambda bench: bench.each(operators.operator_rows),
    "backbone": lambda bench: bench.each(operators.backbone_rows),
    "loading": lambda bench: bench.each(operators.loading_rows),
    "detectors": lambda bench: bench.each(detector_rows, OPENPCDET_YARDS, ["KITTI"]),
    "sizes": lambda bench: bench.each(detector_rows, OPENPCDET_YARDS, ["small", "10×"]),
    "start-up": lambda bench: start_up_rows(bench.root),
    "scans": lambda bench: bench.each(_scan_rows, ["second_iou"], ["KITTI"]),
    "arithmetic": lambda bench: strategies.arithmetic_times(),
    "scaling": lambda bench: strategies.scaling(),
    "waymo": _waymo_rows,
}
_ON_REQUEST = ("scaling", "waymo")


def benchmark(
    data: Path | str | None = None,
    device: str = "auto",
    output: Path | str | None = None,
    parts: Sequence[str] = (),
    overrides: Sequence[str] = (),
) -> list[Row]:
    """Time the named parts on a KITTI folder's frames, or on simulated ones. Rows are printed as they come."""
    for part in parts:
        if part not in _PARTS:
            raise UserError(f"Unknown benchmark part '{part}'. {suggest(part, _PARTS)}")
    with TemporaryDirectory() as scratch:
        if data is None:
            logger.info("Timing simulated scans. The baselines hold for real ones: pass a KITTI folder as --data.")
        bench = _Bench(Path(data or simulate(Path(scratch, "data"), frames=64)), device, overrides)
        _, runtime = bench.prepare("second", "KITTI")
        if runtime.device.type == "cuda":
            print(torch.cuda.get_device_name(runtime.device))
        else:
            print(f"One yard is {1000 * yard():.1f} ms on {torch.get_num_threads()} threads.")
        print(HEADER)
        rows = []
        for part in parts or [part for part in _PARTS if part not in _ON_REQUEST]:
            for row in _PARTS[part](bench):
                print(row, flush=True)
                rows.append(row)
    if output:
        write_text(Path(output, "benchmark.json"), json.dumps([asdict(row) for row in rows], indent=1))
    return rows
