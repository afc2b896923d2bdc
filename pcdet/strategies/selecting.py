"""One selection, with the guarantees that hold for every strategy."""

import logging
import math
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import torch

from pcdet.config.schema import Config
from pcdet.datasets.base import Scans
from pcdet.errors import UserError
from pcdet.models.base import Detector
from pcdet.progress import collecting_warnings
from pcdet.runs.rounds import as_boxes
from pcdet.runs.selection import PickedFrame, Selection
from pcdet.seeding import derive_seed
from pcdet.strategies import Picks, Strategy, create_strategy
from pcdet.strategies.base import signals_needed
from pcdet.strategies.box_pool import BoxPool
from pcdet.strategies.lookalikes import LEAST_BOXES, pick_lookalikes
from pcdet.strategies.pool import LabelledSet, Pool
from pcdet.strategies.scanner import Scanner
from pcdet.strategies.sources import Source, require_signals
from pcdet.structures.boxes import Labels

logger = logging.getLogger(__name__)


def select_frames(
    config: Config,
    source: Source | None,
    scans: Scans,
    pool_ids: Iterable[str],
    labelled: Mapping[str, Labels],
    count: int,
    round_index: int,
) -> Selection:
    """Pick `count` distinct frames or regions of the pool, or all that it has, with the configured strategy."""
    strategy = create_strategy(config)
    require_signals(source, signals_needed(strategy, config), strategy.name)
    scanner = Scanner(config, source, scans, derive_seed(config.seed, "select", round_index))
    with _frozen(source if isinstance(source, Detector) else None), collecting_warnings(__package__) as warnings:
        if config.active.unit == "boxes":
            selection = _pick_regions(strategy, scanner, pool_ids, labelled, count, round_index)
        else:
            selection = run_strategy(strategy, scanner, pool_ids, labelled, count)
    return replace(selection, notes=tuple(warnings))


def run_strategy(
    strategy: Strategy, scanner: Scanner, pool_ids: Iterable[str], labels: Mapping[str, Labels], count: int
) -> Selection:
    everything, labelled = Pool(scanner, pool_ids), LabelledSet(scanner, labels)
    pool = Pool(scanner, scanner.with_points(everything.ids)) if strategy.needs else everything
    count, picks = min(count, len(everything)), Picks([], [])
    if count and pool:
        rng = np.random.default_rng(scanner.seed)
        strategy.fit(labelled, rng)
        picks = _completed(strategy.name, strategy.select(pool, labelled, min(count, len(pool)), rng), len(pool), count)
        if pool.is_scanned:
            _warn_of_unseen_classes(strategy.name, pool)
    assert picks.scores is not None
    picked = pool.subset(picks.positions)
    predicted = picked.class_counts.tolist() if strategy.needs else [()] * len(picked)
    frames = list(map(PickedFrame, picked.ids, picks.scores, map(tuple, predicted)))
    if len(frames) < count:
        taken = set(picked.ids)
        blank = [frame_id for frame_id in everything.ids if frame_id not in taken][: count - len(frames)]
        logger.warning(
            "%s fell back to %d frames with no points in range: no others are left.", strategy.name, len(blank)
        )
        frames += [PickedFrame(frame_id, predicted=(0,) * len(pool.classes)) for frame_id in blank]
    stages = tuple((name, tuple(pool.subset(survivors).ids)) for name, survivors in picks.stages)
    return Selection(tuple(frames), pool.classes, stages)


def _pick_regions(
    strategy: Strategy,
    scanner: Scanner,
    pool_ids: Iterable[str],
    labels: Mapping[str, Labels],
    count: int,
    round_index: int,
) -> Selection:
    """A class with next to no labels is sought by its size, and less each round, since the pool may hold none."""
    ids, labelled = Pool(scanner, scanner.with_points(sorted(pool_ids))).ids, LabelledSet(scanner, labels)
    share = count // (len(labelled.classes) * max(round_index, 1)) if labels else 0
    wanted = dict.fromkeys(np.flatnonzero(labelled.true_class_counts < LEAST_BOXES).tolist(), share)
    sought = pick_lookalikes(scanner, [frame_id for frame_id in ids if frame_id not in labels], wanted)
    taken = {frame_id: np.concatenate([one.geometry, *(one.coverage or ())]) for frame_id, one in labels.items()}
    taken |= {frame_id: as_boxes(rows) for frame_id, rows in Selection(tuple(sought)).regions.items()}
    pool = BoxPool(scanner, ids, taken)
    found = _pick_boxes(strategy, pool, labelled, count - len(sought), np.random.default_rng(scanner.seed))
    return Selection((*sought, *found), pool.classes)


def _pick_boxes(
    strategy: Strategy, pool: BoxPool, labelled: LabelledSet, count: int, rng: np.random.Generator
) -> list[PickedFrame]:
    if not count:
        return []
    if not pool or not len((boxes := pool.boxes).frames):
        logger.warning("The detector finds nothing new in the pool, so there is no detection to ask for.")
        return []
    count = min(count, len(boxes.frames))
    strategy.fit(labelled, rng)
    picks = _completed(
        strategy.name, strategy.select_boxes(pool, labelled, count, rng), len(boxes.frames), count, "boxes"
    )
    _warn_of_unseen_classes(strategy.name, pool)
    assert picks.scores is not None
    alone = np.eye(len(pool.classes), dtype=int).tolist()
    return [
        PickedFrame(
            pool.ids[boxes.frames[row]], score, tuple(alone[boxes.classes[row]]), tuple(boxes.geometry[row].tolist())
        )
        for row, score in zip(picks.positions, picks.scores, strict=True)
    ]


def _completed(name: str, picks: Picks, pool_size: int, count: int, unit: str = "frames") -> Picks:
    """Checked, with a score for each, and cut or filled to the count."""
    if not isinstance(picks, Picks):
        raise UserError(f"Strategy '{name}' returned a {type(picks).__name__}. Return Picks(positions) from `select`.")
    positions = np.asarray(picks.positions)
    scores = np.full(len(positions), math.nan) if picks.scores is None else np.asarray(picks.scores, float)
    unpicked = np.flatnonzero(~np.isin(np.arange(pool_size), positions))
    if positions.ndim != 1 or len(positions) + len(unpicked) != pool_size or scores.shape != positions.shape:
        raise UserError(
            f"Strategy '{name}' must pick distinct positions from 0 to {pool_size - 1}, with one score each or none."
        )
    if len(scores) > 1 and (scores == scores[0]).all():
        logger.warning("%s gave all its picks the same score, %g, so the score did not choose them.", name, scores[0])
    filling = unpicked[: max(0, count - len(positions))]
    if len(filling):
        logger.warning("%s fell back to random order for the last %d %s.", name, len(filling), unit)
    scores = np.r_[scores, np.full(len(filling), math.nan)]
    return Picks(np.r_[positions, filling][:count].astype(int), scores[:count].tolist(), picks.stages)


def _warn_of_unseen_classes(name: str, pool: Pool) -> None:
    unseen = [class_name for class_name, total in zip(pool.classes, pool.class_counts.sum(0), strict=True) if not total]
    if len(unseen) == len(pool.classes):
        logger.warning("The detector finds no box in the pool. Where %s relies on boxes, it fell back to chance.", name)
    elif unseen:
        logger.warning(
            "The detector finds no %s in the pool. Where %s relies on detections, it fell back to the other classes.",
            *(" or ".join(unseen), name),
        )


@contextmanager
def _frozen(detector: Detector | None) -> Iterator[None]:
    """No dropout, fixed BatchNorm statistics and no gradients; afterwards each module is in its former mode."""
    modes = {} if detector is None else {module: module.training for module in detector.modules()}
    if detector is not None and any(modes.values()):
        detector.eval()
    try:
        with torch.no_grad():
            yield
    finally:
        for module, training in modes.items():
            module.training = training
