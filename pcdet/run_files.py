"""The names in a run's folder that other layers must know too. docs/run-folder.md describes all of it."""

from pathlib import Path

MANIFEST = "run.json"
CONFIG = "config.yaml"
CHECKPOINT = "checkpoint.pth"
METRICS = "metrics.json"


def is_run(folder: Path) -> bool:
    return (folder / MANIFEST).is_file()
