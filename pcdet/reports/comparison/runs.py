"""Runs, the variants whose seeds they are, and the groups in which variants can be compared."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol

from pcdet.config.loading import FREE_SETTINGS, flatten
from pcdet.config.schema import Config
from pcdet.reports.measures import Metric, metric_of
from pcdet.reports.summary import RoundSummary, RunSummary
from pcdet.reports.versions import Versions

STRATEGY_KEYS = "active.strategy."

_WAYMO_FILES = ("data.waymo.layout", "data.waymo.processed_folder")


def shaping_settings(config: Config, supervised: bool) -> dict[str, Any]:
    """Those that shape each round's result, by dotted key, but for the seed and the strategy."""
    ignored = (*FREE_SETTINGS, *_WAYMO_FILES, "seed", "active.rounds", "active." if supervised else STRATEGY_KEYS)
    return {key: value for key, value in flatten(config).items() if not key.startswith(ignored)}


class Fingerprint(Protocol):
    def change_since(self, earlier: Any) -> str | None: ...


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
    validation: Fingerprint | None
    """Of the validation frames' labels and scans, where the run kept one."""
    versions: tuple[Versions | None, ...]
    """None stands for a training that kept no record."""
    waiting: bool
    """For people to label its next round."""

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

    @property
    def is_random(self) -> bool:
        """With no stage on, CRB and STONE pick Random's frames."""
        return self.strategy == "random" or (self.strategy in ("crb", "stone") and self.options.get("stages") == [])

    @property
    def is_of_known_origin(self) -> bool:
        """A folder with no record of its frames has none of whether they were simulated, either."""
        return bool(self.rounds[0].ids) or self.simulation is not None

    @property
    def finished(self) -> bool:
        return self.supervised or self.summary.finished

    @property
    def state(self) -> str:
        done = f"round {self.summary.last.index} of {self.config.active.rounds}"
        return "finished" if self.finished else f"{'waiting for labels' if self.waiting else 'unfinished'} after {done}"

    @cached_property
    def settings(self) -> Mapping[str, Any]:
        strategy = {STRATEGY_KEYS + name: value for name, value in {"name": self.strategy, **self.options}.items()}
        return shaping_settings(self.config, self.supervised) | strategy


@dataclass(frozen=True)
class LeftOut:
    folder: Path
    reason: str

    def __str__(self) -> str:
        return f"{self.folder}: {self.reason}"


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
        """The first run's, whose data settings are everybody's."""
        return self.runs[0].config

    @cached_property
    def simulated(self) -> bool:
        return any(run.summary.simulated for run in self.runs)

    @cached_property
    def metric(self) -> Metric:
        return metric_of(max((run.summary.last.metrics for run in self.runs), key=len), self.config.data.classes)

    @cached_property
    def scored_classes(self) -> list[str]:
        scored = {name for run in self.runs for name in run.summary.last.class_ap}
        return [name for name in self.config.data.classes if name in scored]

    @property
    def title(self) -> str:
        data = self.config.data.name
        kind = "simulated" if self.simulated else {"kitti": "KITTI", "waymo": "Waymo"}.get(data, data)
        return f"{self.config.model.name} on {kind} data"

    @property
    def description(self) -> str:
        summary, seeds = self.runs[0].summary, sorted({run.seed for run in self.runs})
        pool = f"{summary.train_frames:,}" if summary.train_frames else "an open pool, labelled by people"
        runs = f"Runs: {len(self.runs)}. Seeds: {', '.join(map(str, seeds))}."
        return f"{runs} Training frames: {pool}. Validation frames: {summary.val_frames:,}."
