"""Training in stages, each of which also learns from the boxes that the one before gives unlabelled frames."""

import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from pcdet.config.schema import Config
from pcdet.datasets.base import Scans
from pcdet.engine.checkpoints import load_detector
from pcdet.engine.mirroring import detect_twice
from pcdet.engine.pseudo_labels import LEAST_SCORE, PseudoLabels, calibrate
from pcdet.engine.runtime import Runtime
from pcdet.engine.training import LAST_EPOCH, train_detector
from pcdet.run_files import CHECKPOINT
from pcdet.seeding import derive_seed
from pcdet.structures.boxes import Labels

logger = logging.getLogger(__name__)

PSEUDO_LABELS = "pseudo_labels.json"


@dataclass(frozen=True, eq=False)
class Training:
    """All that a training is given. Of the frames outside `labelled`, it has the scans alone."""

    config: Config
    scans: Scans
    labelled: Mapping[str, Labels]
    pool: Sequence[str]
    """The training split, with or without the labelled frames."""
    originals: Callable[[Sequence[str]], list[str]]
    """It leaves out the copies of validation scans."""
    runtime: Runtime
    round_index: int = 0

    def run(self, folder: Path, after_step: Callable[[int], None] = lambda steps_left: None) -> Path:
        """Train from the start, or go on from what `folder` holds. Returns the finished checkpoint's path."""
        config, labels = self.config, self.labelled
        total = config.train.total_steps(len(labels))
        has_more = any(one not in labels or not labels[one].is_whole for one in self.pool)
        stages = min(config.train.self_training.stages, total - 1) if has_more else 0
        places = [*(folder / f"stage_{stage}" for stage in range(stages)), folder]
        ends = np.linspace(0, total, stages + 2).round().astype(int).tolist()

        def report(later_steps: int, steps_left: int) -> None:
            after_step(later_steps + steps_left)

        for stage, place in enumerate(() if (folder / CHECKPOINT).exists() else places):
            if stages:
                config = self.config.changed("train", steps=ends[stage + 1] - ends[stage])
            if stage:
                seed, teacher = derive_seed(self.config.seed, "stage", stage), places[stage - 1] / CHECKPOINT
                config = config.changed("train", pretrained=teacher).model_copy(update={"seed": seed})
                labels = self._completed(config, teacher)
            on_step = partial(report, total - ends[stage + 1])
            train_detector(config, self.scans, labels, place, self.runtime, self.round_index, on_step)
        for spent in folder / LAST_EPOCH, *(place / CHECKPOINT for place in places[:-1]):
            spent.unlink(missing_ok=True)
        return folder / CHECKPOINT

    def _completed(self, config: Config, teacher: Path) -> dict[str, Labels]:
        """People's labels, with the teacher's beside them. Those are stored, so that a stage resumes on the same."""
        if not (path := teacher.with_name(PSEUDO_LABELS)).exists():
            self._pseudo_label(config, teacher).write(path)
        pseudo, usable = PseudoLabels.read(path), set(self.pool)
        filled = {one: pseudo.labels(one, self.labelled.get(one)) for one in pseudo.frames if one in usable}
        sure = sum(map(len, filled.values())) - sum(len(self.labelled.get(one, ())) for one in filled)
        logger.info("Learning from %d of the detector's own boxes too, in %d frames.", sure, len(filled))
        return {**self.labelled, **filled}

    def _pseudo_label(self, config: Config, teacher: Path) -> PseudoLabels:
        """A sample of the pool, whose size does not depend on the pool's, and the frames that are partly labelled."""
        unlabelled = sorted(set(self.pool).difference(self.labelled))
        order = np.random.default_rng(derive_seed(config.seed, "pool", self.round_index)).permutation(len(unlabelled))
        ids = self.originals([unlabelled[place] for place in order[: config.train.self_training.frames]])
        ids += sorted(frame_id for frame_id, labels in self.labelled.items() if not labels.is_whole)
        detector = load_detector(config.changed("model", min_score=LEAST_SCORE), teacher, self.runtime)
        thresholds = calibrate(detector, self.scans, self.labelled, config)
        found = detect_twice(detector, self.scans, ids, config, self.runtime)
        return PseudoLabels.of(found, thresholds, config.data.classes)
