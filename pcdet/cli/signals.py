"""Ending a command tidily on Ctrl-C or SIGTERM."""

import _thread
import signal
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from threading import Timer

_SECONDS_TO_REPEAT = 0.05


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
