"""Runs numba's CUDA kernels on torch's tensors, in torch's stream."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
import torch
from numba import config, cuda

from pcdet.ops.kernels import Kernel, source_digest

_ELEMENTS_PER_BLOCK = 128
THREADS_PER_FRAME = 512

config.CUDA_LOW_OCCUPANCY_WARNINGS = False  # Small inputs are no mistake.


def per_frame(kernel: Callable[[tuple], None]) -> Callable[..., None]:
    """Makes `run(frames, *args)`, which calls `kernel(args)` on one block of threads per frame."""
    compiled = cuda.jit(kernel)

    def run(frames: int, *args: Any) -> None:
        _launch(compiled, frames, THREADS_PER_FRAME, args)

    return run


@cache
def per_element(kernel: Kernel) -> Any:
    element, version = kernel.element, source_digest(kernel.element)

    def elements(args: tuple) -> None:
        version  # noqa: B018
        index = cuda.grid(1)
        if index < args[0]:
            element(index, *args[1:])

    elements.__qualname__ = f"{element.__module__}.{element.__name__}.elements"
    return cuda.jit(cache=True)(elements)


def launch(kernel: Kernel, count: int, args: tuple) -> None:
    _launch(per_element(kernel), -(-count // _ELEMENTS_PER_BLOCK), _ELEMENTS_PER_BLOCK, (count, *args))


def _launch(compiled: Any, blocks: int, threads: int, args: tuple) -> None:
    tensors = [arg.detach().contiguous() if isinstance(arg, torch.Tensor) else arg for arg in args]
    device = next(arg.device for arg in tensors if isinstance(arg, torch.Tensor))
    compiled[blocks, threads, _stream(device)](tuple(map(_argument, tensors)))


def _argument(value: Any) -> Any:
    if isinstance(value, torch.Tensor):
        return cuda.as_cuda_array(value, sync=False)
    return np.float32(value) if isinstance(value, float) else value


def _stream(device: torch.device) -> Any:
    return _wrapped_stream(device.index, torch.cuda.current_stream(device).cuda_stream)


@cache
def _wrapped_stream(device: int, handle: int) -> Any:
    cuda.select_device(device)
    return cuda.external_stream(handle)
