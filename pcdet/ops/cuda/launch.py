"""Runs numba's CUDA kernels on torch's tensors, in torch's stream."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numba
import numpy as np
import torch
from numba import cuda

from pcdet.ops.kernels import cache_name

THREADS_PER_BLOCK = 64

numba.config.CUDA_LOW_OCCUPANCY_WARNINGS = False  # Small inputs are no mistake.
vars(np).setdefault("row_stack", np.vstack)  # numba-cuda 0.30 needs this name, which NumPy 2.5 removed.


class CudaKernel:
    """`kernel(blocks, threads, *args)` calls `function(args)` on every thread."""

    def __init__(self, function: Callable[[tuple], None], source: Callable | None = None) -> None:
        function.__qualname__ = cache_name(source or function, "gpu")
        self.function = function
        self._compiled: dict[tuple, Any] = {}

    def __call__(self, blocks: int, threads: int, *args: Any) -> None:
        args = tuple(map(as_argument, args))
        device = next(arg.device.index for arg in args if isinstance(arg, torch.Tensor))
        stream = _stream(device, torch.cuda.current_stream(device).cuda_stream)
        # numba's own dispatch on types costs several times more than the launch.
        kinds = device, *((arg.dtype, arg.ndim) if isinstance(arg, torch.Tensor) else type(arg) for arg in args)
        if kinds not in self._compiled:
            self._compiled[kinds] = cuda.jit(signature_of(args), cache=True)(self.function)
        self._compiled[kinds][blocks, threads, stream](args)

    def for_each(self, count: int, *args: Any) -> None:
        """At least `count` threads, with the count as the first argument."""
        self(-(-count // THREADS_PER_BLOCK), THREADS_PER_BLOCK, count, *args)


@cache
def per_element(element: Callable[..., None]) -> CudaKernel:
    def kernel(args: tuple) -> None:
        index = cuda.grid(1)
        if index < args[0]:
            element(index, *args[1:])

    return CudaKernel(kernel, source=element)


def as_argument(value: Any) -> Any:
    if isinstance(value, torch.Tensor):
        return (value.detach() if value.requires_grad else value).contiguous()
    return np.float32(value) if isinstance(value, float) else value


def signature_of(args: tuple) -> tuple:
    examples = (torch.empty((2,) * a.ndim, dtype=a.dtype).numpy() if isinstance(a, torch.Tensor) else a for a in args)
    return (numba.typeof(tuple(examples)),)


@cache
def _stream(device: int, handle: int) -> Any:
    cuda.select_device(device)
    return cuda.external_stream(handle)
