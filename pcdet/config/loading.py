"""From layers of plain values to a checked `Config`, and back to text."""

import logging
import shlex
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from difflib import get_close_matches
from functools import reduce
from itertools import chain, filterfalse
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from pcdet.config.classes import (
    is_for_unlisted_class,
    listed_classes,
    misspelt_classes,
    with_one_spelling,
    without_other_classes,
)
from pcdet.config.data import PlainApConfig, UnloadedData
from pcdet.config.inheritance import PACKAGED, bases_named_by, is_base
from pcdet.config.layers import ConfigLayer, Key, dotted, folded_key, look_up, merge, without
from pcdet.config.overrides import Override, apply_overrides, as_layer
from pcdet.config.problems import Problems, refuse, type_problems
from pcdet.config.schema import NAMED_SECTIONS, STUDY, Config
from pcdet.config.section import Problem, Section, defaults, keys_of
from pcdet.config.spelling import folded
from pcdet.config.yaml_text import format_yaml
from pcdet.errors import UserError
from pcdet.plugins import load_plugins, plugin_flags
from pcdet.registry import DATASETS, DETECTORS, STRATEGIES

logger = logging.getLogger(__name__)

_REGISTRIES = {"data": DATASETS, "model": DETECTORS}


def resolve(files: Sequence[ConfigLayer], overrides: Sequence[Override]) -> Config:
    """The config that some files and overrides describe, with its plugins imported and all of it checked."""
    layers = stack(files, overrides)
    config = build_config(layers)
    with _blaming(layers, "active.strategy.name", label="active.strategy.name: "):
        strategy = STRATEGIES[config.active.strategy.name]
    with _blaming(layers, "active.strategy.name"):
        strategy.from_config(config)
    return config


def stack(files: Sequence[ConfigLayer], overrides: Sequence[Override]) -> list[ConfigLayer]:
    """The files' layers, then one that holds the outcome: the defaults, the files and the overrides, in that order.

    The configs that an override names as `base` count as later files. Plugins are imported, for their settings.
    """
    files = [*files, *(layer for override in filter(is_base, overrides) for layer in bases_named_by(override))]
    overrides = list(filterfalse(is_base, overrides))
    written = [*files, *map(as_layer, overrides)]
    _import_plugins(written)
    sections = _named_sections(written)
    foreign, classes = _foreign_keys(sections), listed_classes(written)
    files = [_as_base(layer, foreign, classes) if layer.is_base else layer for layer in files]
    usual = defaults(Config) | {key: defaults(section) for key, section in sections.items()}
    settings: Mapping[str, Any] = reduce(merge, (layer.settings for layer in files), {})
    return [*files, apply_overrides(merge(usual, settings), overrides)]


def build_config(layers: Sequence[ConfigLayer]) -> Config:
    """The config that a `stack` describes. The strategy and its options are not looked at."""
    settings = {name: value for name, value in layers[-1].settings.items() if name.lower() != STUDY}
    try:
        config = Config.model_validate(settings)
    except ValidationError as error:
        sections = _named_sections(layers)
        known = [key for key in keys_of(Config) if key[0] not in sections or len(key) == 1]
        known += [key for name, section in sections.items() for key in [(name, "name"), *keys_of(section, (name,))]]
        problems = type_problems(error, known)
        refuse((_explain_foreign(problem, settings, _foreign_keys(sections)) for problem in problems), layers)
    config = with_one_spelling(config, layers)
    checks = [config.data.problems()]
    checks += [section.problems(config.data) for section in (config.augment, config.model, config.active)]
    refuse(chain(*checks, misspelt_classes(config, layers), _epochs_beside_steps(config, layers)), layers)
    return without_other_classes(config)


def without_foreign_keys(settings: Mapping[str, Any]) -> Mapping[str, Any]:
    """Leave out the keys of the data sets and detectors that these settings do not name."""
    sections = {key: find(str(look_up(settings, (key, "name")))) for key, find in NAMED_SECTIONS.items()}
    if sections["data"] is UnloadedData:  # A data set has these options unless it says otherwise.
        sections["data"] = PlainApConfig
    foreign = _foreign_keys(sections)
    return without(settings, lambda key: key in foreign)


def applies_to(config: Config, override: Override) -> bool:
    """False for a key of another data set or detector than the config's."""
    foreign, key = _foreign_keys({key: type(getattr(config, key)) for key in _REGISTRIES}), folded_key(override.key)
    return not any(key[:length] in foreign for length in range(len(key) + 1))


def dump_config(config: Config) -> str:
    """YAML with every setting spelt out, which loads back to the same config."""
    return format_yaml(config.model_dump(mode="json"))


def _last_word(layers: Sequence[ConfigLayer], key: Key) -> Any:
    return next((value for layer in reversed(layers) if (value := look_up(layer.settings, key)) is not None), None)


def _import_plugins(layers: Sequence[ConfigLayer]) -> None:
    plugins = _last_word(layers, ("plugins",))
    if plugins is None and (saved := next((layer for layer in layers if layer.withheld_plugins), None)):
        raise UserError(
            f"{saved.places[()]} came with a run and names plugins, which would run their code. If you trust them, "
            f"name them yourself: {shlex.join(plugin_flags(saved.withheld_plugins))}"
        )
    with _blaming(layers, "plugins"):
        load_plugins(map(str, plugins if isinstance(plugins, list) else [plugins] if isinstance(plugins, str) else []))


def _named_sections(layers: Sequence[ConfigLayer]) -> dict[str, type[Section]]:
    sections = {}
    for key, registry in _REGISTRIES.items():
        if (name := _last_word(layers, (key, "name"))) is None:
            # A misspelt key is often why the name is missing.
            typed = (other for layer in layers for other in layer.settings if folded(other) not in Config.model_fields)
            hint = "".join(f" Is '{other}' a slip for '{key}'?" for other in get_close_matches(key, list(typed), 1))
            refuse(
                [Problem.of(f"{key}.name is missing. Set it, or name a base that does.{hint}", f"{key}.name")], layers
            )
        with _blaming(layers, f"{key}.name", label=f"{key}.name: "):
            registry.check(str(name))
        sections[key] = NAMED_SECTIONS[key](str(name))
    return sections


def _foreign_keys(sections: Mapping[str, type[Section]]) -> set[Key]:
    """The keys that other data sets and detectors have, and these lack."""
    foreign: set[Key] = set()
    for key, section in sections.items():
        if section.model_config["extra"] != "allow":
            others = (keys_of(NAMED_SECTIONS[key](name), (key,)) for name in _REGISTRIES[key].built_in)
            foreign |= set(chain(*others)).difference(keys_of(section, (key,)))
    return foreign


def _as_base(layer: ConfigLayer, foreign: set[Key], classes: Sequence[str]) -> ConfigLayer:
    settings = without(layer.settings, lambda key: folded_key(key) in foreign)
    if Path(layer.places[()]).resolve().is_relative_to(PACKAGED.resolve()):  # In a file of the user's, it is a slip.
        settings = without(settings, lambda key: is_for_unlisted_class(key, classes))
    return replace(layer, settings=settings)


def _epochs_beside_steps(config: Config, layers: Sequence[ConfigLayer]) -> Iterator[Problem]:
    for layer in layers[:-1] if config.train.steps else ():
        train = {folded(name): value for name, value in (look_up(layer.settings, ("train",)) or {}).items()}
        # A saved config spells out every key, and so has all three.
        if not layer.is_base and train.get("epochs") and train.get("steps") and "max_steps" not in train:
            yield Problem.of("train.epochs would do nothing beside train.steps. Remove one of them.", "train.epochs")


def _explain_foreign(problem: Problem, settings: Mapping[str, Any], foreign: set[Key]) -> Problem:
    if (key := problem.keys[0]) not in foreign:
        return problem
    owner = f"{_REGISTRIES[key[0]].kind} '{look_up(settings, (key[0], 'name'))}'"
    return replace(problem, text=f"{dotted(key)} would do nothing, since the {owner} has no such setting. Remove it.")


@contextmanager
def _blaming(layers: Sequence[ConfigLayer], key: str, label: str = "") -> Iterator[None]:
    """Put the place where a setting was written in front of the block's complaints."""
    try:
        yield
    except Problems as error:
        refuse(error.problems, layers)
    except UserError as error:
        refuse([Problem.of(f"{label}{error}", key)], layers)
