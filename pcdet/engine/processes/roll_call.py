"""Stopping every process when one fails or dies, whatever the others are doing or waiting for."""

import atexit
import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from threading import Event, Thread, Timer
from typing import NamedTuple

from torch.distributed import ProcessGroup

from pcdet.engine.processes.groups import leave
from pcdet.engine.processes.messages import receive, send
from pcdet.errors import UserError
from pcdet.launch import Place

logger = logging.getLogger(__name__)

_SECONDS_BETWEEN_CALLS = 0.5
_SECONDS_TO_UNWIND = 5


class _Answer(NamedTuple):
    rank: int
    is_working: bool = False
    is_lost: bool = False
    failure: str = ""

    def __str__(self) -> str:
        cause = "has died or cannot be reached. Look at its output." if self.is_lost else self.failure
        return f"Stopping, since process {self.rank} {cause}"


@contextmanager
def watching(place: Place, group: ProcessGroup) -> Iterator[None]:
    """All processes leave this block together. If another has failed, that is with a `UserError` that names it."""
    call = _RollCall(place, group)
    call.start()
    try:
        yield
    except BaseException as error:
        verdict = call.finish(_describe(error))
        # torch raises RuntimeError for a lost connection, which is then only the symptom.
        if verdict.rank == place.rank or not isinstance(error, RuntimeError):
            raise
        raise UserError(verdict) from None
    if (verdict := call.finish()).failure or verdict.is_lost:
        raise UserError(verdict)


class _RollCall(Thread):
    """Process 0 asks each of the others how it is doing, and tells them all the worst answer."""

    def __init__(self, place: Place, group: ProcessGroup) -> None:
        super().__init__(daemon=True)
        self._place, self._group = place, group
        self._answer = self._verdict = _Answer(place.rank, is_working=True)
        self._finished = Event()
        self._deadline = Timer(_SECONDS_TO_UNWIND, self._end_process)

    def finish(self, failure: str = "") -> _Answer:
        self._deadline.cancel()
        self._answer = _Answer(self._place.rank, failure=failure)
        self._finished.set()
        self.join()
        return self._verdict

    def run(self) -> None:
        while self._verdict.is_working:
            self._finished.wait(_SECONDS_BETWEEN_CALLS)
            self._finished.clear()
            self._verdict = self._reply() if self._place.rank else self._ask_all()
        if self._verdict.failure or self._verdict.is_lost:
            atexit.unregister(leave)  # It would wait for exchanges that cannot end.
            self._deadline.start()

    def _ask_all(self) -> _Answer:
        others = range(1, self._place.size)
        answers = [self._answer, *map(self._hear, others)]
        verdict = max(answers, key=lambda answer: (answer.is_lost, bool(answer.failure), answer.is_working))
        for rank in others:
            with suppress(RuntimeError):
                send(verdict, rank, self._group)
        return verdict

    def _reply(self) -> _Answer:
        with suppress(RuntimeError):
            send(self._answer, 0, self._group)
        return self._hear(0)

    def _hear(self, rank: int) -> _Answer:
        try:
            return receive(rank, self._group)
        except RuntimeError:
            return _Answer(rank, is_lost=True)

    def _end_process(self) -> None:
        """The main thread is computing, or waiting where nothing can wake it. No file is ever left half written."""
        logger.error("%s", self._verdict)
        os._exit(2)


def _describe(error: BaseException) -> str:
    if isinstance(error, KeyboardInterrupt):
        return "was interrupted."
    return f"failed: {error}" if isinstance(error, UserError) else f"failed: {type(error).__name__}: {error}"
