"""Running a detector over unaugmented frames."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain, islice
from pathlib import Path

import torch

from pcdet.config.schema import Config
from pcdet.datasets.base import Dataset, Scans
from pcdet.datasets.samples import crop
from pcdet.engine.prefetching import in_batches, load_batches
from pcdet.engine.processes.jobs import spread
from pcdet.engine.runtime import Runtime
from pcdet.evaluation.scores import Scores
from pcdet.evaluation.scoring import score_detections
from pcdet.models.base import Detector
from pcdet.progress import track
from pcdet.structures.batches import Frames
from pcdet.structures.boxes import Detections

_BATCHES_PER_SYNC = 32


def stream_frames(
    scans: Scans, ids: Sequence[str], config: Config, runtime: Runtime, description: str
) -> Iterator[Frames]:
    """Cropped batches on the device, in the order of `ids`."""
    groups = in_batches(ids, runtime.batch_size)
    batches = load_batches(partial(read_frames, scans, config.data.range), groups, runtime)
    for frames in track(batches, description, total=len(groups), unit="batch"):
        yield frames.to(runtime.device)


@torch.no_grad()
def detect(
    detector: Detector, scans: Scans, ids: Sequence[str], config: Config, runtime: Runtime
) -> dict[str, Detections]:
    batches = spread(partial(_detect_batches, detector, scans, config, runtime), ids, runtime.batch_size)
    return dict(zip(ids, chain.from_iterable(batches), strict=True))


def validate(
    detector: Detector, dataset: Dataset, config: Config, runtime: Runtime, predictions: Path | None = None
) -> Scores:
    """Score the validation split, and save its predictions if a folder is given."""
    detections = detect(detector, dataset.scans, dataset.ids("val"), config, runtime)
    return score_detections(dataset, detections, predictions)


def _detect_batches(
    detector: Detector, scans: Scans, config: Config, runtime: Runtime, ids: Sequence[str]
) -> Iterator[list[Detections]]:
    outputs = map(detector, stream_frames(scans, ids, config, runtime, "Detecting"))
    # Fetching a result empties the GPU's queue, so many are fetched together.
    while waiting := list(islice(outputs, _BATCHES_PER_SYNC)):
        yield from [batch.per_frame() for batch in waiting]


def read_frames(scans: Scans, limits: Sequence[float], ids: Sequence[str]) -> Frames:
    return Frames.pack(ids, [crop(scans.points(frame_id), limits) for frame_id in ids])
