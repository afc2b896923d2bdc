"""Predicting and scoring the validation split."""

import logging
from dataclasses import replace
from pathlib import Path

from pcdet.commands.run_configs import require_recorded_validation, trained_on, with_recorded_validation
from pcdet.config.data import KittiConfig
from pcdet.config.schema import Config
from pcdet.datasets.base import open_dataset
from pcdet.datasets.benchmark import Benchmark
from pcdet.datasets.fitness import require_sound
from pcdet.datasets.kitti import with_test_set
from pcdet.engine.checkpoints import load_detector
from pcdet.engine.inference import detect
from pcdet.engine.processes.jobs import on_all_processes
from pcdet.engine.runtime import Runtime
from pcdet.errors import sample_of
from pcdet.evaluation.scores import Scores
from pcdet.evaluation.scoring import saved_names, score_detections
from pcdet.run_files import METRICS, run_around
from pcdet.runs.outputs import writing_into

logger = logging.getLogger(__name__)


@on_all_processes
def test(config: Config, checkpoint: Path | str, output: Path | str) -> Scores:
    """Write `predictions/`, in the data set's format, and `metrics.json` for a checkpoint, ours or OpenPCDet's.

    A split without labels gets no scores. If it is a benchmark's, the predictions are a submission with every frame.
    """
    run = run_around(Path(checkpoint))
    config = with_recorded_validation(config, run) if run else config
    if isinstance(config.data, KittiConfig):
        config = config.changed("data", root=with_test_set(config.data).root)
    dataset, runtime = open_dataset(config.data), Runtime.from_config(config)
    if run:
        require_recorded_validation(dataset, run)
    ids = dataset.ids("val")
    if isinstance(dataset, Benchmark):
        dataset.check_scoring()
        ids = ids if any(map(dataset.has_labels, ids)) else dataset.submission_ids()
    require_sound(dataset.scans, ids, config.data)
    detector = load_detector(config, Path(checkpoint), runtime, dataset.scans, ids)
    with writing_into(Path(output), "test", [METRICS, *saved_names(ids)]) as draft:
        logger.info("Testing %s on %d frames, on %s.", config.model.name, len(ids), runtime)
        (draft / "predictions").mkdir()
        scores = score_detections(dataset, detect(detector, dataset.scans, ids, config, runtime), draft / "predictions")
        scores.write(draft)
    if seen := sorted(trained_on(run, config).intersection(ids) if run else ()):
        note = (
            f"The run {run} trained on {len(seen)} of these {len(ids)} frames ({sample_of(seen)}), so the AP flatters."
        )
    elif scores.metrics and isinstance(dataset, Benchmark) and (overlap := dataset.overlap()):
        note = f"{overlap}. If the detector was trained on them, the AP flatters."
    else:
        return scores
    return replace(scores, notes=(*scores.notes, note))
