"""Gathering and summing rows of features on the CPU."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from pcdet.ops.cpu.storage import bits, load
from pcdet.ops.kernels import Kernel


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
