"""The tables of settings by class name."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from pcdet.config.layers import Layer, folded_key, look_up
from pcdet.config.schema import Config
from pcdet.config.spelling import folded, speller

_ANCHORS = ("model", "anchors")
_INHERITED_TABLES = (_ANCHORS, ("augment", "paste", "counts"), ("augment", "paste", "min_points"))


def listed_classes(layers: Sequence[Layer]) -> list[str]:
    """Those of every file involved, overridden or not."""
    lists = (look_up(layer.settings, ("data", "classes")) for layer in layers)
    return [str(name) for names in lists if isinstance(names, list) for name in names]


def with_one_spelling(config: Config, layers: Sequence[Layer]) -> Config:
    """A class is spelt as it was first listed, unless an anchor was written under the later spelling."""
    anchored = {key[2] for layer in layers for key in layer.places if key[2:] and folded_key(key[:2]) == _ANCHORS}
    first = {folded(name): name for name in reversed(listed_classes(layers))}
    classes = [name if name in anchored else first.get(folded(name), name) for name in config.data.classes]
    spelt, tables = speller(classes), (*_INHERITED_TABLES, ("data", "iou_thresholds"))
    return _changed(config, classes, tables, lambda table: {spelt(name): value for name, value in table.items()})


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
        section = look_up(settings, key[:-1])
        section[key[-1]] = change(section[key[-1]])
    return Config.model_validate(settings)
