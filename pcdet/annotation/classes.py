"""What a run's classes are called in a tool, and the way back from those names."""

import logging
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from pcdet.annotation.tool import ReturnedFrame, Tool
from pcdet.config.schema import Config
from pcdet.datasets.custom_format.boxes import REGION, class_key
from pcdet.errors import UserError, sample_of, suggest

logger = logging.getLogger(__name__)

ClassMap = Mapping[str, Sequence[str]]
"""As `active.tool_classes`: a class has the name that it goes out under, and then others that count as it."""


def names_in_packages(config: Config) -> tuple[str, ...]:
    """The classes, and that of the boxes which mark regions."""
    return (*config.data.classes, *[REGION] * (config.active.unit == "boxes"))


def tool_names(tool: Tool, classes: Sequence[str], given: ClassMap) -> dict[str, str]:
    """Each class with a name of its own in the tool. One that a fixed menu has no room for is left out."""
    chosen = {class_key(name): others[0] for name, others in given.items()}
    if not tool.menu:
        return {name: chosen.get(class_key(name), name) for name in classes}
    names = {name: chosen[class_key(name)] for name in classes if class_key(name) in chosen}
    taken = {class_key(other) for others in given.values() for other in others}
    own = set(map(class_key, classes))
    choices = (
        lambda name: [entry for entry in tool.menu if _letters(entry) == _letters(name)],
        lambda name: [entry for entry, synonyms in tool.menu.items() if _letters(name) in synonyms],
        lambda _: tool.spare_names,
    )
    for entries_for in choices:
        for name in sorted(set(classes) - set(names)):
            barred = taken | (own - {class_key(name)})
            if entry := next((entry for entry in entries_for(name) if class_key(entry) not in barred), None):
                names[name] = entry
                taken.add(class_key(entry))
    return {name: names[name] for name in classes if name in names}


def require_tool_names(tool: Tool, classes: Sequence[str], given: ClassMap) -> dict[str, str]:
    names = tool_names(tool, classes, given)
    if left := [name for name in classes if name not in names]:
        raise UserError(
            f"The menu of {tool.title} has no name left for {len(left)} class(es) ({sample_of(left)}), so nobody could "
            f"draw them. Give each a name in active.tool_classes, as in {{{left[0]}: Misc}}: an entry of that menu, "
            "or one that you have added to it."
        )
    return names


def _letters(name: str) -> str:
    return re.sub(r"[\W_]", "", class_key(name))


def with_known_classes(
    frames: Sequence[ReturnedFrame],
    classes: Sequence[str],
    meanings: Mapping[str, Mapping[str, str]],
    rename: Mapping[str, str],
    ignore: Iterable[str],
) -> list[ReturnedFrame]:
    """Under the config's spelling of each class. The names in `ignore` stay as they are.

    For each frame, `meanings` has the class that each of the tool's names stands for.
    """
    known = {class_key(name): name for name in classes}
    for name in (*rename, *ignore):
        if class_key(name) in known:
            raise UserError(f"'{name}' is one of data.classes. --rename and --ignore are for other names.")
    for old, new in rename.items():
        if class_key(new) not in known:
            raise UserError(f"--rename {old}={new}: '{new}' is none of data.classes. {suggest(new, classes)}")
    flagged = {class_key(name): name for name in ignore}
    flagged |= {class_key(old): known[class_key(new)] for old, new in rename.items()}
    roles = {class_key(box.name): box.name for frame in frames for box in frame.boxes if "role=" in box.attributes}
    renamed, unknown, counted = [], [], Counter[tuple[str, str]]()
    for frame in frames:
        meant = {class_key(old): known.get(class_key(new)) for old, new in meanings[frame.id].items()}
        names = roles | known | {old: new for old, new in meant.items() if new} | flagged
        unknown += [(box.name, frame) for box in frame.boxes if class_key(box.name) not in names]
        boxes = [box._replace(name=names.get(class_key(box.name), box.name)) for box in frame.boxes]
        counted.update((old.name, new.name) for old, new in zip(frame.boxes, boxes, strict=True))
        renamed.append(frame._replace(boxes=boxes))
    if unknown:
        counts = [f"{name[:60]!r} ({count})" for name, count in Counter(name for name, _ in unknown).most_common(20)]
        name, frame = unknown[0]
        raise UserError(
            f"{len(unknown)} box(es) are of classes that this run does not have: {', '.join(counts)}. "
            f"The first is in frame '{frame.id}' of {frame.source}. {suggest(name, classes)} "
            "Count them as a class with --rename OLD=NEW, or for good with active.tool_classes in the run's "
            "config.yaml. Or keep them out of training with --ignore NAME."
        )
    for (old, new), count in sorted(counted.items()):
        if class_key(old) != class_key(new):
            logger.info("%d box(es) of '%s' count as '%s'.", count, old, new)
    return renamed
