"""One selection from the training split."""

import logging
from pathlib import Path

from pcdet.active.oracle import Oracle
from pcdet.commands.outputs import make_output
from pcdet.config.schema import Config
from pcdet.datasets import open_dataset
from pcdet.datasets.base import Dataset
from pcdet.datasets.ids import read_ids, sample_of
from pcdet.engine.checkpoints import load_detector
from pcdet.engine.processes.jobs import on_all_processes
from pcdet.engine.runtime import Runtime
from pcdet.errors import UserError
from pcdet.strategies import create_strategy
from pcdet.strategies.record import Selection
from pcdet.strategies.selecting import select_frames

log = logging.getLogger(__name__)


@on_all_processes
def select(
    config: Config, checkpoint: Path | str | None, count: int, output: Path | str, labelled: Path | str | None = None
) -> Selection:
    """Write `selection.csv` with `count` training frames, leaving out those that the file `labelled` lists.

    The checkpoint is ours or OpenPCDet's; Random needs none. No labels are opened but those of the listed frames.
    Where people do the labelling, a frame that has a label file counts as listed.
    """
    strategy, output = create_strategy(config), Path(output)
    if count < 1:
        raise UserError(f"--count is {count}. Ask for at least one frame.")
    if strategy.needs_detector and checkpoint is None:
        raise UserError(f"Strategy '{strategy.name}' needs a trained detector. Give its checkpoint with --ckpt.")
    dataset = open_dataset(config.data)
    train_ids = dataset.ids("train")
    labelled_ids = [] if labelled is None else _read_labelled(Path(labelled), train_ids)
    pool_ids = set(train_ids) - set(labelled_ids)
    if dataset.labelled_by_people:
        pool_ids = _still_unlabelled(dataset, pool_ids)
        labelled_ids = [name for name in train_ids if name not in pool_ids and dataset.has_labels(name)]
    if len(pool_ids) < count:
        log.warning("The pool holds only %d frames, not the %d asked for: all are selected.", len(pool_ids), count)
    detector = None
    if strategy.needs_detector and checkpoint is not None:
        detector = load_detector(config, Path(checkpoint), Runtime.from_config(config))
    labels = Oracle(dataset).sell(labelled_ids)
    make_output(output)
    log.info("Selecting with %s from %d frames, beside %d labelled.", strategy.name, len(pool_ids), len(labels))
    selection = select_frames(config, detector, dataset.scans, pool_ids, labels, count, round_index=1)
    selection.write(output)
    log.info("Wrote %d frames to %s.", len(selection.frames), output / "selection.csv")
    return selection


def _still_unlabelled(dataset: Dataset, pool_ids: set[str]) -> set[str]:
    unlabelled = {frame_id for frame_id in pool_ids if not dataset.has_labels(frame_id)}
    if not unlabelled:
        log.warning("Every frame has a label file already. Selecting as if only those of --labelled had one.")
    return unlabelled or pool_ids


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
