"""Deciding which of a frame's regions an export answers."""

from collections.abc import Sequence

from pcdet.annotation.returns import ImportRules, Verdict
from pcdet.annotation.tool import ReturnedFrame
from pcdet.datasets.custom_format.boxes import REGION, Box, same_boxes
from pcdet.datasets.custom_format.regions import inside, open_regions

_PRECEDENCE = [
    *(Verdict.CORRECTED, Verdict.NEW, Verdict.DIFFERENT),
    *(Verdict.PRELABELS, Verdict.EMPTY, Verdict.UNTOUCHED, Verdict.KNOWN),
]
"""A frame has the first of these that any of its regions has."""


def judge(frame: ReturnedFrame, rules: ImportRules, lists_untouched_frames: bool) -> tuple[ReturnedFrame, Verdict]:
    """What becomes of a frame, and the labels that it then has."""
    sent = list(dict.fromkeys(box for each in rules.prelabels for box in each.get(frame.id, ())))
    paid = rules.paid(frame.id)
    is_whole = paid is not None and not any(box.is_region for box in paid)
    if (
        is_whole
        or not any(box.is_region for box in sent)
        or (frame.id in rules.store.imports.skipped and not rules.overrule)
    ):
        return frame, rules.verdict(frame, lists_untouched_frames)

    kept, drawn = list(paid or ()), [box for box in frame.boxes if box.name != REGION and not box.is_region]
    regions, guesses = [box for box in sent if box.is_region], [box for box in sent if not box.is_region]
    pending, marks = open_regions(sent, paid), [box for box in frame.boxes if box not in drawn]
    # A mark may have been nudged. If none has come back, the boxes tell which regions are meant.
    shown = [region for region in regions if inside(marks, [region])]
    shown = (
        shown
        or [region for region in regions if region not in pending and inside(drawn, [region])]
        or pending
        or regions
    )

    verdicts = {}
    for region in shown:
        theirs, ours, before = (inside(boxes, [region]) for boxes in (drawn, guesses, _objects(kept)))
        is_untouched = same_boxes(theirs, ours) or (not frame.boxes and lists_untouched_frames)
        if region in pending:
            unless = (Verdict.PRELABELS, rules.accept_unchanged) if theirs else (Verdict.EMPTY, rules.accept_empty)
            verdicts[region] = unless[0] if is_untouched and not unless[1] else Verdict.NEW
        elif same_boxes(theirs, before):
            verdicts[region] = Verdict.KNOWN
        elif is_untouched and not rules.overrule:
            verdicts[region] = Verdict.UNTOUCHED
        else:
            verdicts[region] = Verdict.CORRECTED if rules.replace or rules.overrule else Verdict.DIFFERENT

    taken = [region for region, verdict in verdicts.items() if verdict.is_taken]
    # A box that people drew beside the regions is paid for too, unless it is there already.
    beside = [box for box in drawn if not inside([box], regions) and not inside([box], _objects(kept))]
    kept = [box for box in kept if box.is_region or not inside([box], taken)]
    new_marks = [region for region in taken if region in pending]
    boxes = [*kept, *new_marks, *inside(drawn, taken), *beside]
    verdict = min(verdicts.values(), key=_PRECEDENCE.index)
    return frame._replace(boxes=boxes if taken else frame.boxes), verdict


def _objects(boxes: Sequence[Box]) -> list[Box]:
    return [box for box in boxes if not box.is_region]
