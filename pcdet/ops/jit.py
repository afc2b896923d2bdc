"""What the functions that numba compiles have in common, on either device."""

import hashlib
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Any, cast

import numpy as np
from numba.extending import register_jitable


def single(value: float) -> float:
    """A constant for kernels. Python's own are float64, and would drag whole expressions into double precision."""
    return cast(float, np.float32(value))


ZERO, HALF, ONE = single(0), single(0.5), single(1)


# Without numba's runtime, a function cannot allocate, and threads do not fight over reference counts.
OPTIONS: dict[str, Any] = {"_nrt": False, "error_model": "numpy"}

jitable = register_jitable(**OPTIONS)
"""Makes a function callable from kernels on either device."""


def cache_name(function: Callable, variant: str) -> str:
    """What numba should cache a kernel as. By itself, it misses edits to the functions that the kernel calls."""
    return f"{function.__name__}.{variant}.{_source_digest(function)}"


def _source_digest(function: Callable) -> str:
    digest = hashlib.blake2b(Path(inspect.getfile(function)).read_bytes(), digest_size=8)
    for name in function.__code__.co_names:
        callee = function.__globals__.get(name)
        callee = getattr(callee, "_defn", callee)
        if inspect.isfunction(callee) and callee.__module__.startswith("pcdet."):
            digest.update(_source_digest(callee).encode())
    return digest.hexdigest()
