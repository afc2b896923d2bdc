"""Runs, the variants whose seeds they are, and the groups in which variants can be compared."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from pcdet.config.schema import Config
from pcdet.config.section import Role
from pcdet.config.settings import Setting, Settings
from pcdet.reports.measures import Cost, Metric, box_cost, metric_of
from pcdet.reports.summary import RoundSummary, RunSummary
from pcdet.runs.fingerprints import Fingerprint
from pcdet.runs.manifest import Manifest
from pcdet.runs.status import Versions

STRATEGY_KEYS = "active.strategy."


def shaping_settings(settings: Settings, supervised: bool) -> Settings:
    """Those that shape each round's result, but for the seed and the strategy."""
    return {
        key: setting
        for key, setting in settings.items()
        if not setting.role & (Role.SETUP | Role.EXTENT)
        and key != "seed"
        and not key.startswith("active." if supervised else STRATEGY_KEYS)
    }


@dataclass(frozen=True, eq=False)
class Run:
    """A fully supervised run is one round, with no initial set."""

    folder: Path
    manifest: Manifest
    summary: RunSummary
    given_name: str | None
    """The variant's, if the folder is `<variant>/seed_<N>`."""
    options: Mapping[str, Any]
    """The strategy's, where they are not its defaults."""
    validation: Fingerprint | None
    """This stands for the validation frames' labels and scans, where the run kept one."""
    versions: tuple[Versions | None, ...]
    """None stands for a training that kept no record."""
    waiting: bool
    """The run is waiting for people to label its next round."""

    @property
    def config(self) -> Config:
        return self.summary.config

    @property
    def supervised(self) -> bool:
        return self.manifest.command == "train"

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
    def finished(self) -> bool:
        return self.supervised or self.summary.finished

    @property
    def state(self) -> str:
        done = f"round {self.summary.last.index} of {self.config.active.rounds}"
        return "finished" if self.finished else f"{'waiting for labels' if self.waiting else 'unfinished'} after {done}"

    @cached_property
    def settings(self) -> Settings:
        options = {"name": self.strategy, **self.options}
        strategy = {STRATEGY_KEYS + name: Setting(value, Role.STRATEGY) for name, value in options.items()}
        return {**shaping_settings(self.manifest.settings(), self.supervised), **strategy}

    def value_of(self, key: str) -> Any:
        return self.settings[key].value if key in self.settings else None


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

    @property
    def cost(self) -> Cost:
        """How its boxes are counted."""
        return box_cost(run.summary for variant in self.variants for run in variant.runs)

    @cached_property
    def metric(self) -> Metric:
        return metric_of(
            max((one.metrics for run in self.runs for one in run.rounds), key=len), self.config.data.classes
        )

    @cached_property
    def scored_classes(self) -> list[str]:
        scored = {name for run in self.runs for one in run.rounds for name in one.class_ap}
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
