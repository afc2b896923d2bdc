"""The `pcdet` command: its messages and its exit status."""

import logging
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from pcdet.cli.parser import build_parser
from pcdet.errors import UserError
from pcdet.launch import Place

MISTAKE, INTERRUPTED, PIPE_CLOSED = 2, 130, 141


def main(argv: Sequence[str] | None = None) -> int:
    arguments = build_parser().parse_args(argv)
    try:
        leads = Place.here().rank == 0
        with _showing_messages(logging.INFO if leads else logging.WARNING):
            if (summary := arguments.run(arguments)) and leads:
                print(summary, flush=True)
    except BrokenPipeError:
        # As in `pcdet list | head`. Without this, Python complains again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return PIPE_CLOSED
    except UserError as error:
        return _stop(MISTAKE, f"error: {error}")
    except OSError as error:
        cause = f"{error.filename}: {error.strerror}" if error.filename else str(error)
        return _stop(MISTAKE, f"error: {cause}. Check the path, its permissions and the free space.")
    except KeyboardInterrupt:
        return _stop(INTERRUPTED, "interrupted." + (" Run the same command to resume." if arguments.resumes else ""))
    return 0


def _stop(status: int, message: str) -> int:
    _say(f"pcdet: {message}")
    return status


def _say(message: str) -> None:
    """On a line of its own, even while a progress bar is drawn."""
    from tqdm import tqdm

    tqdm.write(message, file=sys.stderr)


class _AboveProgressBars(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        level = "" if record.levelno <= logging.INFO else f"{record.levelname.lower()}: "
        _say(level + self.format(record))


@contextmanager
def _showing_messages(least: int) -> Iterator[None]:
    logger, handler = logging.getLogger("pcdet"), _AboveProgressBars()
    level = logger.level
    logger.setLevel(least)
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)
