"""How many runs go at once, and on what."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from pcdet.config.model import VoxelConfig
from pcdet.config.schema import Config
from pcdet.errors import UserError
from pcdet.launch import core_count

_CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")
_GIB_PER_VOXEL = 0.5 / 16_000


@dataclass(frozen=True)
class Slot:
    """The share of the machine that one run has."""

    threads: int
    gpu: str | None = None
    """The GPU is named as in CUDA_VISIBLE_DEVICES."""

    @property
    def environment(self) -> Mapping[str, str]:
        threads = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS"), str(self.threads))
        return threads if self.gpu is None else threads | {"CUDA_VISIBLE_DEVICES": self.gpu}

    def __str__(self) -> str:
        return f"{self.threads} thread(s)" if self.gpu is None else f"GPU {self.gpu}"


@dataclass(frozen=True)
class Machine:
    threads: int
    memory_gib: float
    gpus: Sequence[str] = ()

    @classmethod
    def here(cls, device: str) -> Self:
        """This machine, with the GPUs that `device` allows."""
        return cls(_thread_budget(), _memory_gib(), [] if device == "cpu" else _gpus(device))

    def slots(self, configs: Sequence[Config], jobs: int | None) -> list[Slot]:
        """By default one to a GPU, or else one to a thread, since runs side by side beat threads within a run."""
        fitting = int(self.memory_gib // max(map(_gib_of_run, configs)))
        count = min(jobs or len(self.gpus) or max(1, min(self.threads, fitting)), len(configs))
        threads = max(1, self.threads // count)
        return [Slot(threads, self.gpus[index % len(self.gpus)] if self.gpus else None) for index in range(count)]


def _gib_of_run(config: Config) -> float:
    """A generous guess, for a run on a CPU: the libraries, a batch's activations and the pool's gradients."""
    voxels = getattr(config.model, "voxels", VoxelConfig()).max_train
    return 1 + _GIB_PER_VOXEL * voxels * config.train.batch_size + config.active.memory_cap_gib


def _thread_budget() -> int:
    asked = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return int(asked) if asked.isdecimal() and int(asked) else core_count()


def _memory_gib() -> float:
    size = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    limit = _CONTAINER_LIMIT.read_text().strip() if _CONTAINER_LIMIT.exists() else "max"
    return (size if limit == "max" else min(size, int(limit))) / 2**30


def _gpus(device: str) -> list[str]:
    import torch

    count, visible = torch.cuda.device_count() if torch.cuda.is_available() else 0, os.getenv("CUDA_VISIBLE_DEVICES")
    gpus = [name.strip() for name in visible.split(",")][:count] if visible else list(map(str, range(count)))
    if index := device.partition(":")[2]:
        gpus = gpus[int(index) : int(index) + 1]
    if not gpus and device != "auto":
        raise UserError(f"device: '{device}' is not available, since torch finds {count} GPU(s). Use --device auto.")
    return gpus
