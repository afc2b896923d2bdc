"""What the efficient recipe adds to a training step."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from pcdet.benchmarks.rows import Row
from pcdet.benchmarks.timing import seconds
from pcdet.benchmarks.workloads import Workload
from pcdet.config.schema import Config
from pcdet.engine.pace import TrialTraining
from pcdet.engine.runtime import Runtime

_FRAMES, _STEPS = 40, 40
_TINY = "base=[datasets/kitti, models/second_iou_tiny]"
_CASES = {
    "tiny SECOND-IoU, Car": ("second_iou", [_TINY, "data.classes=[Car]"]),
    "tiny SECOND-IoU": ("second_iou", [_TINY]),
    "small SECOND-IoU": ("second_iou_small", []),
    "small PV-RCNN": ("pv_rcnn_small", []),
}


def recipe_rows(configure: Callable[..., Config]) -> Iterator[Row]:
    """`configure` takes the name of a config for KITTI, and overrides."""
    for name, (model, settings) in _CASES.items():
        papers, ours = configure(model, *settings), configure(model, *settings, "base=recipes/efficient")
        load, runtime = Workload.of(papers, "KITTI"), Runtime.from_config(papers)
        labelled = {frame_id: load.labels[frame_id] for frame_id in load.ids(_FRAMES)}
        trials = [TrialTraining(config, load.scans, labelled, runtime) for config in (papers, ours)]
        # The two take turns, so that a machine whose speed drifts is fair to both. The first step warms up.
        times = [[seconds(partial(_step, trial, number)) for trial in trials] for number in range(1 + _STEPS)]
        before, after = 1000 * np.mean(times[1:], axis=0)
        yield Row(f"{name}, with the recipe", after, "ms/step", before, "without")


def _step(trial: TrialTraining, number: int) -> None:
    trial.step(*trial.load(number))
