"""Clocks, and the yard that carries CPU timings from one machine to another."""

import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from functools import cache

import torch


def seconds(work: Callable[[], object]) -> float:
    """Of one call, a GPU's share included."""
    wait = torch.cuda.synchronize if torch.cuda.is_initialized() else lambda: None
    wait()
    start = time.perf_counter()
    work()
    wait()
    return time.perf_counter() - start


def median_seconds(work: Callable[[], object], repeats: int = 5) -> float:
    """After a call that warms up."""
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
