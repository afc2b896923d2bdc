"""From a config and the command line to the settings of every run, all checked."""

import logging
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path

from pcdet.config.layers import STRATEGY, ConfigLayer, blame, dotted, folded_key
from pcdet.config.loading import build_config, stack
from pcdet.config.overrides import ORIGIN, Override, steps_last
from pcdet.config.schema import STUDY, Config
from pcdet.config.spelling import speller
from pcdet.errors import UserError, suggest
from pcdet.registry import STRATEGIES
from pcdet.studies.runs import StudyRun
from pcdet.studies.section import ALL_LABELS, StudyConfig, as_overrides, leaves, read_section

logger = logging.getLogger(__name__)

MAX_RUNS = 10_000

Resolve = Callable[[Sequence[Override]], Config]
"""The study's config under some overrides, with every name in it looked up."""

_NAME, _BASELINE = (*STRATEGY, "name"), "random"
_COMMON_KEYS = (("seed",), ("device",), ("data", "root"), (STUDY,))
_FOLDER_NAME = re.compile(r"\w[\w.+=-]{0,79}")


@dataclass(frozen=True)
class Plan:
    common: Config
    """What the variants are variants of."""
    runs: tuple[StudyRun, ...]
    """Seed by seed, so that a part of a study can be compared already."""


def plan_study(
    files: Sequence[ConfigLayer],
    overrides: Iterable[Override],
    resolve: Resolve,
    names: Sequence[str],
    seeds: Sequence[int],
    output: Path,
) -> Plan:
    given = steps_last(leaf for override in overrides for leaf in leaves(override))
    if named := next((one for one in given if folded_key(one.key) == _NAME), None):
        raise UserError(f"{ORIGIN}: a study takes --strategies {named.value} in place of {dotted(_NAME)}.")
    general = [one for one in given if not _option(one)]
    common = resolve([*general, Override(_NAME, _BASELINE)])
    layers = stack(files, [*general, *([Override((STUDY, "seeds"), list(seeds))] if seeds else [])])
    section = read_section(layers)
    variants = _Variants(layers, section, general, [one for one in given if _option(one)], resolve)
    configs = variants.configs(names)

    one_seed = any(folded_key(one.key) == ("seed",) for one in general)
    if one_seed and seeds:
        raise UserError(f"{ORIGIN}: give --seed or --seeds, not both.")
    seeds = list(dict.fromkeys(section.seeds if section.seeds and not one_seed else [common.seed]))
    if (count := len(seeds) * len(configs)) > MAX_RUNS:
        raise UserError(f"That would be {count:,} runs, and a study may have {MAX_RUNS:,}. Give fewer seeds.")
    runs = (
        StudyRun(output, name, one.model_copy(update={"seed": seed})) for seed in seeds for name, one in configs.items()
    )
    return Plan(common, tuple(runs))


@dataclass(frozen=True)
class _Variants:
    """Each of these overrides the one before: the files, `study.options`, the variant, and the command line."""

    layers: Sequence[ConfigLayer]
    section: StudyConfig
    given: Sequence[Override]
    given_options: Sequence[Override]
    resolve: Resolve

    def configs(self, names: Sequence[str]) -> dict[str, Config]:
        origin = ORIGIN if names else blame(self.layers, (STUDY, "strategies"))
        known = [*STRATEGIES.names(), ALL_LABELS, *self.section.variants]
        names = list(dict.fromkeys(map(speller(known), names or self._default_names())))
        self._check_names(names, known, origin)
        configs = {name: self._config(name, origin) for name in names}
        chosen = {config.active.strategy.name for name, config in configs.items() if name != ALL_LABELS}
        _require_takers(self.given_options, sorted(chosen), "no strategy of this study")
        _require_takers(self._shared_options(), STRATEGIES.names(), "no strategy")
        for first, second in combinations([name for name in names if name != ALL_LABELS], 2):
            if configs[first] == configs[second]:
                logger.warning("'%s' and '%s' have the same settings, so their runs will be the same.", first, second)
        return configs

    def _default_names(self) -> list[str]:
        names = [*self.section.strategies, *self.section.variants]
        if not names and self.section.all_labels is None:
            return [_BASELINE, build_config(self.layers).active.strategy.name]
        return names if self.section.all_labels is None else [*names, ALL_LABELS]

    def _check_names(self, names: Sequence[str], known: Sequence[str], origin: str) -> None:
        if ALL_LABELS in self.section.variants:
            place = blame(self.layers, (STUDY, "variants", ALL_LABELS))
            raise UserError(f"{place}: '{ALL_LABELS}' is no variant. Write its settings under study.{ALL_LABELS}.")
        for name in names:
            if name not in known:
                raise UserError(f"{origin}: Unknown strategy or variant '{name}'. {suggest(name, known)}")
            if not _FOLDER_NAME.fullmatch(name):
                raise UserError(
                    f"{blame(self.layers, (STUDY, 'variants', name))}: '{name}' cannot name a folder. Use up to 80 "
                    "letters, digits and _ . + = -, with no spaces."
                )

    def _config(self, name: str, origin: str) -> Config:
        own = self._changes(name, origin)
        outline = build_config(stack(self.layers[:-1], [*own, *self.given]))
        if outline.data.asks_people and name != ALL_LABELS:
            raise UserError(
                f"{blame(self.layers, ('data', 'labelled_by_people'))}: this data is labelled by people, who would "
                "have to label each run's frames. A study plays their part with labels that exist. If every frame "
                "has them, add --set data.labelled_by_people=false. If not, use `pcdet train-active`."
            )
        strategy = outline.active.strategy.name
        if name in STRATEGIES.names() and name != strategy:
            place = blame(self.layers, (STUDY, "variants", name))
            raise UserError(f"{place}: the variant '{name}' has one strategy's name but runs '{strategy}'. Rename it.")
        if strategy in STRATEGIES.names() and STRATEGIES[strategy].__module__ == "__main__":
            raise UserError(
                f"Each run is a process of its own, which cannot see the strategy '{strategy}' in the calling script. "
                "Move it to a file, and name that under plugins."
            )
        takes = _options_of(strategy)
        shared = [one for one in self._shared_options() if _option(one) in takes]
        given = [one for one in self.given_options if _option(one) in takes]
        try:
            return self.resolve([*shared, *own, *self.given, *given])
        except UserError as error:
            raise UserError(f"{error} (That is in the runs of '{name}'.)") from None

    def _changes(self, name: str, origin: str) -> list[Override]:
        if name == ALL_LABELS:
            written = as_overrides(self.section.all_labels or {}, (STUDY, name), self.layers)
            changes = [Override(_NAME, _BASELINE, origin), *written]
        else:
            written = as_overrides(self.section.variants.get(name, {}), (STUDY, "variants", name), self.layers)
            changes = [*([Override(_NAME, name, origin)] if name in STRATEGIES.names() else []), *written]
        for change in changes:
            if any(folded_key(change.key[: len(key)]) == key for key in _COMMON_KEYS):
                raise UserError(f"{change.origin}: '{dotted(change.key)}' belongs to the whole study. Move it out.")
        return steps_last(changes)

    def _shared_options(self) -> list[Override]:
        return list(as_overrides(self.section.options, (STUDY, "options"), self.layers, STRATEGY))


def _option(override: Override) -> str | None:
    """The strategy's option that it sets, if it sets one."""
    key = folded_key(override.key)
    return key[2] if key[:2] == STRATEGY and len(key) > 2 else None


def _options_of(strategy: str) -> list[str]:
    return list(STRATEGIES[strategy].model_fields) if strategy in STRATEGIES.names() else []


def _require_takers(options: Iterable[Override], strategies: Iterable[str], nobody: str) -> None:
    for option in options:
        known = [name for strategy in strategies for name in _options_of(strategy)]
        if (name := _option(option)) not in known:
            hint = suggest(str(name), known) if known else "Remove it."
            raise UserError(f"{option.origin}: {nobody} has the option '{name}'. {hint}")
