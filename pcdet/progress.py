"""What a user sees while a command works: progress bars, and warnings that are kept for a report."""

import logging
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from tqdm import tqdm

from pcdet.launch import Place

T = TypeVar("T")


def track(items: Iterable[T], description: str, total: int | None = None, unit: str = "step") -> "tqdm[T]":
    # A log file keeps every redraw, so it gets few.
    interval = 0.2 if sys.stderr.isatty() else 15
    hidden = Place.here().rank > 0
    return tqdm(
        items, description, total, leave=False, unit=unit, mininterval=interval, maxinterval=interval, disable=hidden
    )


class _Collector(logging.Handler):
    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self.messages: list[str] = []

    def emit(self, record: logging.LogRecord) -> None:
        self.messages.append(record.getMessage())


@contextmanager
def collecting_warnings(package: str, quietly: bool = False) -> Iterator[list[str]]:
    """Yield a list that fills with the warnings which a package logs, for a report."""
    logger, collector = logging.getLogger(package), _Collector()
    propagate = logger.propagate
    logger.propagate = propagate and not quietly
    logger.addHandler(collector)
    try:
        yield collector.messages
    finally:
        logger.removeHandler(collector)
        logger.propagate = propagate
