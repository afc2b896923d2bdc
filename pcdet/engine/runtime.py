"""Where and how a run computes."""

import ctypes
import platform
import re
from dataclasses import dataclass
from typing import Self

import torch

from pcdet.config.schema import Config
from pcdet.errors import UserError
from pcdet.launch import Place, core_count

_CPU_BATCH_SIZE = 2
_GPU_BATCH_SIZE = 16
_MAX_WORKERS = 8
_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4


@dataclass(frozen=True)
class Runtime:
    device: torch.device
    dtype: torch.dtype
    """What the detector's trunk computes in."""
    batch_size: int
    """Inference takes so many frames at once."""
    workers: int
    """Processes that load data. With none, this one does."""

    @classmethod
    def from_config(cls, config: Config) -> Self:
        """Also prepares the process: its allocator, its current GPU and the precision of fp32 there."""
        device = _choose_device(config.device)
        dtype = _choose_dtype(config.precision, device)
        _keep_freed_memory()
        if device.type == "cuda":
            _prepare_gpu(device, dtype)
            batch_size, workers = _GPU_BATCH_SIZE, min(_MAX_WORKERS, (core_count() - 1) // Place.here().local_size)
        else:
            # The detector keeps every core busy, and loading is a small share of its time.
            batch_size, workers = _CPU_BATCH_SIZE, 0
        workers = workers if config.workers is None else min(config.workers, 4 * core_count())
        return cls(device, dtype, config.inference_batch_size or batch_size, workers)

    def __str__(self) -> str:
        return f"{self.device} in {'bf16' if self.dtype == torch.bfloat16 else 'fp32'}"


def _choose_device(name: str) -> torch.device:
    if name == "cpu" or (name == "auto" and not torch.cuda.is_available()):
        return torch.device("cpu")
    if not (match := re.fullmatch(r"auto|cuda(?::([0-9]{1,4}))?", name)):
        raise UserError(f"device: '{name}' is unknown. Choose from: auto, cpu, cuda, cuda:N.")
    if not torch.cuda.is_available():
        cause = "finds no GPU or driver" if torch.version.cuda else "was built without CUDA"
        raise UserError(
            f"device: '{name}' is not available, since torch {torch.__version__} {cause}. "
            "Use --device cpu, or follow the README's GPU install."
        )
    if (place := Place.here()).size > 1:
        return _gpu_of(place, name)
    index, count = int(match[1] or torch.cuda.current_device()), torch.cuda.device_count()
    if index >= count:
        raise UserError(f"device: there is no '{name}'. Choose from cuda:0 to cuda:{count - 1}.")
    return torch.device("cuda", index)


def _gpu_of(place: Place, name: str) -> torch.device:
    if ":" in name:
        raise UserError(
            f"device: '{name}' is one GPU, but each of the {place.size} processes takes its own. "
            "Use --device cuda, and choose the GPUs with CUDA_VISIBLE_DEVICES."
        )
    if place.local_rank >= (count := torch.cuda.device_count()):
        raise UserError(f"This machine has {count} GPU(s), and each process needs one. Use --nproc-per-node {count}.")
    return torch.device("cuda", place.local_rank)


def _choose_dtype(precision: str, device: torch.device) -> torch.dtype:
    if precision == "fp32":
        return torch.float32
    if device.type == "cpu":
        from pcdet.ops.cpu.tiles import NATIVE_BF16

        return torch.bfloat16 if NATIVE_BF16 or precision == "bf16" else torch.float32
    if torch.cuda.get_device_capability(device) >= (8, 0):
        return torch.bfloat16
    if precision == "bf16":
        raise UserError(f"precision: {torch.cuda.get_device_name(device)} has no bf16. Use auto or fp32.")
    return torch.float32


def _prepare_gpu(device: torch.device, dtype: torch.dtype) -> None:
    from pcdet.ops.cuda import require_gpu_support

    torch.cuda.set_device(device)
    # TF32 keeps 10 bits of a mantissa, which is not the fp32 that was asked for.
    torch.backends.cuda.matmul.allow_tf32 = False
    torch.backends.cudnn.allow_tf32 = dtype != torch.float32
    require_gpu_support(device)


def _keep_freed_memory() -> None:
    """glibc gives large blocks back to the kernel, and faulting them in again at every step can double a run."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_MAX, 0)
        mallopt(_M_TRIM_THRESHOLD, -1)
