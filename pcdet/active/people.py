"""The oracle that waits for annotators."""

import logging
import math
import shlex
from collections.abc import Iterable
from pathlib import Path

from pcdet.active.first_batch import spread_out
from pcdet.active.holdings import Holdings
from pcdet.active.ledger import Ledger
from pcdet.active.oracle import Labelled, Oracle
from pcdet.active.requests import Request, read_requests
from pcdet.active.rounds import Round, digest_of, has_trained
from pcdet.active.training_set import TrainingSet
from pcdet.config.schema import Config
from pcdet.datasets.base import Dataset
from pcdet.datasets.custom_format.boxes import NamedBoxes, is_box
from pcdet.datasets.ids import sample_of
from pcdet.datasets.samples import require_learnable
from pcdet.engine.inference import detect
from pcdet.engine.runtime import Runtime
from pcdet.errors import UserError
from pcdet.interop.annotations import TOOLS
from pcdet.interop.annotations.boxes import Box, rounded, unpacked
from pcdet.interop.annotations.exchange import write_package
from pcdet.models.detectors.base import Detector
from pcdet.reports.waiting import Package, Waiting
from pcdet.strategies.record import Selection

logger = logging.getLogger(__name__)


class People(Oracle):
    """An order is a package for their tool. A delivery is every label there is, once some of the order has come back.

    So late returns and corrections join the next training, while a round that has begun keeps its own copy.
    """

    def __init__(self, dataset: Dataset, config: Config, runtime: Runtime, run: Path) -> None:
        super().__init__(dataset)
        self._config, self._runtime, self._run = config, runtime, run
        self._tool = TOOLS[config.active.tool]()
        ledger = Ledger.read(run)
        self._skipped = ledger.skipped
        self._usable = {*dataset.ids("train"), *dataset.ids("val")} - ledger.skipped
        self._require_clouds([*ledger.current(), *self._asked()])
        self.validation = self.holdings = Holdings(dataset, ledger)
        self.validation_digest = digest_of(self.holdings.of_split("val"))

    def pool(self, labelled: Labelled) -> list[str]:
        return sorted(set(self._unlabelled(self._dataset.ids("train"))).difference(self._asked(), labelled))

    def order_first(self, this: Round, config: Config) -> None:
        """The frames that have labels, or if they hold no box, a spread-out batch; and the validation frames."""
        own, unlabelled = self.holdings.of_split("train"), self._unlabelled(self._dataset.ids("train"))
        if any(map(len, own.values())) or not unlabelled:
            require_learnable(own, config.data, more_frames=False)
            ids = list(own)
        else:
            ids = spread_out(unlabelled, self._dataset.scans, config)
        self._ask(this, Selection.of(ids), {})

    def order(self, this: Round, chosen: Selection, labelled: Labelled, detector: Detector, box_limit: float) -> None:
        """Nobody knows beforehand how many boxes the frames hold, so the labelled frames' mean stands in."""
        boxes = sum(self._purchase((), labelled).boxes)
        if box_limit * len(labelled) < boxes * len(chosen.ids):
            chosen = chosen.first(math.ceil(box_limit * len(labelled) / boxes))
            logger.info("Asking for only %d frame(s), which should use up the box budget.", len(chosen.ids))
        self._ask(this, chosen, self._prelabels(chosen.ids, detector))

    def order_leftovers(self, this: Round, labelled: Labelled) -> bool:
        if changed := digest_of(self.holdings.of_split("train")) != digest_of(labelled):
            logger.info("Labels have changed since the last round, so one more trains on them.")
            self._ask(this, Selection.of([]), {})
        return changed

    def deliver(self, this: Round, labelled: Labelled) -> Labelled | None:
        request = Request.read(this.request)
        self._pack(this, request)
        if has_trained(this.folder):
            kept = TrainingSet.read(this.training_set).labels()
            return {frame_id: labels for frame_id, labels in kept.items() if frame_id in self._usable}
        held = self.holdings.of_split("train")
        has_begun = any(map(self.holdings.has_labels, request.training)) and any(map(len, held.values()))
        if not has_begun and self._unlabelled(request.training):
            return None
        require_learnable(held, self._config.data, more_frames=False)
        TrainingSet.of(held).write(this.training_set)
        self._purchase((frame_id for frame_id in held if frame_id not in labelled), held).write(this.purchase)
        return held

    def waiting(self) -> Waiting | None:
        packages = []
        for index, request in enumerate(read_requests(self._run)):
            training, validation = (
                tuple(self._unlabelled(request.training)),
                tuple(self._unlabelled(request.validation)),
            )
            if training or validation:
                packages.append(Package(self._package(Round(self._run, index)), training, validation))
        return Waiting(self._run, self._tool.title, self._tool.how_to, tuple(packages)) if packages else None

    def _ask(self, this: Round, selection: Selection, prelabels: dict[str, tuple[Box, ...]]) -> None:
        # Validation frames get no pre-labels, which would bias the scores towards the detector that drew them.
        validation = self._unlabelled(self._dataset.ids("val")) if this.index == 0 else []
        selection.write(this.folder)
        Request(training=tuple(selection.ids), validation=tuple(validation), prelabels=prelabels).write(this.request)

    def _prelabels(self, ids: list[str], detector: Detector) -> dict[str, tuple[Box, ...]]:
        if (least := self._config.active.prelabel_score) is None:
            return {}
        prelabels = {}
        for frame_id, found in detect(detector, self._dataset.scans, ids, self._config, self._runtime).items():
            if len(sure := found[(found.scores >= least) & is_box(found.geometry)]):
                prelabels[frame_id] = tuple(map(rounded, unpacked(NamedBoxes.of(sure, self._config.data.classes))))
        return prelabels

    def _pack(self, this: Round, request: Request) -> None:
        """A package that exists is left alone: people may be working in it."""
        pending = {frame_id: request.prelabels.get(frame_id, ()) for frame_id in self._unlabelled(request.ids)}
        if pending and not (folder := self._package(this)).exists():
            write_package(folder, self._tool, self._dataset.scans, pending, self._config.data.classes)
            logger.info("Packed %d frames for %s in %s.", len(pending), self._tool.title, folder)

    def _package(self, this: Round) -> Path:
        return this.folder / f"for_{self._tool.name}"

    def _asked(self) -> list[str]:
        return [frame_id for request in read_requests(self._run) for frame_id in request.ids]

    def _unlabelled(self, ids: Iterable[str]) -> list[str]:
        return [frame_id for frame_id in ids if frame_id in self._usable and not self.holdings.has_labels(frame_id)]

    def _require_clouds(self, ids: Iterable[str]) -> None:
        if gone := sorted(set(ids) - self._usable - self._skipped):
            raise UserError(
                f"{len(gone)} frame(s) of {self._run} have no cloud in {self._config.data.root} any more "
                f"({sample_of(gone)}). Restore the clouds, or give the frames up with "
                f"`pcdet import {shlex.quote(str(self._run))} --skip ID...`."
            )
