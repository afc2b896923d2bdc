"""`python -m pcdet` for a study's run. It ends when the study does, however that comes about."""

import os
import runpy
import signal
import threading


def _end_with_the_study() -> None:
    """The study holds the other end of the standard input, and never writes to it."""
    os.read(0, 1)
    os._exit(1)


if __name__ == "__main__":
    # Ctrl-C reaches the study too, which then stops each run once.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    threading.Thread(target=_end_with_the_study, daemon=True).start()
    runpy.run_module("pcdet", run_name="__main__")
