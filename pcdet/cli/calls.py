"""From parsed flags to one call on `pcdet`. Each function returns what to print at the end.

The config is loaded before the command is touched, so that a mistake in it costs no heavy import.
"""

import json
import shlex
from argparse import Namespace
from pathlib import Path
from typing import TYPE_CHECKING

import pcdet
from pcdet.cli.habits import habit_overrides, paired, seen_from_tools
from pcdet.errors import UserError
from pcdet.run_files import CONFIG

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


def study(flags: Namespace) -> None:
    output = flags.output or OUTPUT / _name(Path(flags.cfg)) / flags.command
    result = pcdet.study(flags.cfg, output, flags.strategies, flags.seeds, _overrides(flags), flags.jobs, flags.dry_run)
    print(result.table(), flush=True)
    if result.failures:
        raise UserError(f"{len(result.failures)} of {len(result.runs)} runs failed. The same command tries them again.")


def report(flags: Namespace) -> str:
    return f"The report is {pcdet.report(flags.runs, flags.output, flags.boxes)}"


def test(flags: Namespace) -> str:
    config = _config(flags)
    output = _output(flags, config)
    return _summary(pcdet.test(config, flags.ckpt, output).table(), output)


def evaluate(flags: Namespace) -> str:
    output = flags.output or OUTPUT / _name(flags.predictions) / flags.command
    scores = pcdet.evaluate(
        flags.labels, flags.predictions, flags.split, output, flags.official, _iou(flags.iou), flags.data
    )
    return _summary(scores.table(), output)


def select(flags: Namespace) -> str:
    config = _config(flags, flags.strategy)
    output = _output(flags, config, f"_{config.active.strategy.name}")
    count = flags.count or config.active.per_round
    selection = pcdet.select(config, flags.ckpt, count, output, flags.labelled, flags.predictions)
    return _summary(f"Selected {len(selection.ids)} frames with {config.active.strategy.name}.", output)


def init(flags: Namespace) -> str:
    output = flags.output or OUTPUT / flags.folder.resolve().name
    names = "classes", "val_share", "bin_columns", "device", "force", "label_conventions", "max_tilt", "judge"
    options = {name: getattr(flags, name) for name in names}
    table, config = pcdet.init(flags.folder, output, **options).table(), output / CONFIG
    return f"{table}\n\nWrote {config}. Next: pcdet check --cfg {shlex.quote(str(config))}"


def check(flags: Namespace) -> None:
    config = _config(flags)
    inspection = pcdet.check(config)
    print(inspection.table(), flush=True)
    if stops := inspection.stops:
        raise UserError(f"{len(stops)} finding(s) would stop a run. The first: {stops[0].text}")


def predict(flags: Namespace) -> str:
    config = _config(flags)
    output = _output(flags, config)
    detections = pcdet.predict(config, flags.ckpt, output, flags.clouds)
    return _summary(f"Found {sum(map(len, detections.values()))} boxes in {len(detections)} clouds.", output)


def show(flags: Namespace) -> str:
    config = _config(flags)
    files = pcdet.show(config, _output(flags, config), flags.frames, flags.ckpt, flags.predictions, flags.min_score)
    return "\n".join(map(str, files))


def import_labels(flags: Namespace) -> str:
    options = {
        name: getattr(flags, name) for name in ("only", "skip", "ignore", "data", "replace", "label_conventions")
    }
    consents = {name: getattr(flags, name) for name in ("accept_unchanged", "accept_empty", "overrule", "dry_run")}
    return pcdet.import_labels(flags.folder, flags.export, rename=dict(flags.rename), **options, **consents).table()


def simulate(flags: Namespace) -> str:
    kind = "_twin" if flags.layouts else "_waymo" if flags.format == "waymo" else ""
    output = flags.output or OUTPUT / f"simulated{kind}_seed{flags.seed}"
    return f"Simulated scans are in {pcdet.simulate(output, flags.frames, flags.seed, flags.format, flags.layouts)}"


def benchmark(flags: Namespace) -> None:
    pcdet.benchmark(flags.data, flags.device, flags.output, flags.only, flags.set)


def list_names(flags: Namespace) -> str:
    return pcdet.list_names(flags.cfg, flags.set).table()


def _config(flags: Namespace, strategy: str | None = None) -> "Config":
    config = pcdet.load_config(flags.cfg, _overrides(flags, strategy))
    if flags.data is None and (root := seen_from_tools(config.data.root)):
        return _config(Namespace(**vars(flags) | {"data": root}), strategy)
    return config


def _overrides(flags: Namespace, strategy: str | None = None) -> list[str]:
    given = {"data.root": flags.data, "seed": flags.seed, "device": flags.device, "active.strategy.name": strategy}
    # Quoted, so that a path is never read as YAML.
    quoted = [
        f"{key}={json.dumps(str(value), ensure_ascii=False)}" for key, value in given.items() if value is not None
    ]
    return [*paired(flags.set), *habit_overrides(flags), *quoted]


def _iou(words: list[str] | None) -> float | dict[str, float] | None:
    if words is None:
        return None
    try:
        if len(words) == 1 and "=" not in words[0]:
            return float(words[0])
        return {name: float(value) for name, value in (word.rsplit("=", 1) for word in words)}
    except ValueError:
        raise UserError("--iou takes one number for all classes, or pairs such as Car=0.7 Cyclist=0.5.") from None


def _output(flags: Namespace, config: "Config", variant: str = "") -> Path:
    tag = getattr(flags, "extra_tag", None) or ""
    return flags.output or OUTPUT / f"{_name(Path(flags.cfg))}_seed{config.seed}" / tag / f"{flags.command}{variant}"


def _name(path: Path) -> str:
    """With its folder's, since many files are called `config.yaml`."""
    path = path.resolve()
    return f"{path.parent.name}_{path.stem}"


def _summary(table: str, output: Path) -> str:
    return f"{table.rstrip()}\n\nResults are in {output}"
