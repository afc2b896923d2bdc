"""The tables of settings by class name."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from difflib import get_close_matches
from typing import Any

from pcdet.config.layers import ConfigLayer, Key, dotted, folded_key, look_up
from pcdet.config.schema import Config
from pcdet.config.section import Problem
from pcdet.config.spelling import folded, speller
from pcdet.errors import suggest

_ANCHORS = ("model", "anchors")
_INHERITED_TABLES = (_ANCHORS, ("augment", "paste", "counts"), ("augment", "paste", "min_points"))
_TABLES = (*_INHERITED_TABLES, ("data", "iou_thresholds"))


def listed_classes(layers: Sequence[ConfigLayer]) -> list[str]:
    """The classes of every file involved, overridden or not."""
    lists = (look_up(layer.settings, ("data", "classes")) or [] for layer in layers)
    return [str(name) for names in lists for name in (names if isinstance(names, list) else [names])]


def is_for_unlisted_class(key: Key, listed: Iterable[str]) -> bool:
    return folded_key(key[:-1]) in _TABLES and folded(key[-1]) not in map(folded, listed)


def with_one_spelling(config: Config, layers: Sequence[ConfigLayer]) -> Config:
    """A class is spelt as it was first listed, unless an anchor was written under the later spelling."""
    keys = (key for layer in layers for key in layer.places if look_up(layer.settings, key) is not None)
    anchored = {key[2] for key in keys if key[2:] and folded_key(key[:2]) == _ANCHORS}
    first = {folded(name): name for name in reversed(listed_classes(layers))}
    classes = [name if name in anchored else first.get(folded(name), name) for name in config.data.classes]
    spelt = speller(classes)
    return _changed(config, classes, _TABLES, lambda table: {spelt(name): value for name, value in table.items()})


def misspelt_classes(config: Config, layers: Sequence[ConfigLayer]) -> Iterator[Problem]:
    """An anchor may be for another class, unless its name is close to one. The other tables then may be, too."""
    settings, classes = config.model_dump(), config.data.classes
    spelt_right, anchors = {*classes, *listed_classes(layers)}, look_up(settings, _ANCHORS) or {}
    for table in _TABLES:
        for name in (look_up(settings, table) or {}).keys() - spelt_right:
            is_close = get_close_matches(name.lower(), map(str.lower, classes), cutoff=0.75)
            if is_close if table == _ANCHORS else name not in anchors:
                key = dotted((*table, name))
                yield Problem.of(f"{key} is for no class in data.classes. {suggest(name, classes)}", key)


def without_other_classes(config: Config) -> Config:
    classes = config.data.classes
    return _changed(
        config, classes, _INHERITED_TABLES, lambda table: {name: table[name] for name in classes if name in table}
    )


def _changed(
    config: Config, classes: Sequence[str], tables: Iterable[tuple[str, ...]], change: Callable[[dict], dict]
) -> Config:
    settings: dict[str, Any] = config.model_dump()
    settings["data"]["classes"] = classes
    for key in tables:
        if key[-1] in (section := look_up(settings, key[:-1])):
            section[key[-1]] = change(section[key[-1]])
    return Config.model_validate(settings)
