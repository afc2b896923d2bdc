"""What each round keeps on disk. Every stage ends with one atomic write, which marks it as done."""

import hashlib
import itertools
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Self

import numpy as np

from pcdet.evaluation.scores import Scores
from pcdet.records import Record
from pcdet.run_files import METRICS
from pcdet.structures.boxes import Labels


class Purchase(Record):
    """The frames that a round added, and the totals that it trains on."""

    ids: tuple[str, ...]
    frames: int
    boxes: tuple[int, ...]
    """Per class."""
    frames_with: tuple[int, ...]
    """Per class: the frames that hold at least one of its boxes."""
    label_digest: str

    @classmethod
    def of(cls, added: Iterable[str], labelled: Mapping[str, Labels], class_count: int) -> Self:
        counts = np.array([labels.class_counts(class_count) for labels in labelled.values()])
        return cls(
            ids=tuple(added),
            frames=len(labelled),
            boxes=counts.sum(axis=0).tolist(),
            frames_with=(counts > 0).sum(axis=0).tolist(),
            label_digest=digest_of(labelled),
        )


def digest_of(labelled: Mapping[str, Labels]) -> str:
    digest = hashlib.blake2b(digest_size=8)
    for frame_id, labels in sorted(labelled.items()):
        digest.update(f"{frame_id}\0{len(labels)}\0".encode())
        # In centimetres, since another machine may round the last bits differently.
        digest.update(np.column_stack([labels.classes, np.rint(100 * labels.geometry)]).astype("<i8").tobytes())
    return digest.hexdigest()


class Outcome(Record):
    """A round's headline AP, in percent."""

    mean_ap: float | None
    """None if there was nothing to score."""
    class_ap: dict[str, float]
    notes: tuple[str, ...]
    validation_digest: str

    @classmethod
    def of(cls, scores: Scores, validation_digest: str) -> Self:
        mean_ap = scores.mean_ap if scores.class_ap else None
        return cls(mean_ap=mean_ap, class_ap=scores.class_ap, notes=scores.notes, validation_digest=validation_digest)


class Seconds(Record):
    select: float = 0
    train: float = 0
    evaluate: float = 0


def finished_rounds(run: Path) -> int:
    """How many rounds have been trained and scored."""
    return next(index for index in itertools.count() if not Round(run, index).outcome.exists())


def has_trained(folder: Path) -> bool:
    """The training in `folder` has finished an epoch, even if the checkpoint has since been deleted."""
    return any(any(folder.glob(trace)) for trace in ("*.pth", METRICS, "outcome.json"))


@dataclass(frozen=True)
class Round:
    run: Path
    index: int

    @property
    def folder(self) -> Path:
        return self.run / f"round_{self.index}"

    @property
    def purchase(self) -> Path:
        return self.folder / "purchase.json"

    @property
    def outcome(self) -> Path:
        return self.folder / "outcome.json"

    @property
    def request(self) -> Path:
        return self.folder / "request.json"

    @property
    def training_set(self) -> Path:
        return self.folder / "training_set.json"

    def is_ordered(self) -> bool:
        """Its frames are chosen, and bought or asked for."""
        return self.purchase.exists() or self.request.exists()

    def is_scored_on(self, validation_digest: str) -> bool:
        return self.outcome.exists() and Outcome.read(self.outcome).validation_digest == validation_digest

    def shifted(self, rounds: int) -> "Round":
        return Round(self.run, self.index + rounds)

    def seconds(self) -> Seconds:
        return Seconds.read(self._seconds) if self._seconds.exists() else Seconds()

    @contextmanager
    def timing(self, stage: Literal["select", "train", "evaluate"]) -> Iterator[None]:
        """Add the block's duration to a stage's, even if it is interrupted."""
        before, start = self.seconds(), time.perf_counter()
        try:
            yield
        finally:
            total = getattr(before, stage) + time.perf_counter() - start
            with suppress(OSError):  # On a full disk, this error would hide the block's own.
                before.model_copy(update={stage: round(total, 3)}).write(self._seconds)

    @property
    def _seconds(self) -> Path:
        return self.folder / "seconds.json"
