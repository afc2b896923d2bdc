"""Clocks, the yard that carries CPU timings from one machine to another, and the rows that report them."""

import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import torch

HEADER = f"{'':56}{'ours':>9} {'':14}{'baseline':>9}{'ratio':>8}"


def seconds(work: Callable[[], object]) -> float:
    """The time of one call, a GPU's share included."""
    wait = torch.cuda.synchronize if torch.cuda.is_initialized() else lambda: None
    wait()
    start = time.perf_counter()
    work()
    wait()
    return time.perf_counter() - start


def median_seconds(work: Callable[[], object], repeats: int = 5) -> float:
    """The median time of some calls, after one that warms up."""
    work()
    return statistics.median(seconds(work) for _ in range(repeats))


@cache
def yard() -> float:
    """The seconds of one fixed convolution, in a process whose allocator causes no page faults."""
    allocator = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(2**33)}
    child = subprocess.run([sys.executable, __file__], env=os.environ | allocator, capture_output=True, check=True)
    return float(child.stdout)


if __name__ == "__main__":
    convolution, image = torch.nn.Conv2d(128, 128, 3, padding=1, bias=False), torch.randn(1, 128, 200, 176)
    with torch.no_grad():
        print(median_seconds(lambda: convolution(image), repeats=30))


@dataclass(frozen=True)
class Row:
    name: str
    value: float
    unit: str
    baseline: float | None = None
    """The baseline has the same unit as the value."""
    note: str = ""

    @property
    def ratio(self) -> float | None:
        """Above 1 where we do better than the baseline."""
        if self.baseline is None:
            return None
        return self.value / self.baseline if self.unit.endswith("/s") else self.baseline / self.value

    def __str__(self) -> str:
        comparison = "" if self.baseline is None else f"{self.baseline:9.4g}{self.ratio:7.2f}×"
        return f"{self.name:56}{self.value:9.4g} {self.unit:14}{comparison:17}  {self.note}".rstrip()
