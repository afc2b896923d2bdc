"""From parsed flags to one call on `pcdet`. Each function returns what to print at the end.

The config is loaded before the command is touched, so that a mistake in it costs no heavy import.
"""

import json
from argparse import Namespace
from pathlib import Path
from typing import TYPE_CHECKING

import pcdet

if TYPE_CHECKING:
    from pcdet.config.schema import Config

OUTPUT = Path("output")


def train_active(flags: Namespace) -> str:
    config = _config(flags)
    output = _output(flags, config)
    return _summary(pcdet.train_active(config, output).table(), output)


def train(flags: Namespace) -> str:
    config = _config(flags)
    output = _output(flags, config)
    return _summary(pcdet.train(config, output).table(), output)


def test(flags: Namespace) -> str:
    config = _config(flags)
    output = _output(flags, config)
    return _summary(pcdet.test(config, flags.ckpt, output).table(), output)


def evaluate(flags: Namespace) -> str:
    output = flags.output or OUTPUT / _name(flags.predictions) / flags.command
    return _summary(pcdet.evaluate(flags.labels, flags.predictions, flags.split, output).table(), output)


def select(flags: Namespace) -> str:
    config = _config(flags, flags.strategy)
    output = _output(flags, config, f"_{config.active.strategy.name}")
    selection = pcdet.select(config, flags.ckpt, flags.count or config.active.per_round, output, flags.labelled)
    return _summary(f"Selected {len(selection.ids)} frames with {config.active.strategy.name}.", output)


def simulate(flags: Namespace) -> str:
    output = flags.output or OUTPUT / f"simulated_seed{flags.seed}"
    size = {"frames": flags.frames} if flags.frames else {}
    return f"Simulated scans are in {pcdet.simulate(output, seed=flags.seed, **size)}"


def benchmark(flags: Namespace) -> None:
    pcdet.benchmark(flags.data, flags.device, flags.output, flags.only, flags.set)


def list_names(flags: Namespace) -> str:
    return pcdet.list_names(flags.cfg, flags.set).table()


def _config(flags: Namespace, strategy: str | None = None) -> "Config":
    given = {"data.root": flags.data, "seed": flags.seed, "device": flags.device, "active.strategy.name": strategy}
    # Quoted, so that a path is never read as YAML.
    quoted = [
        f"{key}={json.dumps(str(value), ensure_ascii=False)}" for key, value in given.items() if value is not None
    ]
    return pcdet.load_config(flags.cfg, [*flags.set, *quoted])


def _output(flags: Namespace, config: "Config", variant: str = "") -> Path:
    return flags.output or OUTPUT / f"{_name(Path(flags.cfg))}_seed{config.seed}" / f"{flags.command}{variant}"


def _name(path: Path) -> str:
    """With its folder's, since many files are called `config.yaml`."""
    path = path.resolve()
    return f"{path.parent.name}_{path.stem}"


def _summary(table: str, output: Path) -> str:
    return f"{table.rstrip()}\n\nResults are in {output}"
