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
    """Sorted keys, which are not negative, and their former positions."""
    # On the CPU a key and its position share one word, unless a huge grid and a huge batch leave no room for that.
    shift = len(keys).bit_length()
    if keys.is_cuda or keys.numpy().max(initial=0) >> (63 - shift):
        return keys.sort(stable=True)
    packed = keys << shift | torch.arange(len(keys))
    packed.numpy().sort()
    return packed >> shift, packed & ((1 << shift) - 1)
