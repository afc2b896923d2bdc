"""From a run's records to its running totals."""

import numpy as np

from pcdet.active.rounds import Outcome, Purchase, Round
from pcdet.config.schema import Config
from pcdet.datasets.base import Dataset
from pcdet.reports.summary import RoundSummary, RunSummary


def summarise(last: Round, config: Config, dataset: Dataset) -> RunSummary:
    """The finished rounds up to `last`."""
    purchases, rounds = [], []
    for index in range(last.index + 1):
        this = Round(last.run, index)
        purchases.append(Purchase.read(this.purchase))
        outcome = Outcome.read(this.outcome)
        rounds.append(
            RoundSummary(
                index,
                frames=sum(len(purchase.ids) for purchase in purchases),
                class_boxes=tuple(np.sum([purchase.boxes for purchase in purchases], axis=0).tolist()),
                class_frames=tuple(np.sum([purchase.frames_with for purchase in purchases], axis=0).tolist()),
                mean_ap=outcome.mean_ap,
                class_ap=outcome.class_ap,
                seconds=this.seconds().model_dump(),
            )
        )
    return RunSummary(
        config,
        tuple(rounds),
        train_frames=len(dataset.ids("train")),
        val_frames=len(dataset.ids("val")),
        simulated=dataset.simulated,
        ap_notes=outcome.notes,
    )
