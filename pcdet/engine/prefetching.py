"""Making batches ahead of the device that needs them."""

from collections.abc import Callable, Generator, Iterable, Sequence
from itertools import chain, islice
from typing import Any, Generic, TypeVar

import torch
from torch.utils.data import DataLoader, Dataset, get_worker_info

from pcdet.engine.runtime import Runtime
from pcdet.errors import UserError
from pcdet.structures.batches import TensorGroup

Key = TypeVar("Key")
Batch = TypeVar("Batch")


def load_batches(make: Callable[[Key], Batch], keys: Iterable[Key], runtime: Runtime) -> Generator[Batch, None, None]:
    """`make(key)` for each key in order, pinned if a GPU will take it. Workers start once, for all the keys."""
    keys = iter(keys)
    if not (early := list(islice(keys, 1 + runtime.workers))):
        return
    # Made before the workers fork, so that they inherit compiled kernels.
    first = make(early[0])
    rest: DataLoader = DataLoader(
        _Maker(make),
        sampler=chain(early[1:], keys),
        batch_size=None,
        collate_fn=_shared,
        num_workers=len(early) - 1,
        pin_memory=runtime.device.type == "cuda",
        generator=torch.Generator(),  # Or the loader would draw from the global one.
    )
    batches = iter(rest)
    try:
        yield first
        for batch in batches:
            if isinstance(batch, Exception):
                raise batch
            yield batch
    finally:
        del batches  # Stops the workers, even while a traceback holds on to this frame.


class _Maker(Dataset, Generic[Key, Batch]):
    def __init__(self, make: Callable[[Key], Batch]) -> None:
        self.make = make

    def __getitem__(self, key: Key) -> Batch | Exception:
        try:
            return self.make(key)
        except (UserError, OSError, MemoryError) as error:
            return error  # Raised in a worker, it would arrive with a traceback in its message.


def _shared(batch: Any) -> Any:
    """Left to the worker's queue, a lack of shared memory would drop the batch, and the run would wait for ever."""
    if get_worker_info():
        for part in batch if isinstance(batch, tuple) else [batch]:
            if isinstance(part, TensorGroup):
                part.share_memory()
    return batch


def in_batches(ids: Sequence[str], size: int) -> list[Sequence[str]]:
    return [ids[start : start + size] for start in range(0, len(ids), size)]
