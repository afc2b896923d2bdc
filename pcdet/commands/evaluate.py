"""Score saved predictions, with no model and no torch."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from pcdet.errors import UserError
from pcdet.evaluation.kitti.folders import score_folders
from pcdet.evaluation.plain.folders import holds_plain_labels, score_against_dataset, score_plain_folders
from pcdet.evaluation.saved import OWN_THRESHOLDS
from pcdet.evaluation.scores import Scores
from pcdet.run_files import is_run
from pcdet.runs.outputs import writing_into

if TYPE_CHECKING:
    from pcdet.datasets.custom import Custom


def evaluate(
    labels: Path | str,
    predictions: Path | str,
    split: Path | str | None = None,
    output: Path | str | None = None,
    official: Path | str | None = None,
    iou: float | Mapping[str, float] | None = None,
    data: Path | str | None = None,
) -> Scores:
    """The data set's official AP. With `output`, it is saved there as metrics.json.

    For KITTI, `labels` is a root or a folder of label files, and `predictions` a folder of result files. The frames
    scored are those that the file `split` lists, or else those that have a result file.

    For Waymo, both are .bin files. `official` is an environment with Waymo's own package, which then does the scoring.

    Folders of plain-text boxes get plain AP, at the overlap `iou`: one for all classes, or one for each that it names.
    So do KITTI's files that give no rectangles in the image, if there is an `iou`.
    If `labels` is a run on your own clouds, they are scored as `test` would: with its imports, classes and overlaps.
    `data` says where its clouds are, if they have moved.
    """
    labels, predictions = Path(labels), Path(predictions)
    split, official = (None if path is None else Path(path) for path in (split, official))
    if data is not None and not is_run(labels):
        raise UserError("--data is for --labels RUN, whose clouds have moved. Leave it out.")
    if ".bin" in (labels.suffix.lower(), predictions.suffix.lower()):
        if iou is not None:
            raise UserError(OWN_THRESHOLDS)
        # Imported here, since scoring KITTI takes less time than importing numba.
        from pcdet.evaluation.waymo.files import score_files

        scores = score_files(labels, predictions, split, official)
    elif official is not None:
        raise UserError("--official is for Waymo's .bin files. Leave it out for folders.")
    elif is_run(labels):
        scores = score_against_dataset(_dataset_of(labels, data), predictions, split, iou)
    elif holds_plain_labels(labels):
        scores = score_plain_folders(labels, predictions, split, iou)
    else:
        scores = score_folders(labels, predictions, split, iou)
    if output is not None:
        with writing_into(Path(output), "evaluate") as draft:
            scores.write(draft)
    return scores


def _dataset_of(run: Path, data: Path | str | None) -> "Custom":
    from pcdet.commands.run_configs import require_recorded_validation, run_config
    from pcdet.datasets.custom import Custom

    _, config = run_config(run, data)
    if config.data.name != "custom":
        raise UserError(f"--labels {run} is a run that keeps no labels. Give its data set's, in {config.data.root}.")
    dataset = Custom(config.data)  # type: ignore[arg-type]
    require_recorded_validation(dataset, run)
    return dataset
