"""Rows of features on the CPU: how kernels read and write them, and gathering and summing them.

numba has no bfloat16, so those rows are passed as their bits.
"""

from typing import Any

import numpy as np
import torch
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, overload
from torch import Tensor

from pcdet.ops.kernels import Kernel


def bits(features: Tensor) -> Tensor:
    features = features.detach().contiguous()
    return features.view(torch.int16) if features.dtype == torch.bfloat16 else features


def load(row: np.ndarray, column: int) -> float:
    """`row[column]` as a float32."""
    raise TypeError("only compiled code can call this")


def store(row: np.ndarray, column: int, value: float) -> None:
    """Round a float32 into `row[column]`."""
    raise TypeError("only compiled code can call this")


@overload(load, jit_options={"_nrt": False}, strict=False)
def _load(row: Any, column: Any) -> Any:
    if row.dtype == types.float32:
        return lambda row, column: row[column]
    return lambda row, column: np.int32(row[column] << 16).view(np.float32)


@overload(store, jit_options={"_nrt": False}, strict=False)
def _store(row: Any, column: Any, value: Any) -> Any:
    def exact(row: Any, column: Any, value: Any) -> None:
        row[column] = value

    def to_nearest_even(row: Any, column: Any, value: Any) -> None:
        word = np.float32(value).view(np.uint32)
        row[column] = np.uint32(word + np.uint32(0x7FFF) + ((word >> np.uint32(16)) & np.uint32(1))) >> np.uint32(16)

    return exact if row.dtype == types.float32 else to_nearest_even


@intrinsic(prefer_literal=True)
def scratch(_: Any, length: Any, dtype: Any) -> Any:
    """An uninitialised array of a constant length, on the calling kernel's stack."""
    array_type = types.Array(dtype.dtype, 1, "C")

    def emit(context: Any, builder: Any, signature: Any, args: list) -> Any:
        item = context.get_data_type(dtype.dtype)
        memory = cgutils.alloca_once(builder, item, size=length.literal_value)
        memory.align = 64
        count, size = (context.get_constant(types.intp, n) for n in (length.literal_value, dtype.dtype.bitwidth // 8))
        array = context.make_array(array_type)(context, builder)
        context.populate_array(array, data=memory, shape=[count], strides=[size], itemsize=size, meminfo=None)
        return array._getvalue()

    return array_type(length, dtype), emit


@Kernel
def _add_by_source(tap: int, rows: np.ndarray, table: np.ndarray, sums: np.ndarray) -> None:
    for index in range(len(table)):
        source = table[index, tap]
        if 0 <= source < len(sums):
            row, target = rows[index], sums[source, tap]
            for column in range(len(row)):
                target[column] += load(row, column)


def sum_by_source(rows: Tensor, table: Tensor, sources: int) -> Tensor:
    """(sources, taps, width): for each of the first sources and each tap, the sum of the rows that read it there."""
    sums = torch.zeros(sources, table.shape[1], rows.shape[1])
    _add_by_source(table.shape[1], bits(rows), table, sums)
    return sums.to(rows.dtype)


class TakeRows(torch.autograd.Function):
    """rows[which]. torch's own backward pass is slow where many read the same row."""

    @staticmethod
    def forward(ctx: Any, rows: Tensor, which: Tensor) -> Tensor:
        ctx.save_for_backward(which)
        ctx.sources = len(rows)
        return rows.index_select(0, which)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        (which,) = ctx.saved_tensors
        return sum_by_source(gradient, which[:, None], ctx.sources)[:, 0], None
