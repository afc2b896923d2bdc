"""A config's `study` section."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, ValidationError

from pcdet.config.inheritance import beside, is_base
from pcdet.config.layers import ConfigLayer, Key, blame, look_up
from pcdet.config.overrides import Override, parse_key
from pcdet.config.problems import refuse, type_problems
from pcdet.config.schema import STUDY, Seed
from pcdet.config.section import NameList, RegisteredName, Section, keys_of

ALL_LABELS = "all_labels"

Changes = dict[str, Any]
"""Settings, nested as in a config or dotted as in `--set`."""


def _without_nulls(variants: Any) -> Any:
    """`null` leaves out a variant that was inherited."""
    if not isinstance(variants, dict):
        return variants
    return {name: changes for name, changes in variants.items() if changes is not None}


class StudyConfig(Section):
    strategies: NameList = ()
    seeds: Annotated[tuple[Seed, ...], BeforeValidator(lambda seeds: [seeds] if isinstance(seeds, int) else seeds)] = ()
    options: Changes = Field(default={})
    """Each goes to the strategies that have it."""
    variants: Annotated[dict[RegisteredName, Changes], BeforeValidator(_without_nulls)] = Field(default={})
    all_labels: Changes | None = None


def read_section(layers: Sequence[ConfigLayer]) -> StudyConfig:
    try:
        return StudyConfig.model_validate(look_up(layers[-1].settings, (STUDY,)) or {})
    except ValidationError as error:
        refuse(type_problems(error, keys_of(StudyConfig, (STUDY,)), (STUDY,)), layers)
        raise


def as_overrides(changes: Changes, at: Key, layers: Sequence[ConfigLayer], prefix: Key = ()) -> Iterator[Override]:
    """The changes that are written under the key `at`."""
    for name, value in changes.items():
        override = Override((*prefix, *parse_key(name)), value, blame(layers, (*at, name)))
        if is_base(override):
            # As everywhere, its path starts from the file that names it.
            files = [Path(layer.places[()]) for layer in layers[:-1] if look_up(layer.settings, (*at, name))]
            names = value if isinstance(value, list) else [value]
            override = override._replace(value=[beside(files[-1], str(one)) for one in names] if files else names)
        yield from leaves(override)


def leaves(override: Override) -> Iterator[Override]:
    """The same change, one setting at a time."""
    if isinstance(override.value, Mapping) and override.value:
        for name, value in override.value.items():
            yield from leaves(Override((*override.key, name), value, override.origin))
    else:
        yield override
