"""Rewrites the reference at the end of docs/configuration.md from the types and their attribute docstrings."""

import ast
import inspect
from collections import defaultdict
from functools import cache
from itertools import pairwise
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic.fields import FieldInfo

from pcdet.config.layers import Key, dotted, look_up
from pcdet.config.schema import NAMED_SECTIONS, Config
from pcdet.config.section import ANY, defaults, fields, is_section
from pcdet.config.yaml_text import format_yaml
from pcdet.registry import DATASETS, DETECTORS

PAGE = Path(__file__).resolve().parents[1] / "docs/configuration.md"
MARK = "<!-- The rest of this page is written by `make docs`. -->\n"

_PLAIN = {int: "integer", float: "number", bool: "boolean", str: "text", Path: "path", NoneType: "`null`"}
_BOUNDS = {"gt": ">", "ge": "≥", "lt": "<", "le": "≤"}


def current_page() -> str:
    lines = [PAGE.read_text(encoding="utf-8").partition(MARK)[0] + MARK.rstrip()]
    lines += _table(
        "Top level", [(Config, row) for row in fields(Config) if not row[0][1:] and not is_section(row[2].annotation)]
    )
    for name, field in Config.model_fields.items():
        if name in NAMED_SECTIONS:
            lines += _named_table(name)
        elif is_section(field.annotation):
            lines += _table(f"`{name}`", [(field.annotation, row) for row in fields(field.annotation, (name,))])
    return "\n".join(lines) + "\n"


def _named_table(key: str) -> list[str]:
    """The keys of all the built-in classes, in one table for each set of classes that shares them."""
    names = {"data": DATASETS, "model": DETECTORS}[key].built_in
    rows, owners = {}, defaultdict(list)
    for name in names:
        section = NAMED_SECTIONS[key](name)
        for row in fields(section, (key,)):
            rows.setdefault(row[0], (section, row))
            owners[row[0]].append(name)
    lines = []
    for group in dict.fromkeys(map(tuple, owners.values())):
        title = f"`{key}`" + ("" if len(group) == len(names) else f", for {' and '.join(f'`{one}`' for one in group)}")
        lines += _table(title, [rows[one] for one in rows if tuple(owners[one]) == group])
    return lines


def _table(title: str, rows: list[tuple[type, tuple[Key, type, FieldInfo]]]) -> list[str]:
    lines = ["", f"### {title}", "", "| Key | Type | Default | Meaning |", "|---|---|---|---|"]
    for top, (key, section, field) in rows:
        meaning = next((found for base in section.__mro__ if (found := _docstrings(base).get(key[-1]))), "")
        if is_section(field.annotation):
            lines += [f"| `{dotted(key)}` | section | | {meaning} |"] if meaning else []
        else:
            kind = _kind(field.annotation, field.metadata)
            lines.append(f"| `{dotted(key)}` | {kind} | {_default(top, key, section, field)} | {meaning} |")
    return lines


@cache
def _docstrings(section: type) -> dict[str, str]:
    if not section.__module__.startswith("pcdet"):
        return {}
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


def _default(top: type, key: Key, section: type, field: FieldInfo) -> str:
    value = defaults(section).get(key[-1]) if ANY in key else look_up(defaults(top), key if top is Config else key[1:])
    if value is None and field.is_required():
        return "required"
    if isinstance(value, list) and any(isinstance(item, dict) for item in value):
        return "; ".join(", ".join(f"{name} {number}" for name, number in item.items()) for item in value)
    return f"`{format_yaml({'default': value}).removeprefix('default:').strip()}`"


if __name__ == "__main__":
    PAGE.write_text(current_page(), encoding="utf-8")
