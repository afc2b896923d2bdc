"""One run of a study, and what its folder shows of it."""

import itertools
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from pcdet.active.rounds import Round
from pcdet.active.run_folder import Command
from pcdet.config.schema import Config
from pcdet.records import Record
from pcdet.studies.section import ALL_LABELS

_NOT_IN_ROUND_0 = {"device": True, "workers": True, "plugins": True, "active": True, "train": {"epochs"}}


class _Finish(Record):
    """Left in a run that has ended well, so that a resumed study need not start it again."""

    rounds_asked: int
    results: int


@dataclass(frozen=True, eq=False)
class Run:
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

    def epochs(self, round_index: int) -> int:
        first = self.config.active.initial_epochs if self.has_rounds and round_index == 0 else None
        return first or self.config.train.epochs

    def shares_round_0_with(self, other: "Run") -> bool:
        return self.has_rounds and other.has_rounds and self._round_0 == other._round_0

    def results(self) -> int:
        """How many detectors it has trained and scored."""
        if not self.has_rounds:
            return int((self.folder / "metrics.json").exists())
        return next(index for index in itertools.count() if not Round(self.folder, index).outcome.exists())

    def is_finished(self) -> bool:
        return self._finish.exists() and _Finish.read(self._finish) == self._state()

    def mark_finished(self) -> None:
        self._state().write(self._finish)

    def _state(self) -> _Finish:
        return _Finish(rounds_asked=self.config.active.rounds if self.has_rounds else 0, results=self.results())

    @property
    def _finish(self) -> Path:
        return self.folder / ".finished.json"

    @cached_property
    def _round_0(self) -> object:
        """All that the initial set, the first detector and its scores depend on."""
        return self.config.model_dump(exclude=_NOT_IN_ROUND_0), self.config.active.initial, self.epochs(0)  # type: ignore[arg-type]
