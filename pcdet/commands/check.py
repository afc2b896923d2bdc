"""Looking a data set over before training."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from pcdet.config.schema import Config
from pcdet.datasets import open_dataset
from pcdet.errors import UserError
from pcdet.survey.findings import Finding, find_all, listed
from pcdet.survey.inspection import Inspection
from pcdet.survey.tally import tally_frames


def check(config: Config) -> Inspection:
    """Read every cloud and label file. What would stop a run is in the report's `stops`, and is not raised."""
    with _gathering_warnings() as warnings:
        try:
            dataset = open_dataset(config.data)
        except UserError as error:
            return Inspection({}, None, None, (Finding(str(error), stops=True),))
        frames = tally_frames(dataset)
    findings = *listed(warnings, stops=False), *find_all(config, dataset, frames)
    return Inspection.of(frames, config.data.classes, findings)


class _Gatherer(logging.Handler):
    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self.messages: list[str] = []

    def emit(self, record: logging.LogRecord) -> None:
        self.messages.append(record.getMessage())


@contextmanager
def _gathering_warnings() -> Iterator[list[str]]:
    """What the readers would say during a run goes into the report instead."""
    logger, gatherer = logging.getLogger("pcdet.datasets"), _Gatherer()
    propagate, logger.propagate = logger.propagate, False
    logger.addHandler(gatherer)
    try:
        yield gatherer.messages
    finally:
        logger.removeHandler(gatherer)
        logger.propagate = propagate
