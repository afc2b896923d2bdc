"""Settings as files and the command line give them, before their types are checked, and how later ones win."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from pcdet.config.spelling import folded, speller

Key = tuple[str, ...]
"""A path of names and list positions, such as `("model", "bev", "0", "width")`, in any letter case."""

STRATEGY: Key = ("active", "strategy")
TRAIN: Key = ("train",)


@dataclass(frozen=True)
class ConfigLayer:
    """What one file or one override says."""

    settings: Mapping[str, Any]
    places: Mapping[Key, str]
    """Messages say where each key was written. The empty key names the layer itself."""
    is_base: bool = False
    """A base may serve several detectors, data sets and classes, so what it says of others is left out."""
    withheld_plugins: tuple[str, ...] = ()
    """A run's saved config names these, but may not import them."""


def dotted(key: Iterable[str | int]) -> str:
    return ".".join(map(str, key))


def folded_key(key: Key) -> Key:
    return tuple(map(folded, key))


def look_up(tree: Any, key: Key) -> Any:
    """The value under a path of names, or None."""
    for name in key:
        tree = tree.get(speller(tree)(name)) if isinstance(tree, Mapping) else None
    return tree


def merge(old: Any, new: Any, key: Key = ()) -> Any:
    """Sections merge key by key. Everything else is replaced, and so is a section by `{}`."""
    if not (isinstance(old, Mapping) and isinstance(new, Mapping)) or (key and not new):
        return new
    if folded_key(key) == STRATEGY and _name_different_things(old, new):
        return new  # The inherited options are another strategy's.
    spelt = speller(old)
    if folded_key(key) == TRAIN and _counts_epochs(new):
        old = {**old, spelt("steps"): None}  # Or the inherited steps would leave the epochs without effect.
    return {**old, **{spelt(name): merge(old.get(spelt(name)), value, (*key, name)) for name, value in new.items()}}


def _counts_epochs(train: Mapping[str, Any]) -> bool:
    return any(look_up(train, (name,)) is not None for name in ("epochs", "max_steps"))


def _name_different_things(*sections: Mapping[str, Any]) -> bool:
    names = (look_up(section, ("name",)) for section in sections)
    return len({folded(str(name)) for name in names if name is not None}) > 1


def blame(layers: Iterable[ConfigLayer], *keys: Key) -> str:
    """Where the last word on any of the keys was written; failing that, on a section around the first."""
    latest_first = [{folded_key(key): place for key, place in layer.places.items()} for layer in layers][::-1]
    enclosing = [[keys[0][:length]] for length in reversed(range(len(keys[0])))]
    return next(
        places[key]
        for group in (keys, *enclosing)
        for places in latest_first
        for key in map(folded_key, group)
        if key in places
    )


def without(tree: Any, is_dropped: Callable[[Key], bool], key: Key = ()) -> Any:
    """A copy that lacks some keys. A section that this empties goes too, since `{}` would clear an inherited one."""
    if not isinstance(tree, Mapping):
        return tree
    kept = {
        name: without(value, is_dropped, (*key, name)) for name, value in tree.items() if not is_dropped((*key, name))
    }
    return {name: value for name, value in kept.items() if value != {} or tree[name] == {}}
