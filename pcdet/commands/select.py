"""One selection from the training split."""

import logging
from functools import partial
from pathlib import Path

from pcdet.active.oracle import DatasetOracle, choose_originals
from pcdet.config.schema import Config
from pcdet.datasets.base import Dataset, open_dataset
from pcdet.datasets.custom import Custom
from pcdet.datasets.fitness import require_sound
from pcdet.datasets.ids import read_ids
from pcdet.engine.checkpoints import load_detector
from pcdet.engine.processes.jobs import on_all_processes
from pcdet.engine.runtime import Runtime
from pcdet.errors import UserError, sample_of
from pcdet.runs.outputs import writing_into
from pcdet.runs.selection import Selection
from pcdet.strategies import create_strategy
from pcdet.strategies.base import signals_needed
from pcdet.strategies.selecting import select_frames
from pcdet.strategies.sources import Predictions, Source, require_signals

logger = logging.getLogger(__name__)


@on_all_processes
def select(
    config: Config,
    checkpoint: Path | str | None,
    count: int,
    output: Path | str,
    labelled: Path | str | None = None,
    predictions: Path | str | None = None,
) -> Selection:
    """Write `selection.csv` with `count` training frames, leaving out those that the file `labelled` lists.

    The checkpoint is ours or OpenPCDet's. A folder of `predictions` may stand in for it, and Random needs neither.
    No labels are opened but those of the listed frames. Where people label, a frame that has labels counts as listed.
    """
    strategy = create_strategy(config)
    needs = signals_needed(strategy, config)
    if count < 1:
        raise UserError(f"--count is {count}. Ask for at least one frame.")
    if checkpoint is not None and predictions is not None:
        raise UserError("Give either --ckpt or --predictions, not both.")
    if checkpoint is None and predictions is None:
        require_signals(None, needs, strategy.name)
    dataset = open_dataset(config.data)
    pool_ids, labelled_ids = _split_frames(dataset, None if labelled is None else Path(labelled))
    require_sound(dataset.scans, pool_ids, config.data)
    if len(pool_ids) < count and config.active.unit == "frames":
        logger.warning("The pool holds only %d frames, not the %d asked for: all are selected.", len(pool_ids), count)
    source: Source | None = None
    if needs and predictions is not None:
        source = Predictions(Path(predictions), config, pool_ids)
    elif needs and checkpoint is not None:
        source = load_detector(config, Path(checkpoint), Runtime.from_config(config), dataset.scans, pool_ids)
    labels = DatasetOracle(dataset, config).sell(labelled_ids)
    with writing_into(Path(output), "select", ["selection.csv"]) as draft:
        logger.info("Selecting with %s from %d frames, beside %d labelled.", strategy.name, len(pool_ids), len(labels))
        choose = partial(select_frames, config, source, dataset.scans, labelled=labels, count=count, round_index=1)
        selection = choose_originals(dataset, pool_ids, choose)
        selection.write(draft)
    logger.info("Wrote %d %s to %s.", len(selection.frames), config.active.unit, Path(output, "selection.csv"))
    return selection


def _split_frames(dataset: Dataset, listing: Path | None) -> tuple[list[str], list[str]]:
    """The pool, and the labelled frames. Those that people have been asked for are in neither."""
    train_ids = dataset.ids("train")
    listed = [] if listing is None else _read_labelled(listing, train_ids)
    pool = set(train_ids).difference(listed)
    if not (isinstance(dataset, Custom) and dataset.config.asks_people):
        return sorted(pool), listed
    if unlabelled := {frame_id for frame_id in pool if not dataset.has_labels(frame_id)}:
        pool = unlabelled
    else:
        logger.warning("Every frame has a label file already. Selecting as if only those of --labelled had one.")
    labelled = [frame_id for frame_id in train_ids if frame_id not in pool and dataset.has_labels(frame_id)]
    return sorted(pool.difference(dataset.store.pending())), labelled


def _read_labelled(path: Path, train_ids: list[str]) -> list[str]:
    ids, known = read_ids(path, train_ids), set(train_ids)
    if unknown := [frame_id for frame_id in ids if frame_id not in known]:
        raise UserError(
            f"{path} lists {len(unknown)} frames that are not in the training split: {sample_of(unknown)}. "
            f"Write one id a line, just as the split does ({sample_of(train_ids)})."
        )
    if len(ids) == len(known):
        raise UserError(f"{path} lists every training frame, so none is left to select. List only the labelled ones.")
    return ids
