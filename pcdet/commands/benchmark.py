"""Time the product."""

import json
import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

import torch

from pcdet.benchmarks import operators, strategies, waymo
from pcdet.benchmarks.detectors import OPENPCDET_YARDS, detector_rows, recipe_rows
from pcdet.benchmarks.processes import growth_rows, start_up_rows
from pcdet.benchmarks.timing import HEADER, Row, yard
from pcdet.benchmarks.workloads import SIZES, Workload, voxel_limits
from pcdet.commands.configs import load_config
from pcdet.commands.simulate import simulate
from pcdet.config.loading import applies_to
from pcdet.config.overrides import parse_override
from pcdet.config.schema import Config
from pcdet.engine.runtime import Runtime
from pcdet.errors import UserError, suggest
from pcdet.files import write_text
from pcdet.runs.outputs import writing_into

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Bench:
    data: Path | None
    scratch: Path
    device: str
    overrides: Sequence[str]

    @cached_property
    def root(self) -> Path:
        """The KITTI folder, which is simulated when a part first needs one and none is given."""
        if self.data:
            return self.data
        logger.info("Timing simulated scans. The baselines hold for real ones: pass a KITTI folder as --data.")
        return simulate(self.scratch / "data", frames=64)

    def config(self, model: str, *settings: str) -> Config:
        """The overrides are for all the detectors, so each takes those that it has."""
        plain = load_config(f"kitti/{model}")
        overrides = [override for override in self.overrides if applies_to(plain, parse_override(override))]
        return load_config(f"kitti/{model}", [f"device={self.device}", *settings, *overrides])

    def config_with_data(self, model: str, *settings: str) -> Config:
        return self.config(model, f"data.root={json.dumps(str(self.root))}", *settings)

    def each(
        self,
        rows: Callable[[Workload, Runtime], Iterable[Row]],
        models: Iterable[str] = ("pv_rcnn",),
        sizes: Iterable[str] = SIZES,
    ) -> Iterator[Row]:
        for size, model in product(sizes, models):
            config = self.config_with_data(model, *voxel_limits(size))
            yield from rows(Workload.of(config, size), Runtime.from_config(config))


_PARTS: dict[str, Callable[[_Bench], Iterable[Row]]] = {
    "operators": lambda bench: bench.each(operators.operator_rows),
    "backbone": lambda bench: bench.each(operators.backbone_rows),
    "loading": lambda bench: bench.each(operators.loading_rows),
    "detectors": lambda bench: bench.each(detector_rows, OPENPCDET_YARDS, ["KITTI"]),
    "sizes": lambda bench: bench.each(detector_rows, OPENPCDET_YARDS, ["small", "10×"]),
    "recipe": lambda bench: recipe_rows(bench.config_with_data),
    "start-up": lambda bench: start_up_rows(bench.data),
    "scans": lambda bench: bench.each(strategies.scan_rows, ["second_iou"], ["KITTI"]),
    "arithmetic": lambda bench: strategies.arithmetic_times(),
    "scaling": lambda bench: strategies.scaling(),
    "waymo": lambda bench: waymo.rows(),
    "growth": lambda bench: growth_rows(bench.config_with_data("second").data),
}
_ON_REQUEST = ("scaling", "waymo", "growth")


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
        bench = _Bench(Path(data) if data else None, Path(scratch), device, overrides)
        runtime = Runtime.from_config(bench.config("second"))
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
        with writing_into(Path(output), "benchmark") as draft:
            write_text(draft / "benchmark.json", json.dumps([asdict(row) for row in rows], indent=1))
    return rows
