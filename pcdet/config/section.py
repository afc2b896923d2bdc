"""The base of every group of settings."""

from types import UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, model_validator

from pcdet.config.spelling import speller

Share = Annotated[float, Field(ge=0, le=1)]
Width = Annotated[int, Field(gt=0, le=16_384)]
Widths = Annotated[tuple[Width, ...], Field(min_length=1)]
RegisteredName = Annotated[str, AfterValidator(str.lower)]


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
