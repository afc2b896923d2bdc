"""Score saved predictions, with no model and no torch."""

from pathlib import Path

from pcdet.evaluation.kitti.folders import score_folders
from pcdet.evaluation.scores import Scores


def evaluate(
    labels: Path | str, predictions: Path | str, split: Path | str | None = None, output: Path | str | None = None
) -> Scores:
    """KITTI's official AP for a folder of result files. With `output`, it is saved there as metrics.json.

    `labels` is a folder of label files, or a KITTI root. The frames scored are those that the file `split` lists,
    or else those that have a result file.
    """
    scores = score_folders(Path(labels), Path(predictions), None if split is None else Path(split))
    if output is not None:
        scores.write(Path(output))
    return scores
