"""A config for the user's own clouds."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from pcdet.commands.configs import load_config
from pcdet.config.data import DEFAULT_TILT
from pcdet.datasets.base import open_dataset
from pcdet.datasets.readings import parse_reading
from pcdet.errors import UserError
from pcdet.files import read_text, write_text
from pcdet.run_files import CONFIG, VAL_IDS, is_run
from pcdet.survey.grid import CPU, GPU, Hardware
from pcdet.survey.proposal import Proposal, propose


def init(
    folder: Path | str,
    output: Path | str,
    classes: Sequence[str] = (),
    val_share: float | None = None,
    bin_columns: int | None = None,
    device: str = "auto",
    force: bool = False,
    label_conventions: str = "",
    max_tilt: float | None = None,
    judge: bool = True,
) -> Proposal:
    """Measure the clouds in `folder`, and write `config.yaml` and `val_ids.txt` into `output`.

    `label_conventions` names the ways in which the label files differ from our form, as in "degrees, underside".
    Files there that say something else are replaced only with `force`. Nothing is written into `folder`.
    """
    root, output = Path(folder).expanduser().resolve(), Path(output).resolve()
    if output.is_relative_to(root):
        raise UserError(f"{output} is inside {root}, which pcdet never writes into. Give an --output outside it.")
    if is_run(output):
        raise UserError(f"{output} holds a run, whose {CONFIG} must stay. Choose another --output.")
    if val_share is not None and not 0 <= val_share < 1:
        raise UserError(f"--val-share is {val_share:g}. Give a share from 0 to below 1, such as 0.2.")
    if bin_columns is not None and bin_columns < 3:
        raise UserError(f"--bin-columns is {bin_columns}, but a point has at least x, y and z.")
    if max_tilt is not None and not 0 < max_tilt <= 90:
        raise UserError(f"--max-tilt is {max_tilt:g}. Give degrees above 0 and up to 90, which allows any.")
    proposal = propose(
        root,
        [classes] if isinstance(classes, str) else classes,
        val_share,
        bin_columns,
        _hardware(device),
        parse_reading(label_conventions),
        max_tilt or DEFAULT_TILT,
        judge,
    )
    texts = {
        output / VAL_IDS: "".join(f"{frame_id}\n" for frame_id in proposal.validation.ids),
        output / CONFIG: proposal.config_text(output / VAL_IDS),
    }
    for path, text in texts.items():
        if not force and path.exists() and read_text(path) != text:
            raise UserError(
                f"{path} exists and would change, and runs may depend on it. New clouds need no new config. "
                "Choose another --output, or replace it with --force."
            )
    for path, text in texts.items():
        write_text(path, text)
    return replace(proposal, outlook=_outlook(output / CONFIG, device))


def _outlook(path: Path, device: str) -> str:
    """The time is left out if the device that the config is for is not in this machine."""
    from pcdet.active.forecast import forecast
    from pcdet.engine.runtime import Runtime

    config = load_config(path).model_copy(update={"device": device})
    dataset, runtime = open_dataset(config.data), None
    with suppress(UserError):
        runtime = Runtime.from_config(config)
    return str(forecast(config, dataset, runtime, path.parent))


def _hardware(device: str) -> Hardware:
    """A named GPU need not be in this machine: the config may be for another."""
    if device == "auto":
        import torch

        return GPU if torch.cuda.is_available() else CPU
    if device.partition(":")[0] not in ("cpu", "cuda"):
        raise UserError(f"--device '{device}' is unknown. Choose from: auto, cpu, cuda.")
    return CPU if device == "cpu" else GPU
