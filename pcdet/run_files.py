"""The names in a run's folder that other layers must know too. docs/run-folder.md describes all of it."""

from pathlib import Path

MANIFEST = "run.json"
CONFIG = "config.yaml"
CHECKPOINT = "checkpoint.pth"
METRICS = "metrics.json"
IMPORTS = "imports"
LABEL_RECORD = ".labels.json"
VAL_IDS = "val_ids.txt"
MARKER = "SIMULATED.txt"
"""This file lies in every simulated data set, and says how it was made."""


def is_run(folder: Path) -> bool:
    return (folder / MANIFEST).is_file()


def run_around(path: Path) -> Path | None:
    """The run that a file or folder is, or lies in."""
    place = path.resolve()
    return next(filter(is_run, (place, *place.parents)), None)
