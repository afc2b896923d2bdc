"""The keys that the types define: for defaults, suggestions and the manual."""

from collections.abc import Iterator
from typing import Any, get_args, get_origin

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from pcdet.config.layers import Key

ANY = "*"
"""In a key, stands for any position in a list or any name in a table."""


def defaults(section: type[BaseModel]) -> dict[str, Any]:
    """Every default as plain values, so that a file may change one part of a default list or section."""
    return {
        name: defaults(field.annotation) if field.is_required() else _plain(field.default)  # type: ignore[arg-type]
        for name, field in section.model_fields.items()
        if is_section(field.annotation) or not field.is_required()
    }


def fields(section: type[BaseModel], key: Key = ()) -> Iterator[tuple[Key, type[BaseModel], FieldInfo]]:
    """Every key at every depth, with the class that declares it."""
    for name, field in section.model_fields.items():
        yield (*key, name), section, field
        for inner_key, inner in _sections_in(field.annotation, (*key, name)):
            yield from fields(inner, inner_key)


def _sections_in(annotation: Any, key: Key) -> Iterator[tuple[Key, type[BaseModel]]]:
    if is_section(annotation):
        yield key, annotation
    for argument in get_args(annotation):
        yield from _sections_in(argument, (*key, ANY) if get_origin(annotation) in (tuple, dict) else key)


def is_section(annotation: Any) -> bool:
    return get_origin(annotation) is None and isinstance(annotation, type) and issubclass(annotation, BaseModel)


def _plain(value: Any) -> Any:
    if isinstance(value, BaseModel):
        return {name: _plain(item) for name, item in value}
    return [_plain(item) for item in value] if isinstance(value, tuple) else value
