"""Sorting of integer keys. On the CPU, NumPy's vectorised sort is several times faster than torch's."""

import torch
from torch import Tensor


def sorted_unique(keys: Tensor) -> Tensor:
    """The distinct keys, ascending. On the CPU this sorts `keys` in place."""
    if keys.is_cuda:
        return keys.unique()
    keys.numpy().sort()
    return keys.unique_consecutive()


def stable_sort(keys: Tensor) -> tuple[Tensor, Tensor]:
    """Sorted keys and their former positions. The bits of a key and of a position must fit into 63."""
    if keys.is_cuda:
        return keys.sort(stable=True)
    shift = len(keys).bit_length()
    packed = keys << shift | torch.arange(len(keys))
    packed.numpy().sort()
    return packed >> shift, packed & ((1 << shift) - 1)
