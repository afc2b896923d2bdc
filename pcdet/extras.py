"""The libraries that a base install leaves out, and how to get them."""

import shlex
import sys
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from pcdet.errors import UserError

EXTRAS = {
    "cuda": ["numba-cuda[cu13]>=0.30,<0.31"],
    "cuda12": ["numba-cuda[cu12]>=0.30,<0.31"],
    "spconv": [
        'spconv-cu126>=2.3.8; platform_machine == "x86_64" and python_version < "3.14"',
        'spconv-triton; platform_machine != "x86_64" or python_version >= "3.14"',
    ],
    "clouds": ["laspy[lazrs]>=2.5", "plyfile>=1.1", "python-neo-lzf>=0.3.5"],
    "waymo": ["google-crc32c>=1.5", "protobuf>=5", "pyarrow>=17"],
}
"""These repeat pyproject.toml, which a test checks."""

_MODULES = {"clouds": ("laspy", "lazrs", "lzf", "plyfile"), "waymo": ("google", "google_crc32c", "pyarrow")}


class MissingExtra(UserError):
    """No file of this format can be read until it is installed."""


def require(module: str) -> Any:
    """Import a file format's library."""
    try:
        return import_module(module)
    except ImportError:
        extra = next(extra for extra, modules in _MODULES.items() if module.partition(".")[0] in modules)
        raise MissingExtra(f"This format needs {module}. {how_to_install(extra)}") from None


def how_to_install(extra: str) -> str:
    """The command lists the packages: pcdet is on no index, so `pcdet[extra]` could fetch somebody else's."""
    has_pip = find_spec("pip") is not None  # uv's environments have none.
    pip = [sys.executable, "-m", "pip", "install"] if has_pip else ["uv", "pip", "install", "--python", sys.executable]
    return f"Install the extra '{extra}':\n  {shlex.join([*pip, *EXTRAS[extra]])}"
