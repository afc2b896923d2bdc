"""Turns a function of one element into a compiled loop on the CPU, or a kernel on a GPU."""

from collections.abc import Callable
from functools import cache, cached_property
from typing import Any

import numba
import numpy as np

from pcdet.ops.jit import OPTIONS, cache_name, jitable, single

_CHUNKS_PER_THREAD = 8


class Kernel:
    """`kernel(n, *args)` runs `element(i, *args)` for every i below n, in any order.

    NumPy arguments run on the calling thread, which is safe in a forked data loader. CPU tensors run on torch's
    threads, and CUDA tensors on their GPU.
    """

    def __init__(self, element: Callable[..., None]) -> None:
        # Pickled by name into the cache key, so the plain function must stay reachable under that name.
        self.element = jitable(element)
        element.__qualname__ += ".element"

    def __call__(self, count: int, *args: Any) -> None:
        if count == 0:
            return
        args = tuple(single(arg) if isinstance(arg, float) else arg for arg in args)
        tensor = next((arg for arg in args if hasattr(arg, "is_cuda")), None)
        if tensor is None:
            self._serial(0, count, args)
        elif tensor.is_cuda:
            from pcdet.ops.cuda.launch import per_element

            per_element(self.element).for_each(count, *args)
        else:
            self._run_on_cpu(count, args)

    def _run_on_cpu(self, count: int, args: tuple) -> None:
        arrays = tuple(map(_as_array, args))
        threads = min(count, _thread_count())
        if threads == 1:
            self._serial(0, count, arrays)
        else:
            numba.set_num_threads(threads)
            self._parallel(count, threads, arrays)

    @cached_property
    def _serial(self) -> Callable[..., None]:
        element = self.element

        def serial(start: int, stop: int, args: tuple) -> None:
            for index in range(start, stop):
                element(index, *args)

        return self._compile(serial, **OPTIONS)

    @cached_property
    def _parallel(self) -> Callable[..., None]:
        element = self.element

        def parallel(count: int, threads: int, args: tuple) -> None:
            chunk = max(1, count // (threads * _CHUNKS_PER_THREAD))
            for thread in numba.prange(threads):
                # Interleaved, because neighbouring elements tend to cost alike.
                for start in range(np.int64(thread) * chunk, count, threads * chunk):
                    for index in range(start, min(start + chunk, count)):
                        element(index, *args)

        return self._compile(parallel, parallel=True)

    def _compile(self, loop: Callable[..., None], **options: Any) -> Callable[..., None]:
        loop.__qualname__ = cache_name(self.element, loop.__name__)
        return numba.njit(cache=True, nogil=True, **options)(loop)


def _as_array(value: Any) -> Any:
    if isinstance(value, tuple):  # numba's parallel loops cannot pass a tuple within a tuple.
        return np.array(value)
    return value.detach().contiguous().numpy() if hasattr(value, "is_cuda") else value


def _thread_count() -> int:
    import torch

    wanted = torch.get_num_threads()
    return 1 if wanted == 1 else min(wanted, _start_pool())


@cache
def _start_pool() -> int:
    import torch

    # The two libraries share one OpenMP pool, whose size numba overwrites as it starts.
    wanted = torch.get_num_threads()
    available = numba.get_num_threads()
    torch.set_num_threads(wanted)
    return available
