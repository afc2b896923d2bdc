"""The oracle that waits for annotators."""

import logging
import math
import shlex
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from pcdet.active.oracle import Labelled, choose_originals, closed, held_labels, validation_labels
from pcdet.annotation.cameras import Cameras
from pcdet.annotation.classes import names_in_packages, require_tool_names
from pcdet.annotation.package import package_records, write_package
from pcdet.annotation.tool import rounded
from pcdet.config.schema import Config
from pcdet.datasets.base import Scans
from pcdet.datasets.custom import Custom
from pcdet.datasets.custom_format.boxes import Box, NamedBoxes, is_box, unpacked
from pcdet.datasets.custom_format.regions import inside, sent_boxes
from pcdet.datasets.fitness import require_learnable
from pcdet.engine.inference import detect
from pcdet.engine.runtime import Runtime
from pcdet.errors import UserError, sample_of
from pcdet.models.base import Detector
from pcdet.progress import track
from pcdet.registry import TOOLS
from pcdet.runs.rounds import Prelabel, Purchase, Request, Round, TrainingSet, digest_of, has_trained, read_requests
from pcdet.runs.selection import Selection
from pcdet.runs.waiting import Package, Waiting
from pcdet.seeding import derive_seed
from pcdet.selection.prototypes import choose_prototypes

logger = logging.getLogger(__name__)
_CANDIDATES_PER_PICK = 5
_CELLS = 24


class HumanOracle:
    """An order is a package for their tool. A delivery is every label there is, once some of the order has come back.

    So late returns and corrections join the next training, while a round that has begun keeps its own copy.
    """

    def __init__(self, dataset: Custom, config: Config, runtime: Runtime, run: Path) -> None:
        self._dataset, self._store, self._config, self._runtime, self._run = (
            dataset,
            dataset.store,
            config,
            runtime,
            run,
        )
        self._tool = TOOLS[config.active.tool]()
        self._names = require_tool_names(self._tool, names_in_packages(config), config.active.tool_classes)
        imports = self._store.imports
        self._usable = {*dataset.ids("train"), *dataset.ids("val")}
        if gone := sorted({*imports.files, *imports.asked} - self._usable - imports.skipped):
            raise UserError(
                f"{len(gone)} frame(s) of {run} have no cloud in {config.data.root} any more ({sample_of(gone)}). "
                f"Restore the clouds, or give the frames up with `pcdet import {shlex.quote(str(run))} --skip ID...`."
            )
        self._store.remember([*dataset.ids("val"), *self._store.pending()])
        self._held = held_labels(dataset)
        self._store.remember(list(self._held))
        self.validation_digest = digest_of(validation_labels(dataset))

    def pool(self, labelled: Labelled) -> list[str]:
        ids = self._dataset.ids("train")
        fresh = set(self._unlabelled(ids)).difference(self._store.imports.asked, labelled)
        reopened = set(self._held) - closed(self._held, self._config) - set(self._store.pending())
        return sorted(fresh | reopened.intersection(labelled))

    def order_first(self, this: Round) -> None:
        """The frames that have labels, or if they hold no box, a spread-out batch; and the validation frames."""
        chosen = Selection.of(()) if any(map(len, self._held.values())) else self._spread_out()
        if not chosen.ids:
            require_learnable(self._held, self._config.data, more_frames=False)
            chosen = Selection.of(self._held)
        self._ask(this, chosen, {})

    def order(self, this: Round, chosen: Selection, labelled: Labelled, detector: Detector, box_limit: float) -> None:
        """Nobody knows beforehand how many boxes the frames hold, so the labelled frames' mean stands in."""
        if chosen.regions:  # A region seldom holds more than one.
            chosen = chosen.first(math.ceil(min(box_limit, len(chosen.frames))))
            self._ask(this, chosen, self._picked_boxes(chosen))
            return
        boxes = sum(labels.class_counts(len(self._config.data.classes)).sum() for labels in labelled.values())
        if box_limit * len(labelled) < boxes * len(chosen.ids):
            chosen = chosen.first(math.ceil(box_limit * len(labelled) / boxes))
            logger.info("Asking for only %d frame(s), which should use up the box budget.", len(chosen.ids))
        self._ask(this, chosen, self._prelabels(chosen.ids, detector))

    def order_leftovers(self, this: Round, labelled: Labelled) -> bool:
        if changed := digest_of(self._held) != digest_of(labelled):
            logger.info("Labels have changed since the last round, so one more trains on them.")
            self._ask(this, Selection.of([]), {})
        return changed

    def deliver(self, this: Round, labelled: Labelled) -> Labelled | None:
        request = Request.read(this.request)
        self._pack(this, request)
        if has_trained(this.folder):
            kept = TrainingSet.read(this.training_set).labels()
            return {frame_id: labels for frame_id, labels in kept.items() if frame_id in self._usable}
        held = self._held
        pending, sent = self._pending(request), sent_boxes(request)
        has_come = (
            len(pending.get(one, ())) < len(sent[one]) if one in request.regions else True
            for one in filter(self._dataset.has_labels, request.training)
        )
        if not (any(has_come) and any(map(len, held.values()))) and pending.keys() & set(request.training):
            return None
        if not any(map(len, held.values())) and (more := self._spread_out().ids):
            logger.info("No labelled frame holds an object, so the run asks for %d more.", len(more))
            self._ask(this, Selection.of([*request.training, *more]), {}, request.batches + 1)
            return self.deliver(this, labelled)
        require_learnable(held, self._config.data, more_frames=False)
        TrainingSet.of(held).write(this.training_set)
        grown = {one: rows for one, rows in request.regions.items() if one in held}
        added = (frame_id for frame_id in held if frame_id not in labelled or frame_id in grown)
        Purchase.of(added, held, len(self._config.data.classes), grown).write(this.purchase)
        return held

    def waiting(self) -> Waiting | None:
        packages = []
        for index, request in enumerate(read_requests(self._run)):
            pending = self._pending(request)
            training, validation = (
                tuple(filter(pending.__contains__, ids)) for ids in (request.training, request.validation)
            )
            if training or validation:
                packages.append(Package(self._package(Round(self._run, index), request), training, validation))
        tool = self._tool
        return Waiting(self._run, tool.title, tool.how_to, tuple(packages), self._config.plugins) if packages else None

    def _spread_out(self) -> Selection:
        dataset, unlabelled = self._dataset, self._unlabelled(self._dataset.ids("train"))
        return choose_originals(
            dataset, unlabelled, lambda ids: Selection.of(spread_out(ids, dataset.scans, self._config))
        )

    def _ask(
        self, this: Round, selection: Selection, prelabels: dict[str, tuple[Prelabel, ...]], batches: int = 1
    ) -> None:
        # Validation frames get no pre-labels, which would bias the scores towards the detector that drew them.
        validation = self._unlabelled(self._dataset.ids("val")) if this.index == 0 else []
        self._store.remember([frame_id for frame_id in selection.ids if frame_id in self._usable])
        selection.write(this.folder)
        Request(
            training=tuple(selection.ids),
            validation=tuple(validation),
            prelabels=prelabels,
            batches=batches,
            regions=selection.regions,
        ).write(this.request)

    def _prelabels(self, ids: list[str], detector: Detector) -> dict[str, tuple[Prelabel, ...]]:
        if (least := self._config.active.prelabel_score) is None:
            return {}
        prelabels, classes = {}, self._config.data.classes
        for frame_id, found in detect(detector, self._dataset.scans, ids, self._config, self._runtime).items():
            if len(sure := found[(found.scores >= least) & is_box(found.geometry)]):
                prelabels[frame_id] = tuple(rounded(box)[:8] for box in unpacked(NamedBoxes.of(sure, classes)))
        return prelabels

    def _picked_boxes(self, chosen: Selection) -> dict[str, tuple[Prelabel, ...]]:
        """Each region's own detection is its pre-label, whatever its score."""
        prelabels: dict[str, tuple[Prelabel, ...]] = {}
        for pick in chosen.frames if self._config.active.prelabel_score is not None else ():
            box = Box._make([*pick.box, chosen.classes[pick.predicted.index(1)], ""])
            prelabels[pick.id] = (*prelabels.get(pick.id, ()), rounded(box)[:8])
        return prelabels

    def _pending(self, request: Request) -> dict[str, list[Box]]:
        """The frames of a request that have not come back, each with the boxes that its package shows."""
        sent = sent_boxes(request)
        pending = {one: sent.get(one, []) for one in self._unlabelled(request.ids)}
        for frame_id in filter(self._usable.__contains__, request.regions):
            if regions := self._store.open_regions(frame_id, sent[frame_id]):
                pending[frame_id] = inside(sent[frame_id], regions)
        return pending

    def _pack(self, this: Round, request: Request) -> None:
        """A package that exists is left alone: people may be working in it."""
        if (pending := self._pending(request)) and not (folder := self._package(this, request)).exists():
            scans, cameras = self._dataset.scans, Cameras(self._dataset.folder)
            write_package(folder, self._tool, scans, pending, self._names, cameras.pictures, self._used_tracks())
            logger.info("Packed %d frames for %s in %s.", len(pending), self._tool.title, folder)

    def _used_tracks(self) -> Iterator[str]:
        """The track ids of every label, and the highest of each package."""
        for labels in (*self._held.values(), *validation_labels(self._dataset).values()):
            yield from () if labels.tracks is None else labels.tracks.tolist()
        yield from (str(record.last_track) for record in package_records(self._run))

    def _package(self, this: Round, request: Request) -> Path:
        return this.folder / (f"for_{self._tool.name}" + f"_{request.batches}" * (request.batches > 1))

    def _unlabelled(self, ids: Iterable[str]) -> list[str]:
        return [frame_id for frame_id in ids if frame_id in self._usable and not self._dataset.has_labels(frame_id)]


def spread_out(ids: Sequence[str], scans: Scans, config: Config) -> list[str]:
    """Candidates at even steps through the recordings, then one from each cluster of their views from above.

    The steps cover every drive at a cost that does not grow with the pool. The clusters make a long stop count once.
    """
    count = config.active.initial
    if not ids:
        return []
    steps = np.linspace(0, len(ids) - 1, min(len(ids), _CANDIDATES_PER_PICK * count)).round().astype(int)
    candidates = [ids[step] for step in steps]
    views = np.array(
        [_view(scans.points(one), config.data.range) for one in track(candidates, "Surveying", unit="frame")]
    )
    seen = np.flatnonzero(views.any(axis=1))
    if len(seen) > count:
        rng = np.random.default_rng(derive_seed(config.seed, "initial"))
        picks = seen[choose_prototypes(views[seen], count, "kmedoids", rng)]
    else:
        picks = np.argsort(~views.any(axis=1), kind="stable")[:count]
    return [candidates[pick] for pick in np.sort(picks)]


def _view(points: np.ndarray, limits: Sequence[float]) -> np.ndarray:
    counts, _, _ = np.histogram2d(points[:, 0], points[:, 1], _CELLS, [limits[0::3], limits[1::3]])
    return np.log1p(counts, dtype=np.float32).ravel()
