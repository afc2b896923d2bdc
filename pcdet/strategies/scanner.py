"""Runs the detector's trunk over frames, and turns each batch into a view."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain
from typing import TypeVar

import torch

from pcdet.config.schema import Config
from pcdet.datasets.base import Scans
from pcdet.datasets.samples import within
from pcdet.engine.inference import stream_frames
from pcdet.engine.prefetching import in_batches, load_batches
from pcdet.engine.processes.jobs import has_followers, spread
from pcdet.engine.runtime import Runtime
from pcdet.strategies.base import Signal
from pcdet.strategies.sources import Source, require_signals
from pcdet.strategies.view import View
from pcdet.structures.outputs import Candidates

T = TypeVar("T")


class CandidateStore:
    """The trunk's output, by frame. It stays in its own process."""

    def __init__(self) -> None:
        self._rows: dict[str, list[torch.Tensor]] = {}

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return CandidateStore, ()

    def holds(self, ids: Sequence[str]) -> bool:
        return all(frame_id in self._rows for frame_id in ids)

    def add(self, ids: Sequence[str], candidates: Candidates) -> None:
        for index, frame_id in enumerate(ids):
            self._rows[frame_id] = [tensor[index] for tensor in vars(candidates).values()]

    def get(self, ids: Sequence[str]) -> Candidates | None:
        if not self.holds(ids):
            return None
        return Candidates(*map(torch.stack, zip(*(self._rows[frame_id] for frame_id in ids), strict=True)))


@dataclass(frozen=True, eq=False)
class Scanner:
    config: Config
    source: Source | None
    scans: Scans
    seed: int
    """All the randomness of one selection derives from this."""
    store: CandidateStore = field(default_factory=CandidateStore)

    @property
    def memory_cap(self) -> int:
        """The cap in bytes."""
        return int(self.config.active.memory_cap_gib * 2**30)

    @property
    def device(self) -> torch.device:
        return torch.device("cpu") if self.source is None else self.source.device

    @property
    def candidate_count(self) -> int:
        return 0 if self.source is None else self.source.candidate_count

    def with_points(self, ids: Sequence[str]) -> list[str]:
        """The frames that have a point in range. Finding them takes no detector."""
        runtime = self._runtime(batched=True)

        check = partial(_with_points, self.scans, self.config.data.range)

        def check_share(share: Sequence[str]) -> Iterator[list[str]]:
            return load_batches(check, in_batches(share, runtime.batch_size), runtime)

        return list(chain.from_iterable(spread(check_share, ids, runtime.batch_size)))

    def scan(
        self, read: Callable[[View], T], ids: Sequence[str], description: str, keep: bool, batched: bool
    ) -> Iterator[T]:
        """`read` of each of the `views`, in order. Processes share the batches, unless the trunk has run already."""
        if not has_followers() or self.store.holds(ids):
            yield from map(read, self.views(ids, description, keep, batched))
            return

        def read_share(share: Sequence[str]) -> Iterator[tuple[T, Sequence[str], Candidates | None]]:
            for view in self.views(share, description, False, batched):
                yield (
                    read(view),
                    view.frames.ids,
                    view.candidates if keep and self._fits(view.candidates, ids) else None,
                )

        for result, batch, candidates in spread(read_share, ids, self._runtime(batched).batch_size):
            if candidates is not None:
                self.store.add(batch, candidates)
            yield result

    def views(self, ids: Sequence[str], description: str, keep: bool, batched: bool) -> Iterator[View]:
        """With `keep`, later views of these frames skip the trunk, if its output fits under the memory cap."""
        strategy = self.config.active.strategy.name
        require_signals(self.source, Signal.DETECTIONS, strategy)
        assert self.source is not None
        for frames in stream_frames(self.scans, ids, self.config, self._runtime(batched), description):
            candidates = self.store.get(frames.ids)
            if candidates is None:
                candidates = self.source.propose(frames)
                if keep and self._fits(candidates, ids):
                    self.store.add(frames.ids, candidates)
            yield View(self.source, frames, candidates, self.seed, strategy)

    def _fits(self, batch: Candidates, ids: Sequence[str]) -> bool:
        return sum(tensor[0].nbytes for tensor in vars(batch).values()) * len(ids) <= self.memory_cap

    def _runtime(self, batched: bool) -> Runtime:
        runtime = replace(Runtime.from_config(self.config), device=self.device)
        return runtime if batched else replace(runtime, batch_size=1)


def _with_points(scans: Scans, limits: Sequence[float], ids: Sequence[str]) -> list[str]:
    return [frame_id for frame_id in ids if within(scans.points(frame_id), limits, axes=3).any()]
