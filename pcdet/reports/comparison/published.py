"""The papers' protocols and figures, and how a run departs from them."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, Literal

import yaml
from pydantic import TypeAdapter

from pcdet.config.inheritance import PACKAGED, inherit
from pcdet.config.loading import build_config, stack
from pcdet.config.schema import Config
from pcdet.config.section import Role
from pcdet.config.settings import differences, settings_of
from pcdet.config.yaml_text import read_layer
from pcdet.reports.comparison.grouping import spell
from pcdet.reports.comparison.runs import STRATEGY_KEYS, Group, Run, Variant, shaping_settings
from pcdet.reports.measures import KITTI, WAYMO, Budget

_ROUNDS = "active.rounds"
_LABEL_ENTROPY = "label_entropy"
"""One form is the papers' equation and the other their code's, so either is the published method."""

Options = Mapping[str, Any]


@dataclass(frozen=True)
class Departure:
    what: str
    published: str
    here: str
    harmless: bool = False
    """The published figures are still shown."""


@dataclass(frozen=True)
class PublishedRow:
    strategy: str
    ap: Mapping[str, tuple[float, ...]]
    options: Options | None = None


@dataclass(frozen=True, eq=False)
class Results:
    source: str
    at: Budget
    rows: tuple[PublishedRow, ...]


@dataclass(frozen=True)
class Split:
    frames: int
    digest: str = ""
    """This is the digest of its ids. Without one, the count must be within a hundredth."""

    def holds(self, frames: int, digest: str) -> bool:
        return self.digest in ("", digest) and math.isclose(frames, self.frames, rel_tol=0.01)


@dataclass(frozen=True)
class Reference:
    config: str
    frames: int


@dataclass(frozen=True, eq=False)
class PaperProtocol:
    data: Literal["kitti", "waymo"]
    model: str
    config: str
    all_labels: Reference
    splits: tuple[Split, Split]
    defaults: Mapping[str, Options]
    """What the strategies' unset options come to at this size."""
    tables: tuple[Results, ...]
    options: Mapping[str, Options] | None = None
    """Where the papers' are not the strategies' defaults."""

    def figures(self, variant: Variant) -> list[tuple[Results, PublishedRow]]:
        """Those that the variant can be held against. Its name has no part in this."""
        if not all(found.harmless for run in variant.runs for found in self._setup_departures(run)):
            return []
        return self._rows(variant.first)

    def departures(self, run: Run) -> Iterator[Departure]:
        yield from self._setup_departures(run)
        usual, own = (self.options or {}).get(run.strategy, {}), self._options(run)
        for name in () if self._rows(run) else {**usual, **own}:
            if usual.get(name) != own.get(name):
                yield Departure(STRATEGY_KEYS + name, spell(usual.get(name)), spell(own.get(name)))
        if run.strategy in ("crb", "stone", "kecor") and _LABEL_ENTROPY not in run.options:
            yield Departure(STRATEGY_KEYS + _LABEL_ENTROPY, "floor, in the released code", "softmax", harmless=True)

    def _rows(self, run: Run) -> list[tuple[Results, PublishedRow]]:
        wanted = ("random", {}) if run.is_random else (run.strategy, self._options(run))
        rows = ((table, row) for table in self.tables for row in table.rows)
        return [(table, row) for table, row in rows if (row.strategy, row.options or {}) == wanted]

    def _options(self, run: Run) -> Options:
        unset = self.defaults.get(run.strategy, {})
        return {
            name: value for name, value in run.options.items() if name != _LABEL_ENTROPY and unset.get(name) != value
        }

    def _setup_departures(self, run: Run) -> Iterator[Departure]:
        if run.summary.simulated or run.manifest.simulated is None:
            yield Departure("Scans", "real", "simulated" if run.summary.simulated else "unknown: the data is gone")
        train, validation = self.splits
        splits = {
            "Training frames": Split(self.all_labels.frames, train.digest) if run.supervised else train,
            "Validation frames": validation,
        }
        sizes = run.summary.train_frames, run.summary.val_frames
        for (what, split), frames, own in zip(
            splits.items(), sizes, (run.manifest.train, run.manifest.validation), strict=True
        ):
            if not split.holds(frames, own.digest if own else ""):
                yield Departure(what, f"{split.frames:,}", f"{frames:,}{' others' * (frames == split.frames)}")
        config = _packaged(self.all_labels.config if run.supervised else self.config)
        papers, ours = (
            {**shaping_settings(one, run.supervised), **({} if run.supervised else {_ROUNDS: one[_ROUNDS]})}
            for one in (settings_of(config.model_copy(update={"precision": "fp32"})), run.manifest.settings())
        )
        for key, published, here, role in differences(papers, ours):
            if Role.SPLIT not in role:
                yield Departure(key, spell(published, "none"), spell(here, "none"), Role.INCIDENTAL in role)


def nearest_protocol(group: Group) -> PaperProtocol | None:
    """None for data that is scored neither as KITTI nor as Waymo is."""
    data = "kitti" if group.metric is KITTI else "waymo" if group.metric is WAYMO else None
    candidates = [protocol for protocol in _protocols() if protocol.data == data]
    return max(candidates, key=lambda protocol: protocol.model.startswith(group.config.model.name), default=None)


@cache
def _protocols() -> list[PaperProtocol]:
    text = Path(__file__).with_suffix(".yaml").read_text(encoding="utf-8")
    return TypeAdapter(list[PaperProtocol]).validate_python(yaml.safe_load(text))


@cache
def _packaged(name: str) -> Config:
    path = PACKAGED / f"{name}.yaml"
    return build_config(stack(inherit(path, read_layer(path)), []))
