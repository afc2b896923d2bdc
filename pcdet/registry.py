"""Lookup of the classes that users choose by name."""

from collections.abc import Mapping
from importlib import import_module
from typing import Any

from pcdet.errors import UserError, suggest


class Registry:
    """Classes by name, in any letter case. A built-in one is imported from its module when it is asked for."""

    def __init__(self, kind: str, built_in: Mapping[str, str]) -> None:
        self.kind = kind
        self.built_in = list(built_in)
        self._modules = dict(built_in)
        self._classes: dict[str, type] = {}

    def add(self, name: str, cls: type) -> None:
        name = name.lower()
        owner = self._classes[name].__module__ if name in self._classes else self._modules.get(name, cls.__module__)
        if owner != cls.__module__:
            raise UserError(f"{cls.__module__}: the {self.kind} name '{name}' is taken by {owner}. Choose another.")
        self._classes[name] = cls

    def names(self) -> list[str]:
        return list(self._modules | self._classes)

    def __contains__(self, name: str) -> bool:
        return name.lower() in self.names()

    def check(self, name: str) -> None:
        if name not in self:
            raise UserError(f"Unknown {self.kind} '{name}'. {suggest(name, self.names())}")

    def __getitem__(self, name: str) -> Any:
        self.check(name)
        name = name.lower()
        if name not in self._classes:
            import_module(self._modules[name])
        return self._classes[name]


STRATEGY_NAMES = (
    *("random", "entropy", "llal", "coreset", "badge", "mc_mi", "mc_reg", "ltc", "consensus"),
    *("crb", "stone", "bait", "kecor", "ddfh", "thrift"),
)
STRATEGIES = Registry("strategy", {name: f"pcdet.strategies.{name}" for name in STRATEGY_NAMES})
DETECTORS = Registry("detector", dict.fromkeys(("second", "second_iou", "pv_rcnn"), "pcdet.models.detectors"))
DATASETS = Registry(
    "data set",
    {name: f"pcdet.datasets.{name}" for name in ("kitti", "custom", "simulated", "waymo")}
    | {"kitti_plain": "pcdet.datasets.kitti"},
)
# Plain text is last, since the others' folders may hold notes.
TOOLS = Registry(
    "annotation tool", {name: f"pcdet.annotation.{name}" for name in ("cvat", "labelcloud", "sustechpoints", "text")}
)
