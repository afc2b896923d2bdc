"""The report on a data set."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

from pcdet.survey.findings import Finding
from pcdet.survey.sweeps import ground_height, intensity_scale
from pcdet.survey.tally import SPLITS, FrameTally


@dataclass(frozen=True)
class Inspection:
    counts: Mapping[str, tuple[int, ...]]
    """Frames, labelled frames and each class's boxes are counted for training, and then for validation."""
    ground: float | None
    intensity_scale: float | None
    findings: tuple[Finding, ...]

    @classmethod
    def of(cls, frames: Sequence[FrameTally], classes: Sequence[str], findings: Iterable[Finding]) -> Self:
        sweeps = [frame.sweep for frame in frames if frame.sweep]
        ground, scale = (ground_height(sweeps), intensity_scale(sweeps)) if sweeps else (None, None)
        return cls(_counts(frames, classes), ground, scale, tuple(findings))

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


def _counts(frames: Sequence[FrameTally], classes: Sequence[str]) -> dict[str, tuple[int, ...]]:
    splits = [[frame.labels for frame in frames if frame.split == split] for split in SPLITS]
    labelled = [[labels for labels in split if labels is not None] for split in splits]
    counts = {"Frames": tuple(map(len, splits)), "Labelled frames": tuple(map(len, labelled))}
    for position, name in enumerate(classes):
        counts[f"{name} boxes"] = tuple(sum(int((one.classes == position).sum()) for one in part) for part in labelled)
    return counts
