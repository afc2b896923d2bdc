"""Lookup of the classes that users choose by name."""

from collections.abc import Iterable
from importlib import import_module
from typing import Generic, TypeVar

from pcdet.errors import UserError, suggest

T = TypeVar("T")


class Registry(Generic[T]):
    """Classes by name, in any letter case. A built-in one lives in `package.name`, imported when it is asked for."""

    def __init__(self, kind: str, package: str, built_in: Iterable[str]) -> None:
        self.kind = kind
        self._modules = {name: f"{package}.{name}" for name in built_in}
        self._classes: dict[str, type[T]] = {}

    def add(self, name: str, cls: type[T]) -> None:
        name = name.lower()
        owner = self._classes[name].__module__ if name in self._classes else self._modules.get(name, cls.__module__)
        if owner != cls.__module__:
            raise UserError(f"{cls.__module__}: the {self.kind} name '{name}' is taken by {owner}. Choose another.")
        self._classes[name] = cls

    def names(self) -> list[str]:
        return list(self._modules | self._classes)

    def check(self, name: str) -> None:
        if name.lower() not in self.names():
            raise UserError(f"Unknown {self.kind} '{name}'. {suggest(name, self.names())}")

    def __getitem__(self, name: str) -> type[T]:
        self.check(name)
        name = name.lower()
        if name not in self._classes:
            import_module(self._modules[name])
        return self._classes[name]
