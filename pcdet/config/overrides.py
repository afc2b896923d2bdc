"""The `key=value` overrides of the command line."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from pcdet.config.layers import STRATEGY, TRAIN, ConfigLayer, Key, dotted, folded_key, merge
from pcdet.config.spelling import speller
from pcdet.config.yaml_text import MAX_DEPTH, parse_yaml
from pcdet.errors import UserError

ORIGIN = "command line"


class Override(NamedTuple):
    key: Key
    value: Any
    origin: str = ORIGIN
    """Messages say that it was written here."""


def apply_overrides(settings: Mapping[str, Any], overrides: Iterable[Override]) -> ConfigLayer:
    """The settings after all the overrides, with the places of those that were overridden."""
    places: dict[Key, str] = {}
    # A change of strategy goes first: it drops inherited options, and must not drop those given with it.
    for override in sorted(overrides, key=lambda override: folded_key(override.key) != (*STRATEGY, "name")):
        key, value, origin = override
        settings = _assign(settings, override)
        places |= {key[:length]: origin for length in range(1, len(key) + 1)}
        places |= dict.fromkeys(_keys_in(value, key), origin)
    return ConfigLayer(settings, places)


def steps_last(overrides: Iterable[Override]) -> list[Override]:
    """Put overrides that were given together in order. Epochs drop inherited steps, but not those beside them."""
    return sorted(overrides, key=lambda override: folded_key(override.key) == (*TRAIN, "steps"))


def parse_override(override: str) -> Override:
    name, equals, text = override.partition("=")
    key = parse_key(name)
    if not equals or not all(key) or len(key) > MAX_DEPTH:
        raise UserError(f"{ORIGIN}: '{override}' is not of the form key=value, as in train.epochs=10.")
    return Override(key, parse_yaml(text, f"{ORIGIN}: {dotted(key)}")[0])


def parse_key(name: str) -> Key:
    return tuple(part.strip() for part in name.replace("[", ".").replace("]", "").split("."))


def _keys_in(value: Any, key: Key) -> Iterator[Key]:
    yield key
    if isinstance(value, Mapping | list):
        for name, item in value.items() if isinstance(value, Mapping) else enumerate(value):
            yield from _keys_in(item, (*key, str(name)))


def _assign(tree: Any, override: Override, depth: int = 0) -> Any:
    key, value, origin = override
    if depth == len(key):
        return merge(tree, value, key)
    name = key[depth]
    if isinstance(tree, list):
        if name not in map(str, range(len(tree))):
            raise UserError(
                f"{origin}: {dotted(key[:depth])} is a list of length {len(tree)}, counted from 0, "
                f"and has no item '{name}'."
            )
        return [_assign(item, override, depth + 1) if str(at) == name else item for at, item in enumerate(tree)]
    section = tree if isinstance(tree, Mapping) else {}
    name = speller(section)(name)
    assigned = {name: _assign(section.get(name), override, depth + 1)}
    # A strategy's name and a number of epochs can displace other settings in their sections.
    displaces = folded_key(key[: depth + 1]) == (*STRATEGY, "name") or folded_key(key[:depth]) == TRAIN
    return merge(section, assigned, key[:depth]) if displaces else {**section, **assigned}


def as_layer(override: Override) -> ConfigLayer:
    settings = override.value
    for name in reversed(override.key):
        settings = {name: settings}
    return ConfigLayer(
        settings, {(): override.origin} | dict.fromkeys(_keys_in(override.value, override.key), override.origin)
    )
