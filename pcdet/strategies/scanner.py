"""Runs the detector's trunk over frames, and turns each batch into a view."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import torch

from pcdet.config.schema import Config
from pcdet.datasets.base import Scans
from pcdet.engine.inference import stream_frames
from pcdet.engine.runtime import Runtime
from pcdet.errors import UserError
from pcdet.models.detectors.base import Detector
from pcdet.strategies.view import View
from pcdet.structures.batches import Frames
from pcdet.structures.outputs import Candidates


class CandidateStore:
    """The trunk's output, by frame."""

    def __init__(self) -> None:
        self._rows: dict[str, list[torch.Tensor]] = {}

    def add(self, ids: Sequence[str], candidates: Candidates) -> None:
        for index, frame_id in enumerate(ids):
            self._rows[frame_id] = [tensor[index] for tensor in vars(candidates).values()]

    def get(self, ids: Sequence[str]) -> Candidates | None:
        if not all(frame_id in self._rows for frame_id in ids):
            return None
        return Candidates(*map(torch.stack, zip(*(self._rows[frame_id] for frame_id in ids), strict=True)))


@dataclass(frozen=True, eq=False)
class Scanner:
    config: Config
    detector: Detector | None
    scans: Scans
    seed: int
    """Of all the randomness in one selection."""
    store: CandidateStore = field(default_factory=CandidateStore)

    @property
    def memory_cap(self) -> int:
        """In bytes."""
        return int(self.config.active.memory_cap_gib * 2**30)

    @property
    def device(self) -> torch.device:
        return torch.device("cpu") if self.detector is None else self.detector.device

    def views(self, ids: Sequence[str], description: str, keep: bool, batched: bool) -> Iterator[View]:
        """With `keep`, later views of these frames skip the trunk, if its output fits under the memory cap."""
        if self.detector is None:
            raise UserError(f"Strategy '{self.config.active.strategy.name}' needs a detector. Give it a checkpoint.")
        for frames in self._stream(ids, description, batched):
            candidates = self.store.get(frames.ids)
            if candidates is None:
                candidates = self.detector.propose(frames)
                size = sum(tensor[0].nbytes for tensor in vars(candidates).values())
                if keep and size * len(ids) <= self.memory_cap:
                    self.store.add(frames.ids, candidates)
            yield View(self.detector, frames, candidates, self.seed)

    def _stream(self, ids: Sequence[str], description: str, batched: bool) -> Iterator[Frames]:
        config = self.config if batched else self.config.model_copy(update={"inference_batch_size": 1})
        return stream_frames(self.scans, ids, config, Runtime.from_config(config), description)
