"""The software and the device that trained a detector."""

import platform
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Self

from pcdet.records import Record

_PACKAGES = ("pcdet", "torch", "numpy", "numba", "scikit-learn")
_FILE = "versions.json"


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
