"""What is wrong with a data set under a config, each with its remedy."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from pcdet.annotation.classes import names_in_packages, require_tool_names
from pcdet.config.data import DataConfig
from pcdet.config.schema import Config
from pcdet.datasets.base import Dataset
from pcdet.datasets.custom import Custom
from pcdet.datasets.custom_format.folder import LABELS, find_files
from pcdet.datasets.fitness import require_fitting, require_learnable, require_trainable
from pcdet.datasets.samples import learnable
from pcdet.errors import UserError, did_you_mean, sample_of
from pcdet.models.detectors import AnchorDetector
from pcdet.registry import TOOLS
from pcdet.structures.boxes import OTHER_CLASS, Labels
from pcdet.survey.sweeps import SweepStatistics, ground_height, lacking_intensity
from pcdet.survey.tally import FrameTally

_MAX_LISTED = 20
_ANCHOR_RATIO, _ANCHOR_LIFT = 1.5, 1.4
"""How far from its class's median box an anchor may be in size, and in metres of height."""
_CLEARED = 0.5
"""A range may start so many metres above the ground, to leave the road's points out."""

Frames = Sequence[FrameTally]


@dataclass(frozen=True)
class Finding:
    text: str
    """The cause, then the remedy."""
    stops: bool = False
    """A run would not get past it."""


def find_all(config: Config, dataset: Dataset, frames: Frames) -> Iterator[Finding]:
    sweeps = [frame.sweep for frame in frames if frame.sweep]
    yield from listed([fault for frame in frames for fault in frame.faults], stops=True)
    if not any(frame.faults for frame in frames):
        labelled = {one.id: one.labels for one in frames if one.split == "train" and one.labels is not None}
        yield from _refusal(lambda: require_trainable(dataset))
        yield from _refusal(lambda: require_fitting(dataset, labelled))
    yield from _splits(dataset, frames)
    yield from _duplicates(dataset, frames)
    yield from _points(config.data, frames)
    yield from _boxes(config.data, frames)
    yield from _classes(config, frames)
    if sweeps:
        yield from _ground(config, sweeps)
        if config.data.point_columns > 3 and (warning := lacking_intensity(sweeps)):
            yield Finding(warning)
    if isinstance(dataset, Custom):
        yield from _stray_labels(dataset)
    if config.data.asks_people:
        tool, active = TOOLS[config.active.tool](), config.active
        yield from _refusal(lambda: require_tool_names(tool, names_in_packages(config), active.tool_classes))


def listed(messages: Sequence[str], stops: bool) -> Iterator[Finding]:
    distinct = list(dict.fromkeys(messages))
    yield from (Finding(message, stops) for message in distinct[:_MAX_LISTED])
    if len(distinct) > _MAX_LISTED:
        yield Finding(f"{len(distinct) - _MAX_LISTED} more like these. Mend those above, and check again.", stops)


def _refusal(check: Callable[[], object]) -> Iterator[Finding]:
    """A run's own check, so that the two cannot disagree."""
    try:
        check()
    except UserError as error:
        yield Finding(str(error), stops=True)


def _splits(dataset: Dataset, frames: Frames) -> Iterator[Finding]:
    train, val = ([frame for frame in frames if frame.split == split] for split in ("train", "val"))
    labelled = {frame.id: frame.labels for frame in train if frame.labels is not None}
    if not train:
        yield Finding("There is no training frame. Add clouds, or shorten the list of validation frames.", stops=True)
    elif labelled and not _asks_first(dataset, labelled, len(train)):
        yield from _refusal(lambda: require_learnable(labelled, dataset.config, more_frames=False))
    elif not any(frame.faults for frame in train):
        yield Finding("No training frame has a box. Start with `pcdet train-active`, which chooses some to label.")
    if not val:
        yield Finding("There is no validation frame, so nothing will be scored. List some, to measure AP.")
    elif waiting := [frame.id for frame in val if frame.labels is None and not frame.faults]:
        yield Finding(
            f"{len(waiting)} of the {len(val)} validation frames have no labels ({sample_of(waiting)}), and are not "
            "scored. Add their label files, or let `pcdet train-active` ask for them."
        )


def _asks_first(dataset: Dataset, labelled: Mapping[str, Labels], frames: int) -> bool:
    """The labels hold no box, and the loop would ask people for some."""
    return dataset.config.asks_people and len(labelled) < frames and not any(map(len, labelled.values()))


def _duplicates(dataset: Dataset, frames: Frames) -> Iterator[Finding]:
    first: dict[bytes, FrameTally] = {}
    twins = [(first.setdefault(frame.digest, frame), frame) for frame in frames if frame.digest]
    if across := {one.id: f"{one.id} = {other.id}" for one, other in twins if one.split != other.split}:
        leaks = bool(dataset.originals(across))
        fate = (
            "which would inflate AP. Remove one of each pair" if leaks else "and those are never chosen or trained on"
        )
        pairs = sample_of(list(across.values()))
        yield Finding(f"{len(across)} validation cloud(s) are duplicates of training clouds ({pairs}), {fate}.", leaks)
    if inside := [f"{one.id} = {other.id}" for one, other in twins if one.split == other.split and one is not other]:
        yield Finding(
            f"{len(inside)} cloud(s) are duplicates within a split ({sample_of(inside)}), and may be labelled twice. "
            "Remove one of each pair."
        )


def _points(data: DataConfig, frames: Frames) -> Iterator[Finding]:
    if empty := [frame.id for frame in frames if not frame.digest and not frame.faults]:
        yield Finding(f"{len(empty)} cloud(s) have no points ({sample_of(empty)}). Export them again, or remove them.")
    outside = [frame.id for frame in frames if frame.digest and not frame.points_in_range]
    if outside and any(frame.points_in_range for frame in frames if frame.split == "train"):  # Or a run stops.
        yield Finding(
            f"{len(outside)} cloud(s) have no point in data.range {list(data.range)} ({sample_of(outside)}). "
            "Set data.range to cover them, or move them into the sensor's frame."
        )


def _boxes(data: DataConfig, frames: Frames) -> Iterator[Finding]:
    outside = {
        frame.id: int((labels.classes != OTHER_CLASS).sum()) - len(learnable(labels, data.range))
        for frame in frames
        if (labels := frame.labels) is not None
    }
    if ids := [frame_id for frame_id, count in outside.items() if count]:
        yield Finding(
            f"{sum(outside.values())} box(es) lie outside data.range, in {len(ids)} frame(s) ({sample_of(ids)}). "
            "Training skips them, and scoring may count them as missed. Widen data.range if they matter."
        )
    if ids := [frame.id for frame in frames if frame.hollow_boxes]:
        yield Finding(
            f"{sum(frame.hollow_boxes for frame in frames)} box(es) hold no points, in {len(ids)} frame(s) "
            f"({sample_of(ids)}). Look at them with `pcdet show`: a box gives its centre, in the cloud's own frame."
            + (" If they are right, data.min_points=1 leaves them out of plain AP." if data.name == "custom" else "")
        )


def _classes(config: Config, frames: Frames) -> Iterator[Finding]:
    classes = config.data.classes
    others = Counter(name for frame in frames for name in frame.other_names)
    if others:
        counts = ", ".join(f"'{name}' ({count})" for name, count in others.most_common(_MAX_LISTED))
        hints = [f" '{name}': {hint}" for name in others if (hint := did_you_mean(name, classes))]
        yield Finding(
            f"Boxes of classes that are not in data.classes count as background: {counts}. Correct their names, "
            f"or add them to data.classes and model.anchors.{''.join(hints[:_MAX_LISTED])}"
        )
    train = [frame.labels for frame in frames if frame.split == "train" and frame.labels is not None]
    for position, name in enumerate(classes if train else ()):
        boxes = np.concatenate([one.geometry[one.classes == position] for one in train])
        anchor = config.model.anchors[name] if isinstance(config.model, AnchorDetector) else None
        if not len(boxes):
            yield Finding(f"No training label is a '{name}'. Label some, or take it out of data.classes.")
            continue
        size, bottom = np.median(boxes[:, 3:6], axis=0), np.median(boxes[:, 2] - boxes[:, 5] / 2)
        if anchor and (
            np.abs(np.log(size / anchor.size)).max() > np.log(_ANCHOR_RATIO)
            or abs(bottom - anchor.bottom) > _ANCHOR_LIFT
        ):
            yield Finding(
                f"model.anchors.{name} is unlike the class's {len(boxes)} box(es). "
                f"Use their median: size [{', '.join(f'{side:.2f}' for side in size)}] and bottom {bottom:.2f}."
            )


def _ground(config: Config, sweeps: Sequence[SweepStatistics]) -> Iterator[Finding]:
    ground, (low, high) = ground_height(sweeps), config.data.range[2::3]
    if not isinstance(config.model, AnchorDetector):
        return
    lowest = min(anchor.bottom for anchor in config.model.anchors.values())
    if not low - _CLEARED <= ground <= high - 1 or abs(lowest - ground) > _ANCHOR_LIFT:
        yield Finding(
            f"The ground is at z = {ground:.2f}, but data.range runs from {low:g} to {high:g} in z, and the lowest "
            f"anchor stands at {lowest:g}. Move them to the ground's height, as `pcdet init` does."
        )


def _stray_labels(dataset: Custom) -> Iterator[Finding]:
    folder = dataset.folder
    used = {path for frame_id in folder.names for path in folder.label_files(frame_id)}
    files = find_files(folder.root, (".txt", ".json"))
    stray = sorted(
        name for name in files if "label" in name.lower().rpartition("/")[0] and folder.root / name not in used
    )
    if stray:
        yield Finding(
            f"{len(stray)} label file(s) belong to no cloud ({sample_of(stray)}). Those that count are plain text, "
            f"in {folder.root / LABELS}, and named as their cloud is, with .txt. "
            "A tool's own files go into a run with `pcdet import`."
        )
