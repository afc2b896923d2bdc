"""Where a view's signals come from: a detector, or a folder of an outside detector's boxes."""

from collections.abc import Sequence
from pathlib import Path

import torch

from pcdet.config.schema import Config
from pcdet.datasets.custom_format.box_text import read_boxes
from pcdet.errors import UserError, sample_of
from pcdet.evaluation.plain.folders import text_files
from pcdet.models.base import Detector
from pcdet.strategies.base import Signal
from pcdet.structures.batches import Frames
from pcdet.structures.boxes import OTHER_CLASS
from pcdet.structures.outputs import BatchDetections, Candidates, Refinement

MAX_PREDICTIONS = 500
"""Only so many of a frame's best boxes are read."""


class Predictions:
    """A folder with `ID.txt` for each frame, in the plain format with scores. It answers as a detector does."""

    device = torch.device("cpu")

    def __init__(self, folder: Path, config: Config, ids: Sequence[str]) -> None:
        self.folder, self._class_count = folder, len(config.data.classes)
        files = text_files("--predictions", folder, "predictions")
        if missing := [frame_id for frame_id in ids if frame_id not in files]:
            raise UserError(
                f"{folder} has no predictions for {len(missing)} frame(s) ({sample_of(missing)}). "
                "Give each frame a file. An empty one says that nothing was detected."
            )
        self._found = {}
        for frame_id, path in files.items():
            found = read_boxes(path, scored=True, strict=True).detections(config.data.classes)
            if not ((found.scores >= 0) & (found.scores <= 1)).all():
                raise UserError(f"{path} has a score outside 0 to 1. Give each box's probability.")
            wanted = (found.classes != OTHER_CLASS) & (found.scores >= config.model.min_score)
            self._found[frame_id] = found[wanted][:MAX_PREDICTIONS]
        self.candidate_count = max([1, *map(len, self._found.values())])

    def propose(self, frames: Frames) -> Candidates:
        shape = len(frames), self.candidate_count
        boxes, logits = torch.zeros(*shape, 7), torch.full((*shape, self._class_count), -torch.inf)
        for index, frame_id in enumerate(frames.ids):
            if (found := self._found.get(frame_id)) is None:  # A labelled frame needs no file.
                continue
            boxes[index, : len(found)] = torch.from_numpy(found.geometry)
            logits[index, range(len(found)), found.classes.tolist()] = torch.from_numpy(found.scores).logit(1e-6)
        valid, rows = logits.isfinite().any(-1), torch.arange(shape[1]).expand(shape)
        return Candidates(boxes, logits, rows, valid, torch.zeros_like(boxes), boxes[..., :0])

    def refine(self, candidates: Candidates, dropout: torch.Generator | None = None) -> Refinement:
        return Refinement(candidates.class_logits.amax(-1), None, (), {})

    def decode(self, candidates: Candidates, refinement: Refinement) -> BatchDetections:
        return BatchDetections(
            candidates.boxes, candidates.classes, refinement.confidence_logits.sigmoid(), candidates.valid
        )


Source = Detector | Predictions


def require_signals(source: Source | None, signals: Signal, strategy: str) -> None:
    if signals and source is None:
        raise UserError(f"Strategy '{strategy}' needs a trained detector. Give its checkpoint with --ckpt.")
    if isinstance(source, Predictions) and (lacking := signals & ~Signal.DETECTIONS):
        names = " and ".join(str(signal.name).lower().replace("_", " ") for signal in lacking)
        raise UserError(
            f"Strategy '{strategy}' needs {names}, but {source.folder} holds detections alone. "
            "Give a checkpoint with --ckpt, or choose a strategy that needs no more, such as thrift."
        )
