"""Sorting of integer keys. On the CPU, NumPy's vectorised sort is several times faster than torch's."""

import numpy as np
import torch
from torch import Tensor


def sorted_unique(keys: Tensor, filler: int) -> Tensor:
    """The distinct keys, ascending, without the filler. That must occur, and exceed all others."""
    if keys.is_cuda:
        return keys.unique()[:-1]
    values = keys.numpy()
    return torch.from_numpy(np.sort(values.compress(values != filler))).unique_consecutive()


def stable_sort(keys: Tensor) -> tuple[Tensor, Tensor]:
    """Sorted keys and their former positions. The bits of a key and of a position must fit into 63."""
    if keys.is_cuda:
        return keys.sort(stable=True)
    shift = len(keys).bit_length()
    packed = keys << shift | torch.arange(len(keys))
    packed.numpy().sort()
    return packed >> shift, packed & ((1 << shift) - 1)
