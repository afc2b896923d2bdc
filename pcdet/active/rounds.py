"""What each round keeps on disk. Every stage ends with one atomic write, which marks it as done."""

import hashlib
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Self

import numpy as np

from pcdet.active.records import Record
from pcdet.structures.boxes import Labels


class Purchase(Record):
    """The frames that a round added."""

    ids: tuple[str, ...]
    boxes: tuple[int, ...]
    """Per class."""
    frames_with: tuple[int, ...]
    """Per class: the frames that hold at least one of its boxes."""
    label_digest: str

    @classmethod
    def of(cls, sold: Mapping[str, Labels], class_count: int) -> Self:
        counts = np.array([labels.class_counts(class_count) for labels in sold.values()])
        digest = hashlib.blake2b(digest_size=8)
        for labels in sold.values():
            # In centimetres, since another machine may round the last bits differently.
            digest.update(np.column_stack([labels.classes, np.rint(100 * labels.geometry)]).astype("<i8").tobytes())
        return cls(
            ids=tuple(sold),
            boxes=counts.sum(axis=0).tolist(),
            frames_with=(counts > 0).sum(axis=0).tolist(),
            label_digest=digest.hexdigest(),
        )


class Outcome(Record):
    """A round's headline AP, in percent."""

    mean_ap: float
    class_ap: dict[str, float]
    notes: tuple[str, ...]


class Seconds(Record):
    select: float = 0
    train: float = 0
    evaluate: float = 0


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
            before.model_copy(update={stage: round(total, 3)}).write(self._seconds)

    @property
    def _seconds(self) -> Path:
        return self.folder / "seconds.json"
