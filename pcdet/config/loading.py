"""From layers of plain values to a checked `Config`, and back to text."""

from collections.abc import Iterator, Mapping, Sequence
from functools import reduce
from typing import Any

from pydantic import ValidationError

from pcdet.config.checks import conflicts
from pcdet.config.keys import defaults
from pcdet.config.layers import Key, Layer, dotted, look_up, merge
from pcdet.config.overrides import apply_overrides
from pcdet.config.problems import refuse, type_problems
from pcdet.config.schema import Config
from pcdet.config.yaml_text import format_yaml


def stack(files: Sequence[Layer], overrides: Sequence[str]) -> list[Layer]:
    """The files' layers, then one that holds the outcome: the defaults, the files and the overrides, in that order."""
    written: Mapping[str, Any] = reduce(merge, (layer.settings for layer in files), {})
    return [*files, apply_overrides(merge(defaults(Config), written), overrides)]


def build_config(layers: Sequence[Layer]) -> Config:
    """The config that a `stack` describes. Names of strategies, detectors and data sets are not looked up here."""
    try:
        config = Config.model_validate(layers[-1].settings)
    except ValidationError as error:
        refuse(type_problems(error, Config), layers)
    class_lists = (look_up(layer.settings, ("data", "classes")) for layer in layers)
    listed = [str(name) for names in class_lists if isinstance(names, list) for name in names]
    refuse(conflicts(config, listed), layers)
    return _without_other_classes(config)


def _without_other_classes(config: Config) -> Config:
    settings = config.model_dump()
    paste = settings["augment"]["paste"]
    for section, name in (settings["model"], "anchors"), (paste, "counts"), (paste, "min_points"):
        section[name] = {label: section[name][label] for label in config.data.classes if label in section[name]}
    return Config.model_validate(settings)


def dump_config(config: Config) -> str:
    """YAML with every setting spelt out, which loads back to the same config."""
    return format_yaml(config.model_dump(mode="json"))


def differences(old: Config, new: Config) -> list[str]:
    """A line such as `train.epochs: 40 -> 30` for each setting that differs."""
    before, after = (dict(_leaves(config.model_dump(mode="json"))) for config in (old, new))
    return [
        f"{dotted(key)}: {before.get(key, 'unset')} -> {after.get(key, 'unset')}"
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
