"""The report on a data set."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from pcdet.config.schema import Config
from pcdet.datasets import open_dataset
from pcdet.errors import UserError
from pcdet.survey.findings import Finding, find_all, listed
from pcdet.survey.sweeps import ground_height, intensity_scale
from pcdet.survey.tally import SPLITS, FrameTally, tally_frames


@dataclass(frozen=True)
class Inspection:
    counts: Mapping[str, tuple[int, ...]]
    """Frames, labelled frames and each class's boxes: for training, then for validation."""
    ground: float | None
    intensity_scale: float | None
    findings: tuple[Finding, ...]

    @property
    def stops(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.stops]

    def table(self) -> str:
        width = max(map(len, self.counts), default=0)
        rows = {"": ("Training", "Validation"), **self.counts}
        counts = [f"{name:<{width}}  {train:>8}  {val:>10}" for name, (train, val) in rows.items()]
        parts = ["\n".join(counts)] if self.counts else []
        if self.ground is not None:
            parts.append(f"Ground height: z = {self.ground:.2f} m\nIntensity scale: 0 to {self.intensity_scale:g}")
        ranked = sorted(self.findings, key=lambda finding: not finding.stops)
        lines = [f"{'Stops a run' if finding.stops else 'Warning'}: {finding.text}" for finding in ranked]
        return "\n\n".join([*parts, *lines, *([] if self.stops else ["Nothing would stop a run."])])


def inspect(config: Config) -> Inspection:
    with _gathering_warnings() as warnings:
        try:
            dataset = open_dataset(config.data)
        except UserError as error:
            return Inspection({}, None, None, (Finding(str(error), stops=True),))
        frames = tally_frames(dataset)
    sweeps = [frame.sweep for frame in frames if frame.sweep]
    return Inspection(
        counts=_counts(frames, config.data.classes),
        ground=ground_height(sweeps) if sweeps else None,
        intensity_scale=intensity_scale(sweeps) if sweeps else None,
        findings=(*listed(warnings, stops=False), *find_all(config, dataset, frames)),
    )


def _counts(frames: Sequence[FrameTally], classes: Sequence[str]) -> dict[str, tuple[int, ...]]:
    splits = [[frame.labels for frame in frames if frame.split == split] for split in SPLITS]
    labelled = [[labels for labels in split if labels is not None] for split in splits]
    counts = {"Frames": tuple(map(len, splits)), "Labelled frames": tuple(map(len, labelled))}
    for position, name in enumerate(classes):
        counts[f"{name} boxes"] = tuple(sum(int((one.classes == position).sum()) for one in part) for part in labelled)
    return counts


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
