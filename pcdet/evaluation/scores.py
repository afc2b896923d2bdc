"""What every metric returns."""

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Self

from pcdet.files import write_text
from pcdet.run_files import METRICS

SIMULATED_NOTE = "The data is simulated."


@dataclass(frozen=True)
class Scores:
    metrics: dict[str, float]
    """Every figure, in percent."""
    class_ap: dict[str, float]
    """Each class's headline figure: on KITTI, moderate 3D AP at 40 recall steps; on Waymo, level 2 AP."""
    summary: str
    """The figures as the metric lays them out."""
    notes: tuple[str, ...] = ()
    """What to know before quoting them."""

    @classmethod
    def unlabelled(cls, notes: Sequence[str] = ()) -> Self:
        return cls({}, {}, "Not scored: no validation frame has labels.", tuple(notes))

    @property
    def mean_ap(self) -> float:
        """The mean over the classes, or NaN if there was nothing to score."""
        return fmean(self.class_ap.values()) if self.class_ap else math.nan

    def table(self) -> str:
        return "\n".join([self.summary, *(f"Note: {note}" for note in self.notes)])

    def write(self, folder: Path) -> None:
        write_text(folder / METRICS, json.dumps(self.metrics, indent=1) + "\n")


def simulation_notes(is_simulated: bool) -> list[str]:
    return [SIMULATED_NOTE] if is_simulated else []
