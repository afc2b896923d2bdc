"""Deciding which runs may be averaged, which may be compared, and what to call them."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from pcdet.config.section import Role
from pcdet.config.settings import differences
from pcdet.reports.comparison.runs import STRATEGY_KEYS, Group, LeftOut, Run, Variant

_TRAINING_FRAMES = "the training frames"


def group_runs(runs: Sequence[Run]) -> tuple[list[Group], list[LeftOut]]:
    """The largest group comes first. Of two runs with one variant and seed, only the one that got further counts."""
    groups, repeats = [], []
    for number, members in enumerate(_comparable(runs), 1):
        seeds = []
        for same in _partition(members, _same_variant):
            kept: dict[int, Run] = {}
            for run in sorted(same, key=lambda run: (run.seed, -len(run.rounds))):
                if (first := kept.setdefault(run.seed, run)) is not run:
                    repeats.append(LeftOut(run.folder, f"It repeats the settings and the seed of {first.folder}."))
            seeds.append(tuple(kept.values()))
        variants = map(Variant, _names([same[0] for same in seeds]), seeds)
        groups.append(Group(number, tuple(sorted(variants, key=_place))))
    return groups, repeats


def _comparable(runs: Sequence[Run]) -> list[list[Run]]:
    """A ceiling joins the runs that it is most like. It may have more frames, and the detector's usual settings."""
    parts = _partition((run for run in runs if not run.supervised), lambda one, other: not obstacles(one, other))
    parts.sort(key=len, reverse=True)
    for ceiling in (run for run in runs if run.supervised):
        homes = [part for part in parts if all(map(_allows_ceiling, obstacles(ceiling, part[0])))]
        if home := min(homes, key=lambda part: len(obstacles(ceiling, part[0])), default=None):
            home.append(ceiling)
        else:
            parts.append([ceiling])
    return parts


def _allows_ceiling(obstacle: str) -> bool:
    return obstacle == _TRAINING_FRAMES or (obstacle.startswith("model.") and obstacle != "model.name")


def obstacles(one: Run, other: Run) -> list[str]:
    """What differs, of the things that two runs must share to be compared."""
    changes = differences(one.settings, other.settings)
    keys = [change.key for change in changes if change.role & (Role.DATA | Role.DETECTOR)]
    for name in {"data.name", "model.name"}.intersection(keys):  # Their other keys differ as a matter of course.
        keys = [key for key in keys if key == name or not key.startswith(name.removesuffix("name"))]
    digests = {run.rounds[0].validation_digest for run in (one, other)} - {""}
    differs = {
        "the data": _on_other_data(one, other),
        _TRAINING_FRAMES: one.manifest.train != other.manifest.train,
        "the validation frames": one.manifest.validation != other.manifest.validation or len(digests) > 1,
    }
    return [name for name in differs if differs[name]] + keys


def differing_keys(runs: Sequence[Run]) -> list[str]:
    return list(dict.fromkeys(change.key for run in runs for change in differences(runs[0].settings, run.settings)))


def spell(value: Any, unset: str = "default") -> str:
    """A setting's value, much as `--set` takes it."""
    if isinstance(value, list):
        return f"[{', '.join(map(spell, value))}]"
    if isinstance(value, float):
        return f"{value:.10g}"
    return unset if value is None else str(value).lower() if isinstance(value, bool) else str(value)


def _on_other_data(one: Run, other: Run) -> bool:
    """Folders move, so their names prove nothing."""
    if one.validation and other.validation:
        return one.validation != other.validation and bool(one.validation.change_since(other.validation))
    first, second = one.rounds[0], other.rounds[0]
    relabelled = first.ids == second.ids and first.label_digest != second.label_digest
    origins = ({getattr(run.manifest, name) for run in (one, other)} - {None} for name in ("simulated", "simulation"))
    return relabelled or any(len(known) > 1 for known in origins)


def _same_variant(one: Run, other: Run) -> bool:
    names = {run.given_name or run.strategy for run in (one, other)}
    return len(names) == 1 and not differing_keys([one, other]) and not obstacles(one, other)


def _partition(runs: Iterable[Run], agree: Callable[[Run, Run], bool]) -> list[list[Run]]:
    parts: list[list[Run]] = []
    for run in runs:
        if home := next((part for part in parts if all(agree(run, member) for member in part)), None):
            home.append(run)
        else:
            parts.append([run])
    return parts


def _names(runs: Sequence[Run]) -> list[str]:
    """For one run of each variant. Namesakes add the fewest settings that tell them apart."""
    stems = [run.given_name or run.strategy for run in runs]
    names, seen = [], Counter[str]()
    for run, stem in zip(runs, stems, strict=True):
        namesakes = [other for other, name in zip(runs, stems, strict=True) if name == stem]
        told = (f"{key.removeprefix(STRATEGY_KEYS)}={spell(run.value_of(key))}" for key in _telling(namesakes))
        name = f"{stem} ({', '.join(told)})" if len(namesakes) > 1 else stem
        seen[name] += 1
        names.append(name if seen[name] == 1 else f"{name} #{seen[name]}")
    return names


def _telling(runs: Sequence[Run]) -> list[str]:
    def kinds(keys: list[str]) -> int:
        return len({repr([run.value_of(key) for key in keys]) for run in runs})

    chosen: list[str] = []
    for key in sorted(differing_keys(runs), key=lambda key: not key.startswith(STRATEGY_KEYS)):
        if kinds([*chosen, key]) > kinds(chosen):
            chosen.append(key)
    return chosen


def _place(variant: Variant) -> tuple[bool, bool, str]:
    return variant.first.supervised, variant.first.strategy != "random", variant.name
