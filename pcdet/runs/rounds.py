"""What each round keeps on disk. Every stage ends with one atomic write, which marks it as done."""

import hashlib
import itertools
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Self

import numpy as np
from pydantic import Field, FiniteFloat, TypeAdapter, ValidationError

from pcdet.errors import UserError
from pcdet.files import read_text
from pcdet.records import Record
from pcdet.run_files import METRICS
from pcdet.runs.status import STATUS, Status
from pcdet.structures.boxes import Coverage, Labels

RESULT = "result.json"

_UNSCORED = "not scored"

Rows = list[tuple[float, float, float, float, float, float, float]]
Prelabel = tuple[float, float, float, float, float, float, float, str]


def as_boxes(rows: Sequence[Sequence[float]]) -> np.ndarray:
    return np.array(rows, np.float32).reshape(-1, 7)


class Purchase(Record):
    """The frames that a round added, and the totals that it trains on."""

    ids: tuple[str, ...]
    frames: int
    boxes: tuple[int, ...]
    """Each class has so many boxes."""
    frames_with: tuple[int, ...]
    """So many frames hold at least one box of each class."""
    label_digest: str
    regions: int = 0
    """So many regions are labelled, in the frames that are not labelled whole."""
    empty_regions: int = 0
    asked: dict[str, Rows] = Field(default={})
    """Each frame that this round bought only parts of has those regions."""

    @classmethod
    def of(
        cls, added: Iterable[str], labelled: Mapping[str, Labels], class_count: int, asked: Mapping[str, Rows] = {}
    ) -> Self:
        counts = np.array([labels.class_counts(class_count) for labels in labelled.values()])
        return cls(
            ids=tuple(added),
            frames=len(labelled),
            boxes=counts.sum(axis=0).tolist(),
            frames_with=(counts > 0).sum(axis=0).tolist(),
            label_digest=digest_of(labelled),
            regions=sum(len(labels.regions) for labels in labelled.values() if labels.regions is not None),
            empty_regions=sum(labels.empty_regions() for labels in labelled.values()),
            asked=dict(asked),
        )


def digest_of(labelled: Mapping[str, Labels]) -> str:
    digest = hashlib.blake2b(digest_size=8)
    for frame_id, labels in sorted(labelled.items()):
        digest.update(f"{frame_id}\0{len(labels)}\0".encode())
        # In centimetres, since another machine may round the last bits differently.
        digest.update(np.column_stack([labels.classes, np.rint(100 * labels.geometry)]).astype("<i8").tobytes())
        for boxes in labels.coverage or ():
            digest.update(np.rint(100 * boxes).astype("<i8").tobytes() + b"\0")
    return digest.hexdigest()


class Outcome(Record):
    """A round's headline AP, in percent."""

    mean_ap: float | None
    """It is None if there was nothing to score."""
    class_ap: dict[str, float]
    notes: tuple[str, ...]
    validation_digest: str

    @classmethod
    def unscored(cls) -> Self:
        return cls(mean_ap=None, class_ap={}, notes=(), validation_digest=_UNSCORED)


class Result(Record):
    """What a run of `train` has learnt from, and reached."""

    purchase: Purchase
    outcome: Outcome


class Seconds(Record):
    select: float = 0
    train: float = 0
    evaluate: float = 0


def finished_rounds(run: Path) -> int:
    """How many rounds have been trained and scored."""
    return next(index for index in itertools.count() if not Round(run, index).outcome.exists())


def has_trained(folder: Path) -> bool:
    """The training in `folder` has finished an epoch, even if the checkpoint has since been deleted."""
    return any(any(folder.glob(trace)) for trace in ("*.pth", "stage_*/*.pth", METRICS, "outcome.json"))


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
        Status(stage=stage, round=self.index).write(self.run / STATUS)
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


class Request(Record):
    """The frames that a round asks for."""

    training: tuple[str, ...]
    validation: tuple[str, ...]
    prelabels: dict[str, tuple[Prelabel, ...]]
    """These are kept here because people may edit a package in place."""
    batches: int = 1
    """Round 0 asks for more frames for as long as none holds an object. Each batch has a package."""
    regions: dict[str, Rows] = Field(default={})
    """A frame that is listed here is asked for only in these regions."""

    @property
    def ids(self) -> tuple[str, ...]:
        return self.training + self.validation


def read_requests(run: Path) -> list[Request]:
    """What each round has asked of people."""
    requests: list[Request] = []
    while (path := Round(run, len(requests)).request).exists():
        requests.append(Request.read(path))
    return requests


class _Frame(Record):
    geometry: Rows
    classes: list[int]
    coverage: tuple[Rows, Rows] | None = None

    @classmethod
    def of(cls, labels: Labels) -> Self:
        coverage = labels.coverage and (labels.coverage.regions.tolist(), labels.coverage.ignored.tolist())
        return cls(geometry=labels.geometry.tolist(), classes=labels.classes.tolist(), coverage=coverage)

    def labels(self) -> Labels:
        geometry, *areas = map(as_boxes, (self.geometry, *(self.coverage or ())))
        pastable, coverage = np.ones(len(geometry), bool), Coverage(*areas) if areas else None
        return Labels(geometry, np.array(self.classes, np.int64), pastable, coverage=coverage)


class TrainingSet(Record):
    """A round's own copy of the labels that it trains on."""

    frames: dict[str, _Frame]

    @classmethod
    def of(cls, labelled: Mapping[str, Labels]) -> Self:
        return cls(frames={name: _Frame.of(labels) for name, labels in labelled.items()})

    def labels(self) -> dict[str, Labels]:
        return {name: frame.labels() for name, frame in self.frames.items()}


def require_no_gap(run: Path) -> None:
    """A run that has lost a round must not make it anew, since the later ones were built on the lost one."""
    numbers = (path.name.removeprefix("round_") for path in run.glob("round_*"))
    kept = {int(number) for number in numbers if number.isdecimal() and Round(run, int(number)).is_ordered()}
    if gap := next((Round(run, index) for index in range(max(kept, default=0)) if index not in kept), None):
        raise UserError(
            f"{gap.folder} is missing or has lost its files, but later rounds rest on it. "
            "Restore it, or choose another --output."
        )


def read_metrics(folder: Path) -> dict[str, float]:
    """Every AP figure of a training, or none if it has no metrics.json."""
    if not (path := folder / METRICS).exists():
        return {}
    try:
        return TypeAdapter(dict[str, FiniteFloat]).validate_json(read_text(path))
    except ValidationError:
        raise UserError(f"{path} is damaged. Restore it, or delete it.") from None
