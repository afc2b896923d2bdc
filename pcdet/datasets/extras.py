"""The libraries that only some formats need."""

from importlib import import_module
from typing import Any

from pcdet.errors import UserError

_SOURCES = {
    "google": ("protobuf", "waymo"),
    "google_crc32c": ("google-crc32c", "waymo"),
    "pyarrow": ("pyarrow", "waymo"),
    "laspy": ("laspy[lazrs]", "clouds"),
    "lazrs": ("laspy[lazrs]", "clouds"),
    "lzf": ("python-neo-lzf", "clouds"),
    "plyfile": ("plyfile", "clouds"),
}
"""By top-level module: its package, and the extra of ours that has it."""


class MissingLibrary(UserError):
    """No file of this format can be read until it is installed."""


def require(module: str) -> Any:
    try:
        return import_module(module)
    except ImportError:
        package, extra = _SOURCES[module.partition(".")[0]]
        raise MissingLibrary(
            f"This format needs {module}. Install it with: pip install '{package}' "
            f"(or the whole extra, in a clone of pcdet: pip install '.[{extra}]')"
        ) from None
