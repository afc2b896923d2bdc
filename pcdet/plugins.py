"""Imports users' own strategies, detectors and data sets, which register themselves."""

import json
import re
import sys
import traceback
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module
from importlib.metadata import entry_points
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path

from pcdet.errors import UserError
from pcdet.files import digest
from pcdet.run_files import run_around
from pcdet.seeding import derive_seed

ENTRY_POINT_GROUP = "pcdet.strategies"

_IMPORT = re.compile(r"^\s*(?:from|import)\s+\.?(\w+)", re.MULTILINE)
_NO_PLUGINS = ("pcdet", "pydantic", "__main__")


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
    if run := run_around(path):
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


def source_digest(cls: type) -> str | None:
    """A digest of the plugin files that define a class and its bases, or None if it is built in."""
    modules = dict.fromkeys(base.__module__ for base in cls.__mro__)
    names = [name for name in modules if name.partition(".")[0] not in (*sys.stdlib_module_names, *_NO_PLUGINS)]
    files = [Path(file) for name in names if (file := getattr(sys.modules.get(name), "__file__", None))]
    files = [file for file in files if file.is_file()]
    for file in files:  # The list grows by the modules beside them that they import.
        beside = (file.with_name(f"{name}.py") for name in _IMPORT.findall(file.read_text("latin-1")))
        files += [other for other in dict.fromkeys(beside) if other.is_file() and other not in files]
    return digest(*(file.read_bytes() for file in files)) if files else None


def plugin_flags(plugins: Sequence[str]) -> list[str]:
    """The flags with which a command imports the plugins of a run's saved config."""
    return ["--set", f"plugins={json.dumps(list(plugins), ensure_ascii=False)}"] if plugins else []
