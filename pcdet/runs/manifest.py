"""A run's record of the settings, frames and files that it began with."""

import hashlib
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Literal, Self

from pydantic import Field

from pcdet.config.schema import Config
from pcdet.config.section import Role, Section, marked_role
from pcdet.config.settings import PLUGIN_DIGEST, Setting, Settings, settings_of
from pcdet.errors import UserError
from pcdet.files import file_digest, read_text
from pcdet.plugins import source_digest
from pcdet.records import Record, Version
from pcdet.registry import DATASETS, DETECTORS, STRATEGIES
from pcdet.run_files import MARKER

FORMAT_VERSION = 2

Command = Literal["train", "train-active"]

_PLUGIN_ROLES = {
    "data": Role.DATA | Role.UNTIL_FIRST_EPOCH,
    "model": Role.DETECTOR | Role.UNTIL_FIRST_EPOCH,
    "active.strategy": Role.LATER_ROUNDS | Role.STRATEGY | Role.UNTIL_FIRST_SELECTION,
}
"""A plugin may be mended until a result rests on it."""


class SplitRecord(Record):
    frames: int
    digest: str

    @classmethod
    def of(cls, ids: Iterable[str]) -> Self:
        ordered = sorted(ids)
        return cls(frames=len(ordered), digest=hashlib.blake2b("\0".join(ordered).encode(), digest_size=6).hexdigest())

    def __str__(self) -> str:
        return f"{self.frames} ids with digest {self.digest}"


class Manifest(Version):
    command: Command
    config: Config
    train: SplitRecord | None
    """There is none where people label, since that pool is open to new clouds."""
    validation: SplitRecord
    simulated: bool | None
    """It is None if nobody can tell any more."""
    simulation: str | None
    """This is what the data folder said of how it was simulated."""
    digests: dict[str, str] = Field(default={})
    """These are of the files that settings name, and of the plugins in use, by key."""
    roles: dict[str, str] = Field(default={})
    """These are the marks on the plugins' own options, for a reader that does not import them."""

    @classmethod
    def of(
        cls, command: Command, config: Config, train: Iterable[str] | None, validation: Iterable[str], simulated: bool
    ) -> Self:
        roles = {
            f"{key}.{name}": str(role.name)
            for key, (plugin, options) in _classes(config).items()
            for name in (options.model_fields if source_digest(plugin) else ())
            if (role := marked_role(options, name))
        }
        return cls(
            format_version=FORMAT_VERSION,
            command=command,
            config=config,
            train=None if train is None else SplitRecord.of(train),
            validation=SplitRecord.of(validation),
            simulated=simulated,
            simulation=simulation_in(config.data.root),
            digests=file_digests(config) | plugin_digests(config),
            roles=roles,
        )

    @property
    def asks_people(self) -> bool:
        return self.train is None

    def settings(self) -> Settings:
        """With the digests of files in place of their paths, and one more setting for each plugin in use."""
        plugins = ((f"{key}.{PLUGIN_DIGEST}", role) for key, role in _PLUGIN_ROLES.items())
        digests = {key: Setting(self.digests[key], role) for key, role in plugins if key in self.digests}
        roles = {key: Role.named(names) for key, names in self.roles.items()}
        return {**settings_of(self.config, self.digests, roles), **digests}


def file_digests(config: Config) -> dict[str, str]:
    """The digest of each file that counts by its contents, and is there."""
    paths = {key: Path(value) for key, (value, role) in settings_of(config).items() if Role.CONTENTS in role and value}
    return {key: file_digest(path) for key, path in paths.items() if path.is_file()}


def plugin_digests(config: Config) -> dict[str, str]:
    digests = {f"{key}.{PLUGIN_DIGEST}": source_digest(plugin) for key, (plugin, _) in _classes(config).items()}
    return {key: found for key, found in digests.items() if found}


def simulation_in(root: Path) -> str | None:
    """The folder's note of how it was simulated, which is empty for real data, or None if the folder is gone."""
    with suppress(OSError, UserError):
        if root.is_dir():
            return read_text(root / MARKER) if (root / MARKER).exists() else ""
    return None


def _classes(config: Config) -> dict[str, tuple[type, type[Section]]]:
    """For each section whose class is known: that class, and the class of its options."""
    names = config.data.name, config.model.name, config.active.strategy.name
    classes = {
        key: registry[name]
        for key, registry, name in zip(_PLUGIN_ROLES, (DATASETS, DETECTORS, STRATEGIES), names, strict=True)
        if name in registry
    }
    return {key: (cls, getattr(cls, "Options", cls)) for key, cls in classes.items()}
