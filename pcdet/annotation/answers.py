"""Deciding which of a frame's regions an export answers."""

from collections.abc import Sequence

from pcdet.annotation.returns import ImportRules, Verdict
from pcdet.annotation.tool import ReturnedFrame
from pcdet.datasets.custom_format.boxes import AS_REGION, REGION, Box, same_boxes
from pcdet.datasets.custom_format.regions import inside, open_regions

_PRECEDENCE = [
    *(Verdict.CORRECTED, Verdict.NEW, Verdict.DIFFERENT),
    *(Verdict.PRELABELS, Verdict.EMPTY, Verdict.UNTOUCHED, Verdict.KNOWN),
]
"""A frame has the first of these that any of its regions has."""


def judge(frame: ReturnedFrame, rules: ImportRules, lists_untouched_frames: bool) -> tuple[ReturnedFrame, Verdict]:
    """What becomes of a frame, and the labels that it then has."""
    # Most tools cannot carry the pair that makes a box a region.
    frame = frame._replace(
        boxes=[box._replace(attributes=AS_REGION) if box.name == REGION else box for box in frame.boxes]
    )
    sent = list(dict.fromkeys(box for each in rules.prelabels for box in each.get(frame.id, ())))
    paid, regions = rules.paid(frame.id), _regions(sent)
    is_skipped = frame.id in rules.store.imports.skipped and not rules.overrule
    if not regions or is_skipped or (paid is not None and not _regions(paid)):
        return frame, rules.verdict(frame, lists_untouched_frames)

    kept, drawn, pending = list(paid or ()), _objects(frame.boxes), open_regions(sent, paid)
    verdicts = {}
    for region in _concerned(frame.boxes, regions, pending):
        theirs, ours, before = (inside(boxes, [region]) for boxes in (drawn, _objects(sent), _objects(kept)))
        # Where two regions overlap, a new box may be the other's answer.
        shared = inside(theirs, [other for other in regions if other != region])
        is_untouched = same_boxes([box for box in theirs if box not in shared], ours) or same_boxes(theirs, ours)
        is_untouched |= not frame.boxes and lists_untouched_frames
        if region in pending:
            refusal, consent = (
                (Verdict.PRELABELS, rules.accept_unchanged) if theirs else (Verdict.EMPTY, rules.accept_empty)
            )
            verdicts[region] = refusal if is_untouched and not consent else Verdict.NEW
        elif same_boxes(theirs, before):
            verdicts[region] = Verdict.KNOWN
        elif is_untouched and not rules.overrule:
            verdicts[region] = Verdict.UNTOUCHED
        else:
            verdicts[region] = Verdict.CORRECTED if rules.replace or rules.overrule else Verdict.DIFFERENT

    if taken := [region for region, verdict in verdicts.items() if verdict.is_taken]:
        # A box that people drew beside the regions is paid for too, unless it is there already.
        beside = [box for box in drawn if not inside([box], regions) and not inside([box], _objects(kept))]
        kept = [box for box in kept if box.is_region or not inside([box], taken)]
        marks = [region for region in taken if region in pending]
        frame = frame._replace(boxes=[*kept, *marks, *inside(drawn, taken), *beside])
    return frame, min(verdicts.values(), key=_PRECEDENCE.index)


def _concerned(returned: Sequence[Box], regions: Sequence[Box], pending: Sequence[Box]) -> Sequence[Box]:
    """The regions whose marks have come back, perhaps nudged. With no mark at all, the boxes tell which are meant."""
    if marked := [region for region in regions if inside(_regions(returned), [region])]:
        return marked
    answered = [region for region in regions if region not in pending and inside(returned, [region])]
    return answered if answered and not inside(returned, pending) else [*answered, *pending] or regions


def _regions(boxes: Sequence[Box]) -> list[Box]:
    return [box for box in boxes if box.is_region]


def _objects(boxes: Sequence[Box]) -> list[Box]:
    return [box for box in boxes if not box.is_region]
