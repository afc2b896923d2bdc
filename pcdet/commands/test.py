"""Predicting and scoring the validation split."""

import logging
from pathlib import Path

from pcdet.commands.outputs import make_output
from pcdet.config.schema import Config
from pcdet.datasets import open_dataset
from pcdet.engine.checkpoints import load_detector
from pcdet.engine.inference import validate
from pcdet.engine.processes.jobs import on_all_processes
from pcdet.engine.runtime import Runtime
from pcdet.evaluation.scores import Scores

logger = logging.getLogger(__name__)


@on_all_processes
def test(config: Config, checkpoint: Path | str, output: Path | str) -> Scores:
    """Write `predictions/`, in the data set's format, and `metrics.json` for a checkpoint, ours or OpenPCDet's."""
    output, dataset, runtime = Path(output), open_dataset(config.data), Runtime.from_config(config)
    ids, predictions = set(dataset.ids("val")), output / "predictions"
    detector = load_detector(config, Path(checkpoint), runtime)
    make_output(predictions)
    logger.info("Testing %s on %d frames, on %s.", config.model.name, len(ids), runtime)
    scores = validate(detector, dataset, config, runtime, predictions)
    # `evaluate` scores every file that it finds there.
    if stale := [path for path in predictions.glob("*.txt") if path.stem not in ids]:
        logger.info("Removing %d earlier predictions of other frames from %s.", len(stale), predictions)
    for path in stale:
        path.unlink()
    scores.write(output)
    return scores
