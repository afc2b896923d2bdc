"""The regions that people are asked to label, among the boxes that go to them and come back."""

from collections.abc import Sequence

from pcdet.datasets.custom_format.boxes import AS_REGION, REGION, Box, packed, same_boxes
from pcdet.runs.rounds import Request
from pcdet.structures.boxes import lie_under


def sent_boxes(request: Request) -> dict[str, list[Box]]:
    """By frame, a box that marks each region, and then the pre-labels."""
    sent = {one: [Box(*row, REGION, AS_REGION) for row in rows] for one, rows in request.regions.items()}
    for frame_id, rows in request.prelabels.items():
        sent.setdefault(frame_id, []).extend(Box(*row) for row in rows)
    return sent


def inside(boxes: Sequence[Box], regions: Sequence[Box]) -> list[Box]:
    """Those whose centres lie in some region."""
    is_inside = lie_under(packed(boxes).geometry, packed(regions).geometry).any(axis=1)
    return [box for box, is_in in zip(boxes, is_inside, strict=True) if is_in]


def open_regions(sent: Sequence[Box], paid: Sequence[Box] | None) -> list[Box]:
    """The regions among `sent` that a frame's labels do not answer. Labels with no region answer for all the frame."""
    answered = [box._replace(name=REGION) for box in paid or () if box.is_region]
    if paid is not None and not answered:
        return []
    return [box for box in sent if box.is_region and not any(same_boxes([box], [other]) for other in answered)]
