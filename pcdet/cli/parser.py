"""The commands and their flags."""

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable
from functools import partial
from pathlib import Path

from pcdet import __version__
from pcdet.cli import calls
from pcdet.cli.habits import add_habits

_DEVICE = "auto, cpu, cuda or cuda:N"


def build_parser() -> ArgumentParser:
    parser = ArgumentParser("pcdet", description="Active learning for LiDAR 3D detection.", allow_abbrev=False)
    parser.add_argument("--version", action="version", version=f"pcdet {__version__}")
    commands = parser.add_subparsers(title="commands", dest="command", metavar="COMMAND", required=True)

    def add(name: str, run: Callable[[Namespace], str | None], job: str, resumes: bool = False) -> ArgumentParser:
        job += " Run again, it resumes." if resumes else ""
        command = commands.add_parser(name, help=job, description=job, allow_abbrev=False)
        command.set_defaults(run=run, resumes=resumes)
        return command

    active = add("train-active", calls.train_active, "Train, evaluate, select and label, in rounds.", resumes=True)
    for training in active, add("train", calls.train, "Train on all labels, then evaluate.", resumes=True):
        add_habits(_experiment(training), trains=True)

    study = _experiment(add("study", calls.study, "Run strategies over seeds, and compare them.", resumes=True))
    listed = partial(study.add_argument, nargs="+", action="extend", default=[])
    listed("--strategies", metavar="NAME", help="strategies, the config's variants, all_labels (default: the config's)")
    listed("--seeds", type=_at_least(0), metavar="N", help="default: the config's")
    study.add_argument("--jobs", type=_at_least(1), metavar="N", help="runs at once (default: one per GPU or core)")
    study.add_argument("--dry-run", action="store_true", help="list the runs; needs no data and writes nothing")

    report = add("report", calls.report, "Compare runs in one page, with tables and figures beside it.")
    report.add_argument("runs", nargs="+", type=_path, metavar="RUN", help="a run's folder, or one that holds runs")
    report.add_argument("--boxes", type=_at_least(1), metavar="N", help="the box budget of the main table")
    report.add_argument("--output", type=_path, metavar="DIR", help="where to write the page and its files")

    test = _experiment(add("test", calls.test, "Predict and score the validation split."))
    test.add_argument("--ckpt", type=_path, required=True, metavar="FILE", help="a checkpoint, ours or OpenPCDet's")
    add_habits(test, trains=False)

    evaluate = add("evaluate", calls.evaluate, "Score saved predictions.")
    evaluate.add_argument("--labels", type=_path, required=True, metavar="PATH", help="a folder or a Waymo .bin")
    evaluate.add_argument("--predictions", type=_path, required=True, metavar="PATH", help="of the same kind")
    evaluate.add_argument("--split", type=_path, metavar="IDS_FILE", help="frames to score (default: all predicted)")
    evaluate.add_argument("--official", type=_path, metavar="ENV", help="score with Waymo's package, installed there")
    evaluate.add_argument(
        "--iou",
        nargs="+",
        action="extend",
        metavar="[CLASS=]X",
        help="the overlap a plain-text match needs (default: 0.5)",
    )
    _moved_data(evaluate)
    _output(evaluate)

    select = _experiment(add("select", calls.select, "Choose frames to label from the training split."))
    select.add_argument("--ckpt", type=_path, metavar="FILE", help="the detector (the random strategy needs none)")
    select.add_argument("--predictions", type=_path, metavar="DIR", help="an outside detector's boxes, in its place")
    select.add_argument("--strategy", metavar="NAME", help="default: the config's")
    select.add_argument("--count", type=_at_least(1), metavar="N", help="frames to choose (default: active.per_round)")
    select.add_argument("--labelled", type=_path, metavar="IDS_FILE", help="frames that are labelled already")

    init = add("init", calls.init, "Write a config for a folder of your own clouds.")
    init.add_argument("folder", type=_path, metavar="DIR", help="the clouds, with or without labels; never written to")
    init.add_argument("--classes", nargs="+", action="extend", default=[], metavar="NAME", help="default: the labels'")
    init.add_argument("--val-share", type=float, metavar="X", help="of the frames, to validate on (default: up to 0.2)")
    init.add_argument("--bin-columns", type=_at_least(3), metavar="N", help="float32 values per point in .bin files")
    init.add_argument("--label-conventions", default="", metavar="NAMES", help="as in 'degrees, underside'")
    init.add_argument("--max-tilt", type=float, metavar="DEGREES", help="of the ground, before clouds are refused")
    init.add_argument("--no-judge", dest="judge", action="store_false", help="take clouds and labels that look wrong")
    init.add_argument("--device", default="auto", help="what the model should suit: auto, cpu or cuda")
    init.add_argument("--force", action="store_true", help="replace an earlier config and its validation frames")
    _output(init)

    check = add("check", calls.check, "Look a data set over before training.")
    _config(check, required=True)
    _data(check)
    check.set_defaults(seed=None, device=None)

    predict = _experiment(add("predict", calls.predict, "Save a detector's boxes for clouds without labels."))
    predict.add_argument(
        "clouds", nargs="*", type=_path, metavar="PATH", help="files or folders (default: the unlabelled)"
    )
    predict.add_argument("--ckpt", type=_path, required=True, metavar="FILE", help="a checkpoint, ours or OpenPCDet's")

    show = _experiment(add("show", calls.show, "Draw frames with their labels and detections, as PNG and HTML."))
    show.add_argument("frames", nargs="*", metavar="FRAME_ID", help="default: the first validation frame")
    show.add_argument("--ckpt", type=_path, metavar="FILE", help="draw this detector's boxes")
    show.add_argument("--predictions", type=_path, metavar="DIR", help="draw those that test or predict saved")
    show.add_argument("--min-score", type=float, default=0.3, metavar="X", help="of a box to draw (default: 0.3)")

    _returns(add("import", calls.import_labels, "Take annotators' labels into a run."))

    simulate = add("simulate", calls.simulate, "Make simulated scans and labels.")
    simulate.add_argument("--format", choices=("kitti", "waymo"), default="kitti", help="default: kitti")
    simulate.add_argument("--frames", type=_at_least(1), metavar="N", help="how many, both splits together")
    simulate.add_argument("--seed", type=_at_least(0), default=0, metavar="N", help="default: 0")
    simulate.add_argument("--layouts", type=_path, metavar="KITTI_DIR", help="cast a scan around each label file there")
    _output(simulate)

    benchmark = add("benchmark", calls.benchmark, "Time the operators, the detectors and data loading.")
    benchmark.add_argument("--data", type=_path, metavar="DIR", help="a KITTI folder to take real frames from")
    benchmark.add_argument("--device", default="auto", help=_DEVICE)
    benchmark.add_argument("--only", nargs="+", action="extend", default=[], metavar="PART", help="default: all parts")
    benchmark.add_argument("--output", type=_path, metavar="DIR", help="where to save the figures")
    _overrides(benchmark)

    _config(add("list", calls.list_names, "Name the strategies, detectors, data sets and configs."), required=False)
    return parser


def _returns(command: ArgumentParser) -> None:
    command.add_argument("folder", type=_path, metavar="RUN", help="the --output of train-active")
    command.add_argument("export", type=_path, nargs="?", metavar="PATH", help="a tool's folder or zip, or another run")
    listed = partial(command.add_argument, nargs="+", action="extend", default=[])
    listed("--only", metavar="ID", help="take just these frames of the export")
    listed("--skip", metavar="ID", help="give these frames up for good; needs no PATH")
    listed("--rename", type=_renaming, metavar="OLD=NEW", help="count a class that the run lacks as one that it has")
    listed("--ignore", metavar="CLASS", help="keep the boxes of a class that the run lacks, but do not learn them")
    command.add_argument("--label-conventions", default="", metavar="NAMES", help="how the export's boxes are written")
    _moved_data(command)
    switch = partial(command.add_argument, action="store_true")
    switch("--accept-unchanged", help="people have checked the pre-labels that came back unchanged")
    switch("--accept-empty", help="people have checked the frames that a tool lists without boxes")
    switch("--replace", help="take corrections: labels that differ from those that a frame has already")
    switch("--overrule", help="as --replace, and take skipped, emptied, outdated, leaning or ill-fitting labels too")
    switch("--dry-run", help="say what would become of each frame, and change nothing")


def _renaming(text: str) -> tuple[str, str]:
    old, _, new = text.partition("=")
    if not old or not new:
        raise ArgumentTypeError(f"'{text}' should be OLD=NEW, as in Van=Car")
    return old, new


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
    _data(command)
    command.add_argument("--seed", type=_at_least(0), metavar="N", help="default: the config's")
    command.add_argument("--device", help=_DEVICE)
    _output(command)
    return command


def _data(command: ArgumentParser) -> None:
    command.add_argument("--data", type=_path, metavar="DIR", help="the data set's folder (sets data.root)")


def _moved_data(command: ArgumentParser) -> None:
    command.add_argument("--data", type=_path, metavar="DIR", help="where the run's clouds are, if they have moved")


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
