"""Runs a command from this clone, whether or not pcdet is installed."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))


def run(command: str) -> None:
    from pcdet.cli.main import main

    sys.exit(main([command, *sys.argv[1:]]))
