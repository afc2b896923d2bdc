"""What scoring a folder of saved predictions involves in any format."""

from collections.abc import Collection, Container, Sequence
from pathlib import Path

from pcdet.datasets.ids import read_ids
from pcdet.errors import UserError, sample_of, suggest

NOTHING_DETECTED = "They count as frames where nothing was detected."
OWN_THRESHOLDS = "--iou is for plain AP. Leave it out: a benchmark has thresholds of its own."

_MAX_NOTES = 5


def frames_to_score(predicted: Collection[str], folder: Path, split: Path | None) -> list[str]:
    """Those that `split` lists, or else all that have a file in `folder`."""
    ids = sorted(predicted) if split is None else read_ids(split, predicted)
    if not any(frame_id in predicted for frame_id in ids):
        raise UserError(f"No frame in {split} has a file in {folder}. Check the split, or leave it out.")
    return ids


def gap_notes(ids: Sequence[str], present: Container[str], fate: str, advice: str = "") -> list[str]:
    """A note on those of the frames that are not `present`, if there are any."""
    absent = [name for name in ids if name not in present]
    return [f"{len(absent)} of the {len(ids)} frames {fate} ({sample_of(absent)}). {advice}".rstrip()] if absent else []


def unlabelled_class_notes(names: Sequence[str], classes: Sequence[str]) -> list[str]:
    return [
        f"No label is a '{name}', so those predictions are not scored. {suggest(name, classes)}"
        for name in names[:_MAX_NOTES]
    ]
