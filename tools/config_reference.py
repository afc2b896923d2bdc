"""Rewrites the reference at the end of docs/configuration.md from the types and their attribute docstrings."""

import ast
import inspect
from functools import cache
from itertools import groupby, pairwise
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic.fields import FieldInfo

from pcdet.config.keys import ANY, defaults, fields, is_section
from pcdet.config.layers import Key, dotted, look_up
from pcdet.config.schema import Config
from pcdet.config.yaml_text import format_yaml

PAGE = Path(__file__).resolve().parents[1] / "docs/configuration.md"
MARK = "<!-- The rest of this page is written by `make docs`. -->\n"

_PLAIN = {int: "integer", float: "number", bool: "boolean", str: "text", Path: "path", NoneType: "`null`"}
_BOUNDS = {"gt": ">", "ge": "≥", "lt": "<", "le": "≤"}


def current_page() -> str:
    lines = [PAGE.read_text(encoding="utf-8").partition(MARK)[0] + MARK.rstrip()]
    rows = [row for row in fields(Config) if len(row[0]) > 1 or not is_section(row[2].annotation)]
    for title, group in groupby(rows, lambda row: f"`{row[0][0]}`" if len(row[0]) > 1 else "Top level"):
        lines += ["", f"### {title}", "", "| Key | Type | Default | Meaning |", "|---|---|---|---|"]
        for key, section, field in group:
            meaning = _docstrings(section).get(key[-1], "")
            if is_section(field.annotation):
                lines += [f"| `{dotted(key)}` | section | | {meaning} |"] if meaning else []
            else:
                kind = _kind(field.annotation, field.metadata)
                lines.append(f"| `{dotted(key)}` | {kind} | {_default(key, section, field)} | {meaning} |")
    return "\n".join(lines) + "\n"


@cache
def _docstrings(section: type) -> dict[str, str]:
    (definition,) = ast.parse(inspect.getsource(section)).body
    return {
        declaration.target.id: " ".join(following.value.value.split())
        for declaration, following in pairwise(definition.body)
        if isinstance(declaration, ast.AnnAssign) and isinstance(following, ast.Expr)
    }


def _kind(annotation: Any, constraints: Any = ()) -> str:
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        field = FieldInfo.from_annotation(annotation)
        return _kind(field.annotation, field.metadata)
    if origin in (Union, UnionType):
        return " or ".join(map(_kind, arguments))
    if origin is Literal:
        return " / ".join(f"`{choice}`" for choice in arguments)
    if origin is dict:
        return f"table from {_kind(arguments[0])} to {_kind(arguments[1])}"
    if origin is tuple:
        return f"list of {_kind(arguments[0])}" if ... in arguments else f"{len(arguments)} × {_kind(arguments[0])}"
    bounds = [
        f"{sign} {getattr(rule, at)}" for rule in constraints for at, sign in _BOUNDS.items() if hasattr(rule, at)
    ]
    return f"{_PLAIN.get(annotation, 'section')} {', '.join(bounds)}".strip()


def _default(key: Key, section: type, field: FieldInfo) -> str:
    value = defaults(section).get(key[-1]) if ANY in key else look_up(defaults(Config), key)
    if value is None and field.is_required():
        return "required"
    if isinstance(value, list) and any(isinstance(item, dict) for item in value):
        return "; ".join(", ".join(f"{name} {number}" for name, number in item.items()) for item in value)
    return f"`{format_yaml({'default': value}).removeprefix('default:').strip()}`"


if __name__ == "__main__":
    PAGE.write_text(current_page(), encoding="utf-8")
