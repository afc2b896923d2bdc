"""Filling the cache on all cores, beside any other process that does so, and finding a frame in it."""

import logging
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor, as_completed
from pathlib import Path
from threading import Event

from filelock import Timeout

from pcdet.datasets.waymo_format.cache import CachedSegment
from pcdet.datasets.waymo_format.catalogue import Catalogue
from pcdet.datasets.waymo_format.segment import Frame
from pcdet.errors import UserError
from pcdet.launch import core_count
from pcdet.progress import track

logger = logging.getLogger(__name__)

MAX_THREADS = 16
_RETRY_SECONDS = 0.2

Wanted = Mapping[CachedSegment, Sequence[int]]


def default_cache() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "pcdet/waymo"


def prepare(segments: Sequence[CachedSegment], interval: int) -> Wanted:
    """Every `interval`-th frame of the segments laid end to end, decoded unless it has been."""
    fill({segment: () for segment in segments if not segment.index.numbers}, "Listing frames")
    wanted, before = {}, 0
    for segment in segments:
        wanted[segment] = segment.index.numbers[-before % interval :: interval]
        before += len(segment.index.numbers)
    if lacking := {segment: rest for segment in segments if (rest := segment.index.lacks(wanted[segment]))}:
        counts = sum(map(len, lacking.values())), len(lacking)
        logger.info("Preparing %d frame(s) of %d segment(s), once, in %s.", *counts, segments[0].folder.parents[1])
        fill(lacking, "Preparing")
    return wanted


def fill(wanted: Wanted, description: str) -> None:
    """Threads suffice: reading, inflating and the kernels all release the interpreter."""
    stop = Event()
    pool = ThreadPoolExecutor(min(core_count(), MAX_THREADS))
    try:
        # Segments that another process holds are passed over, and looked at again when the rest are done.
        while wanted:
            jobs = {pool.submit(_try_to_fill, *job, stop): job for job in wanted.items()}
            finished = track(as_completed(jobs), description, len(jobs), "segment")
            wanted = dict(jobs[job] for job in finished if not job.result())
            stop.wait(_RETRY_SECONDS if wanted else 0)
    finally:
        stop.set()
        pool.shutdown(cancel_futures=True)


def _try_to_fill(segment: CachedSegment, numbers: Sequence[int], stop: Event) -> bool:
    try:
        with segment.locked():
            segment.refresh()
            if lacking := segment.index.lacks(numbers):
                segment.add(_until(stop, segment.source.frames(lacking)))
    except Timeout:
        return False
    except OSError as error:
        raise UserError(
            f"Cannot write the cache in {segment.folder.parents[1]}: {error.strerror}. It takes about 2 MB a frame. "
            "Make room, or set data.waymo.cache to another folder."
        ) from None
    return True


def _until(stop: Event, frames: Iterable[Frame]) -> Iterator[Frame]:
    for frame in frames:
        if stop.is_set():
            raise CancelledError
        yield frame


class SegmentCache:
    """A catalogue's segments, each opened in the cache when it is first wanted."""

    def __init__(self, catalogue: Catalogue, cache: Path) -> None:
        self._catalogue, self._cache = catalogue, cache
        self._open: dict[str, CachedSegment] = {}

    def segment(self, name: str) -> CachedSegment:
        if name not in self._open:
            self._open[name] = CachedSegment(self._catalogue.segments[name], self._cache)
        return self._open[name]

    def frame(self, frame_id: str) -> tuple[CachedSegment, int]:
        """Any frame of any segment, decoded now if it has not been."""
        name, _, number = frame_id.rpartition("_")
        if name in self._catalogue.segments and number.isdecimal():
            segment = self.segment(name)
            if not segment.index.numbers:
                fill({segment: ()}, "Listing frames")
            if int(number) in segment.index.numbers:
                if segment.index.lacks([int(number)]):
                    fill({segment: [int(number)]}, "Preparing")
                return segment, int(number)
        raise UserError(f"{self._catalogue.root} has no frame '{frame_id}'. An id is a context name, _ and a number.")
