"""What a run has asked of people."""

from pathlib import Path

from pcdet.active.rounds import Round
from pcdet.interop.annotations.boxes import Box
from pcdet.records import Record


class Request(Record):
    """The frames that a round asks for."""

    training: tuple[str, ...]
    validation: tuple[str, ...]
    prelabels: dict[str, tuple[Box, ...]]
    """Of the frames that got any. They are kept here because people may edit a package in place."""

    @property
    def ids(self) -> tuple[str, ...]:
        return self.training + self.validation


def read_requests(run: Path) -> list[Request]:
    """By round."""
    requests: list[Request] = []
    while (path := Round(run, len(requests)).request).exists():
        requests.append(Request.read(path))
    return requests


def read_prelabels(run: Path) -> dict[str, tuple[Box, ...]]:
    return {frame_id: boxes for request in read_requests(run) for frame_id, boxes in request.prelabels.items()}
