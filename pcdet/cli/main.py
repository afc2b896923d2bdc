"""The `pcdet` command: its messages and its exit status."""

import _thread
import logging
import os
import signal
import sys
from argparse import Namespace
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from threading import Timer

from pcdet.cli.advice import explain
from pcdet.cli.parser import build_parser
from pcdet.errors import UserError
from pcdet.launch import Place

MISTAKE, INTERRUPTED, PIPE_CLOSED, TERMINATED = 2, 130, 141, 143
_SECONDS_TO_REPEAT = 0.05


def main(argv: Sequence[str] | None = None) -> int:
    arguments = build_parser().parse_args(argv)
    try:
        if Place.here().rank == 0:
            _lead(arguments)
        else:
            # A follower has nothing to save, and waits where no signal handler would get to run.
            with _showing_messages(logging.WARNING):
                arguments.run(arguments)
    except BrokenPipeError:
        # As in `pcdet list | head`. Without this, Python complains again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return PIPE_CLOSED
    except UserError as error:
        return _stop(MISTAKE, f"error: {error}")
    except KeyboardInterrupt as stop:
        status, word = (TERMINATED, "terminated") if isinstance(stop, Terminated) else (INTERRUPTED, "interrupted")
        return _stop(status, f"{word}." + (" Run the same command to resume." if arguments.resumes else ""))
    except Exception as error:
        if advice := explain(error, has_settings="set" in arguments, resumes=arguments.resumes):
            return _stop(MISTAKE, f"error: {advice}")
        raise
    return 0


def _lead(arguments: Namespace) -> None:
    with interruptible(), _showing_messages(logging.INFO):
        if summary := arguments.run(arguments):
            print(summary, flush=True)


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


class Terminated(KeyboardInterrupt):
    """SIGTERM, which unwinds just as Ctrl-C does."""


_ERRORS = {signal.SIGINT: KeyboardInterrupt, signal.SIGTERM: Terminated}


@contextmanager
def interruptible() -> Iterator[None]:
    """After either signal the block ends with its error, even if a library swallows that or raises another."""
    received: list[signal.Signals] = []

    def stop(number: int, _: object) -> None:
        received.append(signal.Signals(number))
        raise _ERRORS[received[0]]

    def on_swallowed(swallowed: "sys.UnraisableHookArgs") -> None:
        """Python drops an error that arises in a finaliser, or in one of the compiler's callbacks."""
        if not received:
            report(swallowed)
        elif isinstance(swallowed.exc_value, KeyboardInterrupt):
            repeat = Timer(_SECONDS_TO_REPEAT, _thread.interrupt_main, received[:1])
            undo.callback(repeat.cancel)
            repeat.start()

    with ExitStack() as undo:
        report, sys.unraisablehook = sys.unraisablehook, on_swallowed
        undo.callback(setattr, sys, "unraisablehook", report)
        for number in _ERRORS:
            if signal.getsignal(number) != signal.SIG_IGN:
                undo.callback(signal.signal, number, signal.signal(number, stop))
        try:
            yield
        except Exception:
            if received:
                raise _ERRORS[received[0]] from None
            raise
