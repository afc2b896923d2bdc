"""A sample of the frames that runs have bought. No other frame's labels are opened."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import NamedTuple

from pcdet.datasets.base import Dataset, open_dataset
from pcdet.errors import UserError
from pcdet.reports.comparison.bought import THUMBNAILS, BoughtFrame, Purchases
from pcdet.reports.comparison.runs import Group, Run, Variant
from pcdet.run_files import IMPORTS, VAL_IDS
from pcdet.runs.rounds import as_boxes, digest_of

MAX_FRAMES_EACH, MAX_FRAMES = 100, 600


class _Pick(NamedTuple):
    run: Run
    round: int
    rank: int
    frame_id: str


def sample_purchases(group: Group) -> dict[Variant, Purchases | str]:
    """For each variant that has queried a frame: its sample, or why the data cannot be read."""
    size = min(MAX_FRAMES_EACH, MAX_FRAMES // max(1, len(group.variants)) or 1)
    data_of = _opener()

    def read(pick: _Pick) -> BoughtFrame:
        dataset = data_of(pick.run)
        labels = dataset.labels(pick.frame_id)
        if regions := pick.run.rounds[pick.round].asked.get(pick.frame_id):
            labels = labels.within(as_boxes(regions))
        return BoughtFrame.of(dataset.scans.points(pick.frame_id), labels, dataset.config.range)

    samples: dict[Variant, Purchases | str] = {}
    for variant in group.variants:
        if picks := list(_picks(variant)):
            try:
                samples[variant] = _sample(picks, size, cache(read))
            except (UserError, OSError) as error:
                samples[variant] = str(error).partition("\n")[0]
    return samples


def _picks(variant: Variant) -> Iterator[_Pick]:
    for run in variant.runs:
        for one in run.rounds[1:]:
            yield from (_Pick(run, one.index, rank, frame_id) for rank, frame_id in enumerate(one.ids))


def _sample(picks: Sequence[_Pick], size: int, read: Callable[[_Pick], BoughtFrame]) -> Purchases:
    size = min(size, len(picks))
    spread = [picks[(2 * place + 1) * len(picks) // (2 * size)] for place in range(size)]
    first_seed = [pick for pick in picks if pick.run is picks[0].run]
    best = sorted(first_seed, key=lambda pick: pick.rank)[:THUMBNAILS]
    shown = [(f"{pick.round}: {pick.frame_id}", read(pick)) for pick in first_seed if pick in best]
    return Purchases(list(map(read, spread)), shown)


def _opener() -> Callable[[Run], Dataset]:
    """Runs that name one folder share its data set, unless they have labels of their own."""
    opened: dict[object, Dataset] = {}

    def data_of(run: Run) -> Dataset:
        key = run if run.config.data.asks_people else run.config.data.model_dump_json()
        if key not in opened:
            opened[key] = _open(run)
        return opened[key]

    return data_of


def _open(run: Run) -> Dataset:
    config, root = run.config, run.config.data.root
    # Given a vacant folder, the simulated data set would fill it.
    if not (root.is_dir() and any(root.iterdir())):
        raise UserError(
            f"{root.absolute()} has moved or is gone. A relative data.root starts at the working directory."
        )
    if config.data.asks_people:
        own_list = {"val_ids": run.folder / VAL_IDS} if (run.folder / VAL_IDS).exists() else {}
        return open_dataset(config.changed("data", imports=run.folder / IMPORTS, **own_list).data)
    dataset, first = open_dataset(config.data), run.rounds[0]
    if digest_of({frame_id: dataset.labels(frame_id) for frame_id in first.ids}) != first.label_digest:
        raise UserError(f"{root.absolute()} no longer holds the labels that were bought.")
    return dataset
