"""The output folder of a command that is no run."""

from pathlib import Path

from pcdet.errors import UserError


def make_output(folder: Path) -> None:
    """Before the work, so that a bad path costs none."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UserError(f"{folder}: {error.strerror}. Choose another --output.") from None
