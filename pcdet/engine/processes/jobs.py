"""How process 0 shares its work. In a process that is alone, each of these is a plain call."""

import atexit
import logging
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial, wraps
from typing import Concatenate, NamedTuple, ParamSpec, TypeVar

import torch
from torch.distributed import ProcessGroup

from pcdet.config.schema import Config
from pcdet.engine.processes.messages import announce, join, leave, listen, receive, send
from pcdet.engine.runtime import Runtime
from pcdet.errors import UserError
from pcdet.launch import Place

logger = logging.getLogger(__name__)

_LOST_CONNECTION = re.compile(r"Connection (closed|reset)|Broken pipe|remote process exited")

P = ParamSpec("P")
T = TypeVar("T")

_waiting: ContextVar[ProcessGroup | None] = ContextVar("waiting", default=None)
"""While the other processes wait for a job, process 0 reaches them through this group."""


class _Job(NamedTuple):
    work: Callable[[], object]
    with_gradients: bool


def on_all_processes(command: Callable[Concatenate[Config, P], T]) -> Callable[Concatenate[Config, P], T]:
    """Under torchrun, process 0 runs the command while the others do its jobs. All return its result."""

    @wraps(command)
    def run(config: Config, *args: P.args, **kwargs: P.kwargs) -> T:
        place = Place.here()
        if place.size == 1:
            return command(config, *args, **kwargs)
        group = join()
        try:
            Runtime.from_config(config)  # Makes this process's GPU the current one.
            if place.rank:
                return _follow(group)
            logger.info("Sharing the work among %d processes.", place.size)
            return _lead(partial(command, config, *args, **kwargs), group)
        except BaseException as error:
            atexit.unregister(leave)  # It would wait for exchanges that cannot end.
            if isinstance(error, RuntimeError) and _LOST_CONNECTION.search(str(error)):
                raise UserError(
                    "Stopping, since another process has failed or cannot be reached. Look at its output."
                ) from None
            raise

    return run


def has_followers() -> bool:
    """Other processes are waiting for a job."""
    return _waiting.get() is not None


@contextmanager
def on_followers(work: Callable[[], object]) -> Iterator[None]:
    """The other processes call their own copy of `work`, while this one runs the block."""
    if (group := _waiting.get()) is None:
        yield
        return
    announce(_Job(work, torch.is_grad_enabled()), group)
    _waiting.set(None)
    yield
    _waiting.set(group)


def spread(work: Callable[[Sequence[str]], Iterable[T]], ids: Sequence[str], batch_size: int) -> Iterator[T]:
    """`work(ids)`, which yields one result for each batch, with whole batches dealt to the processes in turn.

    So batches and their order are those of a single process. Only this one gets the results, one at a time.
    """
    if (group := _waiting.get()) is None or len(ids) <= batch_size:
        yield from work(ids)
        return
    size, starts = Place.here().size, range(0, len(ids), batch_size)
    shares = [[one for start in starts[rank::size] for one in ids[start : start + batch_size]] for rank in range(size)]
    with on_followers(partial(_work_on_share, work, shares)):
        for turn, result in enumerate(work(shares[0])):
            yield result
            yield from (receive(rank, group) for rank in range(1, min(size, len(starts) - turn * size)))


def _work_on_share(work: Callable[[Sequence[str]], Iterable[T]], shares: list[list[str]]) -> None:
    for result in work(shares[Place.here().rank]):
        send(result, 0, join())


def _lead(command: Callable[[], T], group: ProcessGroup) -> T:
    before = _waiting.set(group)
    try:
        result = command()
        if not has_followers():
            raise UserError("A scan was given up halfway, which several processes cannot do. Let its error through.")
    finally:
        _waiting.reset(before)
    announce(result, group)
    return result


def _follow(group: ProcessGroup) -> T:  # type: ignore[type-var]
    while isinstance(message := listen(group), _Job):
        with torch.set_grad_enabled(message.with_gradients):
            message.work()
        del message  # Or it would hold on to a detector until the next one has come.
    return message
