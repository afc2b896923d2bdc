"""A run in a process of its own, which writes to the run's log."""

import os
import re
import shlex
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from pcdet.errors import UserError
from pcdet.plugins import plugin_flags
from pcdet.run_files import CONFIG
from pcdet.runs.status import STATUS, Status
from pcdet.studies.runs import StudyRun
from pcdet.studies.slots import Slot

_TAIL_BYTES = 8000
_SECONDS_TO_STOP = 10
_MESSAGE = re.compile(r"^pcdet: (?:error: )?(.*)", re.MULTILINE | re.DOTALL)
_EXCEPTION = re.compile(r'^  File ".*\n(?: .*\n)*(\S.*)', re.MULTILINE)


class Job:
    def __init__(self, run: StudyRun, slot: Slot) -> None:
        """The run's folder must hold its settings."""
        self.run, self.slot = run, slot
        folder = run.folder.absolute()
        arguments = [
            run.command,
            "--cfg",
            str(folder / CONFIG),
            "--output",
            str(folder),
            *plugin_flags(run.config.plugins),
        ]
        if slot.gpu is not None:
            arguments += ["--device", "cuda"]
        # The same pcdet and plugins as here, whatever the working directory holds.
        search_path = {"PYTHONPATH": os.pathsep.join(str(Path(entry).absolute()) for entry in sys.path)}
        with run.log.open("ab") as log:
            log.write(f"\n$ {shlex.join(['pcdet', *arguments])}  # on {slot}\n".encode(errors="replace"))
            log.flush()
            self._log_start = log.tell()
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-u", "-m", "pcdet.studies.child", *arguments],
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                env={**os.environ, **search_path, **slot.environment},
            )

    def has_ended(self) -> bool:
        return self._process.poll() is not None

    def interrupt(self) -> None:
        self._process.terminate()

    def close(self) -> None:
        """Wait for the end, and force it if it is slow to come."""
        with self._process:
            try:
                self._process.wait(_SECONDS_TO_STOP)
            except subprocess.TimeoutExpired:
                self._process.kill()

    def failure(self) -> str | None:
        """Why the ended process failed, if it did."""
        if (status := self._process.returncode) == 0:
            return None
        if status < 0:
            hint = " The system does this when memory runs out: try fewer --jobs." if -status == signal.SIGKILL else ""
            return f"ended by signal {-status} ({signal.strsignal(-status)}).{hint}"
        tail = self._tail().replace("\r", "\n")
        if messages := _MESSAGE.findall(tail):
            return messages[-1].strip()
        if exceptions := _EXCEPTION.findall(tail):
            return f"crashed with {exceptions[-1]}"
        return f"exited with status {status}."

    def training(self) -> Status | None:
        """How far the training that is under way has come."""
        with suppress(UserError):  # There may be no status yet.
            status = Status.read(self.run.folder / STATUS)
            return status if status.stage == "train" and status.steps else None
        return None

    def _tail(self) -> str:
        with suppress(FileNotFoundError), self.run.log.open("rb") as log:
            log.seek(max(self._log_start, log.seek(0, os.SEEK_END) - _TAIL_BYTES))
            return log.read().decode(errors="replace")
        return ""  # Someone has given the run up, and deleted it.
