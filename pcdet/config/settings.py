"""A config as single settings, each with its role, and the differences between two."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from pcdet.config.layers import Key, dotted
from pcdet.config.schema import Config
from pcdet.config.section import Role, Section

PLUGIN_DIGEST = "plugin_digest"
"""A run records the source of a plugin as a setting of this name. Where one side lacks it, nothing is known."""


class Setting(NamedTuple):
    value: Any
    role: Role


Settings = Mapping[str, Setting]
"""Settings by their dotted keys."""


class Change(NamedTuple):
    key: str
    old: Any
    new: Any
    role: Role

    def __str__(self) -> str:
        old, new = ("unset" if value is None else value for value in (self.old, self.new))
        return f"{self.key}: {old} -> {new}"


def settings_of(config: Config, digests: Mapping[str, str] = {}, roles: Mapping[str, Role] = {}) -> Settings:
    """`digests` stand in for the paths of files, and `roles` for the marks of plugins that are not imported."""
    settings = {}
    for key, value in _leaves(config.model_dump(mode="json")):
        role, section = Role.TRAINING, config
        for depth, name in enumerate(key, 1):
            if isinstance(section, Section):
                role = section.role_of(name) or roles.get(dotted(key[:depth])) or role
                section = getattr(section, name, None)  # type: ignore[assignment]
        settings[dotted(key)] = Setting(digests.get(dotted(key), value), role)
    return settings


def differences(old: Settings, new: Settings) -> list[Change]:
    changes = []
    for key, (_, role) in {**old, **new}.items():
        before, after = (side[key].value if key in side else None for side in (old, new))
        if before != after and not (key.endswith(PLUGIN_DIGEST) and None in (before, after)):
            changes.append(Change(key, before, after, role))
    return changes


def _leaves(tree: Any, key: Key = ()) -> Iterator[tuple[Key, Any]]:
    if isinstance(tree, dict):
        for name, value in tree.items():
            yield from _leaves(value, (*key, name))
    elif isinstance(tree, list) and any(isinstance(item, dict) for item in tree):
        yield from _leaves({str(position): item for position, item in enumerate(tree)}, key)
    else:
        yield key, tree
