"""The names that a config or a flag may use."""

import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from pcdet.commands.configs import load_config
from pcdet.config.inheritance import packaged_configs
from pcdet.registry import DATASETS, DETECTORS, STRATEGIES

_WIDTH = 100


@dataclass(frozen=True)
class Names:
    strategies: Mapping[str, Sequence[str]]
    """Each with its options."""
    detectors: Sequence[str]
    datasets: Sequence[str]
    configs: Sequence[str]

    def table(self) -> str:
        column = max(map(len, self.strategies)) + 2
        lines = ["Strategies, with their options"]
        lines += [_wrapped(name.ljust(column), options) for name, options in self.strategies.items()]
        others = {"Detectors": self.detectors, "Data sets": self.datasets, "Packaged configs": self.configs}
        for title, names in others.items():
            lines += ["", title, _wrapped("", names)]
        return "\n".join(lines)


def list_names(source: str | Path | None = None, overrides: Sequence[str] = ()) -> Names:
    """Everything registered, including what the plugins of a config or of an override add."""
    load_config(source or "kitti/second", overrides)  # Loading any config imports the plugins.
    strategies = {name: list(STRATEGIES[name].model_fields) for name in STRATEGIES.names()}
    return Names(strategies, DETECTORS.names(), DATASETS.names(), packaged_configs())


def _wrapped(label: str, names: Sequence[str]) -> str:
    return textwrap.fill(
        label + ", ".join(names), _WIDTH, initial_indent="  ", subsequent_indent=" " * (len(label) + 2)
    )
