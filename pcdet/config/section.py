"""The base of every group of settings, the role that each setting has, and the keys that the types define."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import Flag, auto
from types import UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator
from pydantic.fields import FieldInfo

from pcdet.config.layers import Key
from pcdet.config.spelling import speller
from pcdet.errors import UserError
from pcdet.registry import Registry

Share = Annotated[float, Field(ge=0, le=1)]
Width = Annotated[int, Field(gt=0, le=16_384)]
Widths = Annotated[tuple[Width, ...], Field(min_length=1)]
RegisteredName = Annotated[str, AfterValidator(str.lower)]


def as_list(names: object) -> object:
    return [names] if isinstance(names, str) else names


NameList = Annotated[tuple[str, ...], BeforeValidator(as_list)]
"""A single name needs no brackets."""
ANY = "*"
"""In a key, stands for any position in a list or any name in a table."""


class Role(Flag):
    """What a setting bears on. Resuming, checkpoints, studies and reports all go by this.

    Mark a field as in `Annotated[int, Role.SETUP]`. A field with no mark has the role of its section.
    """

    SETUP = auto()
    """It says where or how a run works, is no part of the experiment, and may change at any time."""
    SPLIT = auto()
    """It says how the frames were chosen. Runs are compared by the frames themselves."""
    DATA = auto()
    """It shapes what is read and how that is scored, so runs that differ in it cannot be compared."""
    DETECTOR = auto()
    """It shapes the detector, so runs that differ in it are reported apart."""
    WEIGHTS = auto()
    """It shapes what the weights mean, so a checkpoint loads only with the value that it was trained with."""
    TRAINING = auto()
    """It shapes each training. Runs that differ in it can be compared, and the report says that they differ."""
    FIRST_BATCH = auto()
    """It decides which frames are labelled first."""
    LATER_ROUNDS = auto()
    """It has no part in round 0, so runs that differ in it can share that round."""
    STRATEGY = auto()
    """It belongs to the strategy, which is what a study varies."""
    EXTENT = auto()
    """It says how far a run goes, and can extend one that has finished."""
    UNTIL_FIRST_EPOCH = auto()
    """It may change until the first epoch is done, for example to fit a training into memory."""
    UNTIL_FIRST_SELECTION = auto()
    """It may change until the first selection is done."""
    INCIDENTAL = auto()
    """A run may depart from a paper in it, and still be set beside the paper's figures."""
    CONTENTS = auto()
    """It names a file, which counts by its contents and not by its place."""

    @classmethod
    def named(cls, names: str) -> "Role":
        """The role whose `name` this is."""
        return cls(sum(role.value for role in cls if role.name in names.split("|")))


@dataclass(frozen=True)
class Problem:
    """A mistake in a config."""

    text: str
    keys: tuple[Key, ...]
    """These are the settings that it comes from."""

    @classmethod
    def of(cls, text: str, *dotted_keys: str) -> "Problem":
        return cls(text, tuple(tuple(key.split(".")) for key in dotted_keys))


class Section(BaseModel):
    """Frozen settings that refuse unknown keys. Keys and keywords may be typed in any letter case."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True, defer_build=True
    )

    @model_validator(mode="before")
    @classmethod
    def _respell(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        annotations = {name: field.annotation for name, field in cls.model_fields.items()}
        spelt = speller(annotations)
        respelt = {spelt(str(key).lower()): value for key, value in given.items()}
        return {name: _keywords(value, annotations.get(name)) for name, value in respelt.items()}

    def role_of(self, name: str) -> Role | None:
        """The role that a field is marked with, if it has one of its own."""
        return marked_role(type(self), name)


def marked_role(section: type[BaseModel], name: str) -> Role | None:
    marks = section.model_fields[name].metadata if name in section.model_fields else []
    return next((mark for mark in marks if isinstance(mark, Role)), None)


def _keywords(value: Any, annotation: Any) -> Any:
    """The value, with each choice from a `Literal` spelt as it is there."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Literal and isinstance(value, str):
        return speller(choice for choice in arguments if isinstance(choice, str))(value)
    if origin is tuple and isinstance(value, list):
        return [_keywords(item, arguments[0]) for item in value]
    if origin is dict and isinstance(value, dict):
        return {_keywords(key, arguments[0]): item for key, item in value.items()}
    return _keywords(value, arguments[0]) if origin in (Union, UnionType) else value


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


def keys_of(section: type[BaseModel], key: Key = ()) -> list[Key]:
    return [inner_key for inner_key, _, _ in fields(section, key)]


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


def register(section: type[Section], registry: Registry) -> None:
    """Enter a class that has a `name` of its own."""
    if "name" in section.model_fields:
        raise UserError(f"{section.__name__}: write name = '...' without an annotation, which would make it an option.")
    if "name" in vars(section):
        registry.add(vars(section)["name"], section)
