"""What a run is waiting for, and what its user should do next."""

import shlex
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from pcdet.errors import sample_of
from pcdet.plugins import plugin_flags
from pcdet.run_files import CONFIG


@dataclass(frozen=True)
class Package:
    """The frames of a package that have not come back."""

    folder: Path
    training: tuple[str, ...]
    validation: tuple[str, ...]

    def __str__(self) -> str:
        splits = {"training": self.training, "validation": self.validation}
        counts = (f"{len(ids):,} for {use} ({sample_of(ids)})" for use, ids in splits.items() if ids)
        return f"{self.folder}: {' and '.join(counts)}"


@dataclass(frozen=True)
class Waiting:
    run: Path
    tool: str
    how_to: str
    packages: tuple[Package, ...]
    plugins: tuple[str, ...] = ()

    @property
    def ids(self) -> list[str]:
        return [frame_id for package in self.packages for frame_id in package.training + package.validation]

    def __str__(self) -> str:
        label = f"1. Have them labelled. The format is for {self.tool}; active.tool chooses another. {self.how_to}"
        return "\n".join(
            [
                f"Waiting for labels. {len(self.ids):,} frame(s) are pending:",
                *(f"  {package}" for package in self.packages),
                textwrap.fill(label, 100, subsequent_indent="   ", break_on_hyphens=False),
                f"2. pcdet import {shlex.quote(str(self.run))} EXPORT",
                f"3. {resume_command(self.run, self.plugins)}",
            ]
        )


def resume_command(run: Path, plugins: Sequence[str]) -> str:
    return shlex.join(
        ["pcdet", "train-active", "--cfg", str(run / CONFIG), "--output", str(run), *plugin_flags(plugins)]
    )
