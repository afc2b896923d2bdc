"""From layers of plain values to a checked `Config`, and back to text."""

from collections.abc import Iterator, Mapping, Sequence
from functools import reduce
from itertools import filterfalse
from typing import Any

from pydantic import ValidationError

from pcdet.config.checks import conflicts
from pcdet.config.classes import listed_classes, with_one_spelling, without_other_classes
from pcdet.config.inheritance import bases_named_by, is_base
from pcdet.config.keys import defaults
from pcdet.config.layers import Key, Layer, dotted, merge
from pcdet.config.overrides import Override, apply_overrides
from pcdet.config.problems import refuse, type_problems
from pcdet.config.schema import STUDY, Config
from pcdet.config.yaml_text import format_yaml

FREE_SETTINGS = (
    "device",
    "workers",
    "inference_batch_size",
    "plugins",
    "data.root",
    "data.val_ids",
    "data.imports",
    "data.waymo.cache",
    "model.sparse.backend",
    "active.tool",
    "active.prelabel_score",
)
"""These are no part of an experiment, and may change when a run is resumed."""


def stack(files: Sequence[Layer], overrides: Sequence[Override]) -> list[Layer]:
    """The files' layers, then one that holds the outcome: the defaults, the files and the overrides, in that order.

    The configs that an override names as `base` count as later files.
    """
    files = [*files, *(layer for override in filter(is_base, overrides) for layer in bases_named_by(override))]
    written: Mapping[str, Any] = reduce(merge, (layer.settings for layer in files), {})
    return [*files, apply_overrides(merge(defaults(Config), written), filterfalse(is_base, overrides))]


def build_config(layers: Sequence[Layer]) -> Config:
    """The config that a `stack` describes. Names of strategies, detectors and data sets are not looked up here."""
    settings = {name: value for name, value in layers[-1].settings.items() if name.lower() != STUDY}
    try:
        config = Config.model_validate(settings)
    except ValidationError as error:
        refuse(type_problems(error, Config), layers)
    config = with_one_spelling(config, layers)
    refuse(conflicts(config, listed_classes(layers)), layers)
    return without_other_classes(config)


def dump_config(config: Config) -> str:
    """YAML with every setting spelt out, which loads back to the same config."""
    return format_yaml(config.model_dump(mode="json"))


def flatten(config: Config) -> dict[str, Any]:
    """Every setting as a plain value, by its dotted key."""
    return {dotted(key): value for key, value in _leaves(config.model_dump(mode="json"))}


def differences(old: Config, new: Config) -> list[str]:
    """A line such as `train.epochs: 40 -> 30` for each setting that differs."""
    before, after = flatten(old), flatten(new)
    return [
        f"{key}: {before.get(key, 'unset')} -> {after.get(key, 'unset')}"
        for key in before | after
        if before.get(key) != after.get(key)
    ]


def _leaves(tree: Any, key: Key = ()) -> Iterator[tuple[Key, Any]]:
    if isinstance(tree, dict):
        for name, value in tree.items():
            yield from _leaves(value, (*key, name))
    elif isinstance(tree, list) and any(isinstance(item, dict) for item in tree):
        yield from _leaves({str(position): item for position, item in enumerate(tree)}, key)
    else:
        yield key, tree
