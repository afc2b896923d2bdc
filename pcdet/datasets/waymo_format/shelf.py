"""From a frame's id to its decoded segment."""

from pathlib import Path

from pcdet.datasets.waymo_format.cache import CachedSegment
from pcdet.datasets.waymo_format.catalogue import Catalogue
from pcdet.datasets.waymo_format.preparing import fill
from pcdet.errors import UserError


class Shelf:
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
