"""The commands and their flags."""

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable
from pathlib import Path

from pcdet.cli import calls

_DEVICE = "auto, cpu, cuda or cuda:N"


def build_parser() -> ArgumentParser:
    parser = ArgumentParser("pcdet", description="Active learning for LiDAR 3D detection.", allow_abbrev=False)
    commands = parser.add_subparsers(title="commands", dest="command", metavar="COMMAND", required=True)

    def add(name: str, run: Callable[[Namespace], str | None], job: str, resumes: bool = False) -> ArgumentParser:
        job += " Run again, it resumes." if resumes else ""
        command = commands.add_parser(name, help=job, description=job, allow_abbrev=False)
        command.set_defaults(run=run, resumes=resumes)
        return command

    _experiment(add("train-active", calls.train_active, "Train, evaluate, select and label, in rounds.", resumes=True))
    _experiment(add("train", calls.train, "Train on all labels, then evaluate.", resumes=True))

    test = _experiment(add("test", calls.test, "Predict and score the validation split."))
    test.add_argument("--ckpt", type=_path, required=True, metavar="FILE", help="a checkpoint, ours or OpenPCDet's")

    evaluate = add("evaluate", calls.evaluate, "Score saved predictions.")
    evaluate.add_argument("--labels", type=_path, required=True, metavar="PATH", help="a folder of KITTI labels")
    evaluate.add_argument("--predictions", type=_path, required=True, metavar="PATH", help="a folder of KITTI results")
    evaluate.add_argument("--split", type=_path, metavar="IDS_FILE", help="frames to score (default: all predicted)")
    _output(evaluate)

    select = _experiment(add("select", calls.select, "Choose frames to label from the training split."))
    select.add_argument("--ckpt", type=_path, metavar="FILE", help="the detector (the random strategy needs none)")
    select.add_argument("--strategy", metavar="NAME", help="default: the config's")
    select.add_argument("--count", type=_at_least(1), metavar="N", help="frames to choose (default: active.per_round)")
    select.add_argument("--labelled", type=_path, metavar="IDS_FILE", help="frames that are labelled already")

    simulate = add("simulate", calls.simulate, "Make simulated scans and labels in KITTI's layout.")
    simulate.add_argument("--frames", type=_at_least(1), metavar="N", help="how many, both splits together")
    simulate.add_argument("--seed", type=_at_least(0), default=0, metavar="N", help="default: 0")
    _output(simulate)

    benchmark = add("benchmark", calls.benchmark, "Time the operators, the detectors and data loading.")
    benchmark.add_argument("--data", type=_path, metavar="DIR", help="a KITTI folder to take real frames from")
    benchmark.add_argument("--device", default="auto", help=_DEVICE)
    benchmark.add_argument("--only", nargs="+", action="extend", default=[], metavar="PART", help="default: all parts")
    benchmark.add_argument("--output", type=_path, metavar="DIR", help="where to save the figures")
    _overrides(benchmark)

    _config(add("list", calls.list_names, "Name the strategies, detectors, data sets and configs."), required=False)
    return parser


def _config(command: ArgumentParser, required: bool) -> None:
    command.add_argument(
        "--cfg",
        "--cfg_file",
        required=required,
        metavar="CONFIG",
        help="a YAML file, ours or OpenPCDet's, or a packaged name such as demo/second_crb",
    )
    _overrides(command)


def _overrides(command: ArgumentParser) -> None:
    command.add_argument(
        "--set",
        nargs="+",
        action="extend",
        default=[],
        metavar="KEY=VALUE",
        help="override settings, as in train.epochs=10; may be repeated",
    )


def _experiment(command: ArgumentParser) -> ArgumentParser:
    _config(command, required=True)
    command.add_argument("--data", type=_path, metavar="DIR", help="the data set's folder (sets data.root)")
    command.add_argument("--seed", type=_at_least(0), metavar="N", help="default: the config's")
    command.add_argument("--device", help=_DEVICE)
    _output(command)
    return command


def _output(command: ArgumentParser) -> None:
    command.add_argument("--output", type=_path, metavar="DIR", help="default: a folder under output/")


def _path(text: str) -> Path:
    if not text:
        raise ArgumentTypeError("the path is empty")
    return Path(text)


def _at_least(least: int) -> Callable[[str], int]:
    def number(text: str) -> int:
        if int(text) < least:
            raise ArgumentTypeError(f"must be at least {least}, not {text}")
        return int(text)

    return number
