"""The `key=value` overrides of the command line."""

from collections.abc import Iterable, Mapping
from typing import Any

from pcdet.config.layers import STRATEGY, Key, Layer, dotted, merge
from pcdet.config.yaml_text import MAX_DEPTH, parse_yaml
from pcdet.errors import UserError

ORIGIN = "command line"


def apply_overrides(settings: Mapping[str, Any], overrides: Iterable[str]) -> Layer:
    """The settings after all the overrides, with the places of those that were overridden."""
    parsed = [_parse(override) for override in overrides]
    places: dict[Key, str] = {}
    # A change of strategy goes first: it drops inherited options, and must not drop those given with it.
    for key, value, inner_keys in sorted(parsed, key=lambda override: override[0] != (*STRATEGY, "name")):
        settings = _assign(settings, key, value)
        places |= {key[:length]: ORIGIN for length in range(1, len(key) + 1)}
        places |= {key + inner: ORIGIN for inner in inner_keys}
    return Layer(settings, places)


def _parse(override: str) -> tuple[Key, Any, Iterable[Key]]:
    name, equals, text = override.partition("=")
    key = tuple(part.strip() for part in name.replace("[", ".").replace("]", "").split("."))
    if not equals or not all(key) or len(key) > MAX_DEPTH:
        raise UserError(f"{ORIGIN}: '{override}' is not of the form key=value, as in train.epochs=10.")
    value, lines = parse_yaml(text, f"{ORIGIN}: {dotted(key)}")
    return key, value, lines


def _assign(tree: Any, key: Key, value: Any, depth: int = 0) -> Any:
    if depth == len(key):
        return merge(tree, value, key)
    name = key[depth]
    if isinstance(tree, list):
        if name not in map(str, range(len(tree))):
            raise UserError(
                f"{ORIGIN}: {dotted(key[:depth])} is a list of length {len(tree)}, counted from 0, "
                f"and has no item '{name}'."
            )
        return [_assign(item, key, value, depth + 1) if str(at) == name else item for at, item in enumerate(tree)]
    section = tree if isinstance(tree, Mapping) else {}
    assigned = {name: _assign(section.get(name), key, value, depth + 1)}
    return merge(section, assigned, STRATEGY) if key == (*STRATEGY, name) else {**section, **assigned}
