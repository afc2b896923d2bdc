"""OpenPCDet's flags, which `train`, `train-active` and `test` take beside their own."""

import json
from argparse import SUPPRESS, ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

_LACKING = {
    "--ckpt": "A training resumes by itself from its --output. To start from other weights, give --pretrained_model.",
    "--sync_bn": "Each process normalises its own frames, and the final statistics are averaged.",
    "--eval_tag": "Give --extra_tag or --output.",
    "--eval_all": "A training keeps only its last checkpoint, and scores that.",
}


def add_habits(command: ArgumentParser, *, trains: bool) -> None:
    group = command.add_argument_group("as in OpenPCDet")
    settings = {"--batch_size": "train.batch_size" if trains else "inference_batch_size", "--workers": "workers"}
    if trains:
        settings |= {"--epochs": "train.epochs", "--pretrained_model": "train.pretrained"}
    for flag, key in settings.items():
        value, name = (partial(json.dumps, ensure_ascii=False), "FILE") if key == "train.pretrained" else (int, "N")
        group.add_argument(flag, dest=f"set {key}", type=value, metavar=name, help=f"sets {key}")
    group.add_argument("--extra_tag", metavar="NAME", help="a folder of its own under the default output")
    group.add_argument(
        "--launcher", choices=("none", "pytorch", "slurm"), help="needless: torchrun's processes find each other"
    )
    group.add_argument("--local-rank", "--local_rank", "--tcp_port", type=int, metavar="N", help="likewise")
    group.add_argument("--fix_random_seed", action="store_true", help="needless: every run is seeded")
    if not trains:
        group.add_argument("--save_to_file", action="store_true", help="needless: predictions are always saved")
    for flag, advice in _LACKING.items():
        if flag != "--ckpt" or trains:
            group.add_argument(flag, nargs="?", const="", type=partial(_refuse, advice), help=SUPPRESS)


def _refuse(advice: str, _: str) -> None:
    raise ArgumentTypeError(f"pcdet has no such flag. {advice}")


def habit_overrides(flags: Namespace) -> list[str]:
    given = ((name, value) for name, value in vars(flags).items() if name.startswith("set ") and value is not None)
    return [f"{name.removeprefix('set ')}={value}" for name, value in given]


def paired(words: Sequence[str]) -> Iterator[str]:
    """OpenPCDet writes `--set KEY VALUE`, with keys that start in capitals."""
    remaining = iter(words)
    for word in remaining:
        is_bare_key = word.partition(".")[0].isupper() and "=" not in word
        yield f"{word}={value}" if is_bare_key and (value := next(remaining, None)) is not None else word


def seen_from_tools(root: Path) -> Path | None:
    """OpenPCDet's users work inside `tools`, beside which `data` lies."""
    above = Path("..") / root
    return above if Path.cwd().name == "tools" and not root.exists() and above.exists() else None
