"""Imports users' own strategies, detectors and data sets, which register themselves."""

import sys
import traceback
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from importlib import import_module
from importlib.metadata import entry_points
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path

from pcdet.errors import UserError
from pcdet.run_files import is_run
from pcdet.seeding import derive_seed

ENTRY_POINT_GROUP = "pcdet.strategies"


def load_plugins(plugins: Iterable[str] = ()) -> None:
    """Import the installed packages' entry points, then the given Python files or modules. Each runs only once."""
    for entry_point in entry_points(group=ENTRY_POINT_GROUP):
        with _blaming(f"The entry point '{entry_point.name} = {entry_point.value}'"):
            entry_point.load()
    for plugin in plugins:
        with _blaming(f"plugins: '{plugin}'"):
            if plugin.endswith(".py"):
                _import_file(Path(plugin).expanduser().resolve())
            elif plugin.partition(".")[0] in sys.stdlib_module_names or plugin.endswith("__main__"):
                # Importing some of these is enough to start a browser or to write files.
                raise UserError(f"plugins: '{plugin}' is a part of Python or a program, and no plugin. Remove it.")
            else:
                import_module(plugin)


def _import_file(path: Path) -> None:
    if not path.is_file():
        raise UserError(f"plugins: there is no file {path}. Give its path from the config or the working directory.")
    if run := next(filter(is_run, path.parents), None):
        raise UserError(
            f"plugins: {path} came with the run {run}, and pcdet puts no code in a run. "
            "If you have read it and trust it, move it out of there, and name it with --set plugins=[FILE]."
        )
    # The digest keeps apart files of the same name, and keeps a user's `random.py` from hiding Python's.
    name = f"{path.stem}_{derive_seed(str(path)):x}"
    if name in sys.modules:
        return
    spec = spec_from_file_location(name, path)
    assert spec is not None and spec.loader is not None
    sys.modules[name] = module = module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    except BaseException:
        del sys.modules[name]
        raise


@contextmanager
def _blaming(source: str) -> Iterator[None]:
    try:
        yield
    except UserError:
        raise
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        files = [frame.filename for frame in frames if frame.name == "<module>"]
        lines = [frame.lineno for frame in frames if frame.filename in files[:1]]
        place = f" ({files[0]}, line {lines[-1]})" if files else ""
        raise UserError(
            f"{source} could not be imported{place}: {type(error).__name__}: {error}. "
            "Put it right, or remove it. A plugin is a path that ends in .py, or an installed module's name."
        ) from error
