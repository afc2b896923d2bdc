"""The libraries that only Waymo's files need."""

from importlib import import_module
from typing import Any

from pcdet.errors import UserError


def require(module: str) -> Any:
    try:
        return import_module(module)
    except ImportError:
        raise UserError(
            f"These Waymo files need {module}, from pcdet's 'waymo' extra. "
            "In pcdet's folder, run: pip install --editable '.[waymo]'"
        ) from None
