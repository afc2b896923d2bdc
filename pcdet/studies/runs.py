"""One run of a study, and what its folder shows of it."""

import json
from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from pcdet.config.schema import Config
from pcdet.config.section import Role
from pcdet.config.settings import settings_of
from pcdet.records import Record
from pcdet.run_files import CHECKPOINT, METRICS
from pcdet.runs.manifest import Command
from pcdet.runs.rounds import Round, finished_rounds
from pcdet.studies.section import ALL_LABELS


class _Finish(Record):
    """Left in a run that has ended well, so that a resumed study need not start it again."""

    rounds_asked: int
    results: int


@dataclass(frozen=True, eq=False)
class StudyRun:
    study: Path
    variant: str
    config: Config

    @property
    def name(self) -> str:
        return f"{self.variant}/seed_{self.config.seed}"

    @property
    def folder(self) -> Path:
        return self.study / self.name

    @property
    def log(self) -> Path:
        return self.study / f"{self.name}.log"

    @property
    def has_rounds(self) -> bool:
        return self.variant != ALL_LABELS

    @property
    def command(self) -> Command:
        return "train-active" if self.has_rounds else "train"

    def steps(self, round_index: int, frames: int) -> int:
        config = self.config.for_round(round_index) if self.has_rounds else self.config
        return config.train.total_steps(frames)

    @cached_property
    def round_0(self) -> Hashable:
        """Equal for runs whose initial set, first detector and its scores are the same."""
        if not self.has_rounds:
            return self.name
        settings = settings_of(self.config.for_round(0).changed("active", initial_epochs=None))
        first = {
            key: value
            for key, (value, role) in settings.items()
            if role != Role.SETUP and Role.LATER_ROUNDS not in role
        }
        return json.dumps({key: value for key, value in first.items() if not key.startswith("active.strategy.")})

    def results(self) -> int:
        """How many detectors it has trained and scored."""
        if not self.has_rounds:
            return int((self.folder / METRICS).exists())
        return finished_rounds(self.folder)

    def has_checkpoint(self, round_index: int) -> bool:
        folder = Round(self.folder, round_index).folder if self.has_rounds else self.folder
        return (folder / CHECKPOINT).exists()

    def is_finished(self) -> bool:
        return self._finish.exists() and _Finish.read(self._finish) == self._state()

    def mark_finished(self) -> None:
        self._state().write(self._finish)

    def _state(self) -> _Finish:
        return _Finish(rounds_asked=self.config.active.rounds if self.has_rounds else 0, results=self.results())

    @property
    def _finish(self) -> Path:
        return self.folder / ".finished.json"
