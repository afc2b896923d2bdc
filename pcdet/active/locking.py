"""One writer for each run folder. The system frees the lock when its process ends, however that comes about."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path

from pcdet.errors import UserError
from pcdet.run_files import is_run


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    from filelock import FileLock, Timeout

    try:
        held = FileLock(folder / ".lock", blocking=False).acquire()
    except Timeout:
        raise UserError(
            f"{folder} is in use by another pcdet process. Choose another --output, or wait for it."
        ) from None
    with held:
        yield


def locked_if_run(output: Path) -> AbstractContextManager[None]:
    """For a command that is no run, but whose output may be a run's folder or one of its rounds'."""
    folder = output.resolve()
    run = folder.parent if folder.match("round_[0-9]*") else folder
    return locked(run) if is_run(run) else nullcontext()
