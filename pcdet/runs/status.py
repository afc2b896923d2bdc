"""What a run is doing just now, and the software and devices that have trained in it."""

import platform
import time
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Literal, Self

from pcdet.records import Record

STATUS = "status.json"

_PACKAGES = ("pcdet", "torch", "numpy", "numba", "scikit-learn")
_FILE = "versions.json"
_SECONDS_BETWEEN_REPORTS = 5


class Versions(Record):
    software: tuple[tuple[str, str], ...]
    device: str

    @classmethod
    def here(cls, device: str) -> Self:
        packages = ((name, _version(name)) for name in _PACKAGES)
        return cls(software=(*packages, ("Python", platform.python_version())), device=device)

    def __str__(self) -> str:
        return f"{', '.join(map(' '.join, self.software))}, on {self.device}"


class _History(Record):
    """A training may be resumed elsewhere."""

    used: tuple[Versions, ...]


def record_versions(folder: Path, device: str) -> None:
    _History(used=tuple(dict.fromkeys([*read_versions(folder), Versions.here(device)]))).write(folder / _FILE)


def read_versions(folder: Path) -> tuple[Versions, ...]:
    return _History.read(folder / _FILE).used if (folder / _FILE).exists() else ()


def _version(package: str) -> str:
    try:
        return version(package)
    except PackageNotFoundError:
        return "from a clone"


class Status(Record):
    """A run's status.json, for whoever watches it. A run that was killed leaves its last one behind."""

    stage: Literal["select", "train", "evaluate", "waiting", "finished", "stopped"]
    round: int = 0
    steps: int = 0
    """The training has taken so many steps since it began or resumed."""
    steps_left: int = 0
    seconds: float = 0
    """Those steps have taken so long."""


class StepReporter:
    """Call it after each training step, with the number that are left."""

    def __init__(self, run: Path, round_index: int) -> None:
        self._path, self._round = run / STATUS, round_index
        self._steps, self._start, self._written = -1, 0.0, 0.0

    def __call__(self, steps_left: int) -> None:
        self._steps += 1
        now = time.monotonic()
        if self._steps == 0:  # The first step compiles kernels, so the clock starts after it.
            self._start = self._written = now
        elif now - self._written >= _SECONDS_BETWEEN_REPORTS:
            self._written, seconds = now, round(now - self._start, 3)
            Status(stage="train", round=self._round, steps=self._steps, steps_left=steps_left, seconds=seconds).write(
                self._path
            )
