"""Runs, the variants whose seeds they are, and the groups in which variants can be compared."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from pcdet.config.loading import FREE_SETTINGS, flatten
from pcdet.config.schema import Config
from pcdet.reports.measures import Metric, metric_of
from pcdet.reports.summary import RoundSummary, RunSummary

STRATEGY_KEYS = "active.strategy."

_WAYMO_FILES = ("data.waymo.layout", "data.waymo.processed_folder")


def shaping_settings(config: Config, supervised: bool) -> dict[str, Any]:
    """Those that shape each round's result, by dotted key, but for the seed and the strategy."""
    ignored = (*FREE_SETTINGS, *_WAYMO_FILES, "seed", "active.rounds", "active." if supervised else STRATEGY_KEYS)
    return {key: value for key, value in flatten(config).items() if not key.startswith(ignored)}


@dataclass(frozen=True, eq=False)
class Run:
    """A fully supervised run is one round, with no initial set."""

    folder: Path
    summary: RunSummary
    supervised: bool
    given_name: str | None
    """The variant's, if the folder is `<variant>/seed_<N>`."""
    options: Mapping[str, Any]
    """The strategy's, where they are not its defaults."""
    splits: tuple[str, str]
    """Fingerprints of the training and the validation frames."""
    simulation: str | None
    """How the data folder says it was simulated: empty if it was not, and None if it is gone."""

    @property
    def config(self) -> Config:
        return self.summary.config

    @property
    def seed(self) -> int:
        return self.config.seed

    @property
    def rounds(self) -> tuple[RoundSummary, ...]:
        return self.summary.rounds

    @property
    def strategy(self) -> str:
        return "all_labels" if self.supervised else self.config.active.strategy.name

    @cached_property
    def settings(self) -> Mapping[str, Any]:
        strategy = {STRATEGY_KEYS + name: value for name, value in {"name": self.strategy, **self.options}.items()}
        return shaping_settings(self.config, self.supervised) | strategy


@dataclass(frozen=True)
class LeftOut:
    folder: Path
    reason: str


@dataclass(frozen=True, eq=False)
class Variant:
    """Runs that differ only in their seeds, and in how far they got. Nothing else is ever averaged."""

    name: str
    runs: tuple[Run, ...]

    @property
    def first(self) -> Run:
        return self.runs[0]


@dataclass(frozen=True, eq=False)
class Group:
    """Variants on the same data, detector and validation frames."""

    number: int
    members: tuple[Variant, ...]

    @property
    def variants(self) -> list[Variant]:
        return [member for member in self.members if not member.first.supervised]

    @property
    def ceilings(self) -> list[Variant]:
        return [member for member in self.members if member.first.supervised]

    @property
    def runs(self) -> list[Run]:
        return [run for member in self.members for run in member.runs]

    @property
    def config(self) -> Config:
        """One run's. The data and the model are everybody's."""
        return self.runs[0].config

    @cached_property
    def simulated(self) -> bool:
        return any(run.summary.simulated for run in self.runs)

    @cached_property
    def metric(self) -> Metric:
        return metric_of(max((run.summary.last.metrics for run in self.runs), key=len), self.config.data.classes)

    @cached_property
    def scored_classes(self) -> list[str]:
        return [
            name for name in self.config.data.classes if any(name in run.summary.last.class_ap for run in self.runs)
        ]

    @property
    def title(self) -> str:
        data = self.config.data.name
        return (
            f"{self.config.model.name} on {'simulated ' if self.simulated and data != 'simulated' else ''}{data} data"
        )
