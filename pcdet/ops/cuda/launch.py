"""Runs numba's CUDA kernels on torch's tensors, in torch's stream."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numba
import numpy as np
import torch
from cuda.core import LaunchConfig, Stream, launch
from numba import cuda

from pcdet.ops import rounding
from pcdet.ops.jit import cache_name

THREADS_PER_BLOCK = 64

vars(np).setdefault("row_stack", np.vstack)  # numba-cuda 0.30 needs this name, which NumPy 2.5 removed.


class CudaKernel:
    """`kernel(blocks, threads, *args)` calls `function(args)` on every thread."""

    def __init__(self, function: Callable[[tuple], None], source: Callable | None = None) -> None:
        function.__qualname__ = cache_name(source or function, "gpu")
        self.function = function
        self._compiled: dict[tuple, Any] = {}

    def __call__(self, blocks: int, threads: int, *args: Any) -> None:
        # numba's own launch spends ten times longer on finding types and passing arguments.
        args = tuple(map(as_argument, args))
        device = next(arg.get_device() for arg in args if isinstance(arg, torch.Tensor))
        kinds = device, *((arg.dtype, arg.ndim) if isinstance(arg, torch.Tensor) else type(arg) for arg in args)
        if kinds not in self._compiled:
            cuda.select_device(device)
            (compiled,) = cuda.jit(signature_of(args), cache=True)(self.function).overloads.values()
            self._compiled[kinds] = compiled.library.get_cufunc()
        stream = _stream(torch.cuda.current_stream(device).cuda_stream)
        launch(stream, LaunchConfig(grid=blocks, block=threads), self._compiled[kinds].kernel, *_flatten(args))

    def for_each(self, count: int, *args: Any) -> None:
        """At least `count` threads, with the count as the first argument."""
        self(rounding.blocks(count, THREADS_PER_BLOCK), THREADS_PER_BLOCK, count, *args)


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


def _flatten(args: tuple) -> list:
    """In numba's calling convention, an array is two unused pointers, its size, item size, data, shape and strides."""
    flat: list = []
    for arg in args:
        if isinstance(arg, torch.Tensor):
            item = arg.itemsize
            flat += 0, 0, arg.numel(), item, arg.data_ptr(), *arg.shape, *(item * step for step in arg.stride())
        else:
            flat += arg if isinstance(arg, tuple) else [arg]
    return flat


_stream = cache(Stream.from_handle)
