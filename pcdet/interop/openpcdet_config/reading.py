"""A foreign file as entries that know their place, and note which of them were read."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from pcdet.config.inheritance import MAX_FILES
from pcdet.config.layers import ConfigLayer, Key, blame, dotted, folded_key, look_up, merge
from pcdet.config.spelling import folded, speller
from pcdet.config.yaml_text import read_layer
from pcdet.errors import UserError

BASE = folded("_BASE_CONFIG_")
_ALIKE = 0.85


@dataclass(frozen=True)
class Entry:
    value: Any
    key: Key
    layers: tuple[ConfigLayer, ...]
    read: set[Key]
    """Shared by all entries of a file, and folded to one letter case."""
    absent: set[Key]
    """The keys that were looked for in vain, likewise shared."""

    def __contains__(self, name: str) -> bool:
        if look_up(self.section(), (name,)) is not None:
            return True
        self.absent.add((*folded_key(self.key), name))
        return False

    def __getitem__(self, name: str) -> "Entry":
        if name not in self:
            raise self._child(name, None).error("is missing. Add it.")
        return self.get(name, None)

    def get(self, name: str, default: Any) -> "Entry":
        return self._child(name, look_up(self.section(), (name,)) if name in self else default)

    def pick(self, **names: str) -> dict[str, "Entry"]:
        """Our name for each of theirs, all of them required."""
        return {ours: self[theirs] for ours, theirs in names.items()}

    def items(self) -> list["Entry"]:
        if not isinstance(self.value, list):
            raise self.error("must be a list.")
        return [self._child(str(position), item) for position, item in enumerate(self.value)]

    def rows(self, **names: str) -> list[dict[str, "Entry"]]:
        """Parallel lists, as one section for each position."""
        columns = [entry.items() for entry in self.pick(**names).values()]
        if len({len(column) for column in columns}) > 1:
            raise self.error(f"needs lists of one length under {', '.join(names.values())}.")
        return [dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)]

    def only(self) -> "Entry":
        if len(self.items()) != 1:
            raise self.error("must hold exactly one item: pcdet supports no more.")
        return self.items()[0]

    def section(self) -> Mapping[str, Any]:
        if not isinstance(self.value, Mapping):
            raise self.error("must be a section of keys.")
        return self.value

    def positive(self) -> float:
        if not isinstance(self.value, int | float) or not 1e-9 < self.value < 1e9:
            raise self.error(f"is {self.value!r}, but must be a positive number.")
        return self.value

    def among(self, *supported: Any) -> Any:
        spelt = speller(choice for choice in supported if isinstance(choice, str))
        value = spelt(self.value) if isinstance(self.value, str) else self.value
        if value not in supported:
            choices = " or ".join("without it" if choice is None else f"with {choice!r}" for choice in supported)
            raise self.error(f"is {self.value!r}, which pcdet does not support. It works only {choices}.")
        return value

    def expect(self, **supported: Any) -> None:
        """Refuse any of these keys that is given another value than the one built into pcdet."""
        for name, value in supported.items():
            self.get(name, value).among(value)

    def ignore(self, *names: str) -> None:
        """Accept keys that have no effect on results here."""
        self.read.update(folded_key((*self.key, name)) for name in names)

    def unread(self) -> Iterator[Key]:
        """The keys that were passed over, in the sections and lists that were looked into."""
        opened = {key[:-1] for key in self.read}

        def below(value: Any, key: Key) -> Iterator[Key]:
            if folded_key(key) in opened and isinstance(value, Mapping | list):
                for name, item in value.items() if isinstance(value, Mapping) else enumerate(value):
                    child = (*key, str(name))
                    yield from below(item, child) if folded_key(child) in self.read else [child]

        return below(self.value, self.key)

    def refuse_misspelling(self, stray: Key) -> None:
        """An unread key that is nearly one whose default was taken is meant as that one."""
        wanted = {folded(key[-1]): key[-1] for key in self.absent if key[:-1] == folded_key(stray[:-1])}
        for near in get_close_matches(folded(stray[-1]), wanted, n=1, cutoff=_ALIKE):
            raise replace(self, key=stray).error(f"is read by nothing. Did you mean '{wanted[near]}'?")

    def giving(self, value: Any) -> "Entry":
        """A value of ours that comes from this entry."""
        return replace(self, value=value)

    def error(self, complaint: str) -> UserError:
        return UserError(f"{blame(self.layers, self.key)}: {dotted(self.key)} {complaint}")

    def _child(self, name: str, value: Any) -> "Entry":
        self.ignore(name)
        return replace(self, value=value, key=(*self.key, name))


def open_file(path: Path, layer: ConfigLayer) -> tuple[Entry, Path]:
    """The file with its bases merged in, and the `tools` folder that its paths start from."""
    folders = [*path.resolve().parents, Path()]
    tools = next((folder for folder in folders if folder.name == "tools"), Path())
    layers = [layer]

    def expand(tree: Any, key: Key) -> Any:
        nonlocal tools
        if not isinstance(tree, Mapping):
            return tree
        own = {name: expand(value, (*key, name)) for name, value in tree.items() if folded(name) != BASE}
        if len(own) == len(tree):
            return own
        name, place = str(look_up(tree, (BASE,))), blame(layers, (*key, BASE))
        found = next((folder for folder in folders if (folder / name).is_file()), None)
        if found is None:
            raise UserError(
                f"{place}: the base {name} is in no folder above the config, nor in the working directory. "
                "Keep the config inside OpenPCDet's tools folder, or copy its bases with it."
            )
        if len(layers) >= MAX_FILES:
            raise UserError(f"{place}: more than {MAX_FILES} files are included. Do the bases form a circle?")
        tools = tools if Path(name).is_absolute() else found
        base = read_layer(found / name)
        layers.insert(0, ConfigLayer(base.settings, {key + inner: at for inner, at in base.places.items()}))
        return merge(expand(base.settings, key), own)

    settings = expand(layer.settings, ())
    return Entry(settings, (), tuple(layers), set(), set()), tools


def to_layer(tree: Mapping[str, Any], origin: str) -> ConfigLayer:
    """Replace entries by their values. A complaint about one of our keys then names the foreign key too."""
    places: dict[Key, str] = {(): origin}

    def unwrap(value: Any, key: Key) -> Any:
        if isinstance(value, Entry):
            places[key] = f"{blame(value.layers, value.key)} ({dotted(value.key)})"
            value = value.value
        if isinstance(value, Mapping):
            return {name: unwrap(item, (*key, name)) for name, item in value.items()}
        if isinstance(value, list):
            return [unwrap(item, (*key, str(position))) for position, item in enumerate(value)]
        return value

    return ConfigLayer(unwrap(tree, ()), places)
