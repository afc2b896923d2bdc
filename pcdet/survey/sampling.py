"""Measuring a folder from a bounded sample of its clouds and boxes."""

import logging
from array import array
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pcdet.datasets.clouds import read_cloud
from pcdet.datasets.clouds.placement import JUDGED, require_centred
from pcdet.datasets.clouds.raw import CLEARLY, COUNTS, column_fits
from pcdet.datasets.custom_format.box_text import read_boxes
from pcdet.datasets.custom_format.boxes import MAX_CLASSES, class_key
from pcdet.datasets.custom_format.folder import CloudFolder
from pcdet.datasets.ids import spread
from pcdet.datasets.readings import Reading, converted
from pcdet.errors import UserError
from pcdet.extras import MissingExtra
from pcdet.progress import track
from pcdet.survey.sweeps import SweepStatistics

logger = logging.getLogger(__name__)

_USUAL_COLUMNS, _VALUES = (4, 5), 2**20
_CLOUDS, _BOXES_PER_CLASS = 200, 2000


@dataclass(frozen=True, eq=False)
class ClassSample:
    name: str
    count: int
    boxes: np.ndarray
    """(n, 7): a bounded sample."""
    centres: np.ndarray
    """(count, 3): where all of them lie."""


def infer_bin_columns(folder: CloudFolder) -> int:
    """From the files' sizes, and among the counts that those allow, from how their values repeat."""
    paths = [folder.cloud(frame_id) for frame_id, name in folder.names.items() if name.lower().endswith(".bin")]
    sizes = {path: size for path in paths if path.is_file() and (size := path.stat().st_size)}
    if not sizes:
        return _USUAL_COLUMNS[0]
    samples = [column_fits(np.fromfile(path, "<f4", _VALUES)) for path in spread(list(sizes), JUDGED)]
    shares = {count: np.mean(np.fromiter(sizes.values(), np.int64) % (4 * count) == 0) for count in COUNTS}
    fits = {count: np.median([one.get(count, 0) for one in samples]) for count in COUNTS if shares[count] >= 0.8}
    best = max(fits.values(), default=0)
    if best > CLEARLY:
        likely = [min(count for count in fits if fits[count] > best - CLEARLY)]
    else:
        likely = [count for count in _USUAL_COLUMNS if count in fits]
    # A sensor whose beams alternate looks as if it had twice its columns.
    if len(likely) == 1 and likely[0] <= max(_USUAL_COLUMNS):
        return likely[0]
    usual = " and ".join(f"{shares[count]:.0%} of their sizes fit {count}" for count in _USUAL_COLUMNS)
    raise UserError(
        f"The .bin files in {folder.clouds} leave it in doubt how many float32 columns a point has: "
        f"{f'their values suggest {likely[0]}' if len(likely) == 1 else usual}. Give it with --bin-columns N: 4 for x, "
        "y, z and intensity, as in KITTI, or 5 as in nuScenes. All .bin files must have the same."
    )


def sample_sweeps(folder: CloudFolder, bin_columns: int) -> dict[str, SweepStatistics]:
    """Measure a sample of the clouds that can be read and have points."""
    sweeps, faults = {}, []
    for frame_id in track(spread(list(folder.names), _CLOUDS), "Measuring clouds", unit="cloud"):
        try:
            points = read_cloud(folder.cloud(frame_id), bin_columns).points
        except MissingExtra:
            raise
        except UserError as error:
            faults.append(str(error))
            continue
        require_centred(points, folder.cloud(frame_id))
        if len(points):
            sweeps[frame_id] = SweepStatistics.of(points)
    if not sweeps:
        raise UserError(faults[0] if faults else f"The clouds in {folder.clouds} have no points. Export them again.")
    if faults:
        logger.warning("%d cloud(s) cannot be read, and would stop a run. The first: %s", len(faults), faults[0])
    return sweeps


def sample_classes(folder: CloudFolder, labelled: Sequence[str], conventions: Reading) -> list[ClassSample]:
    """Every class in the label files, the commonest first."""
    counts: Counter[str] = Counter()
    spellings: dict[str, str] = {}
    kept: dict[str, np.ndarray] = {}
    centres: defaultdict[str, array] = defaultdict(lambda: array("f"))
    # Shuffled, so that the first boxes of a class are a fair sample of it.
    order = np.random.default_rng(0).permutation(len(labelled))
    for position in track(order, "Reading labels", unit="frame"):
        path = folder.label_file(labelled[position])
        boxes = read_boxes(path)
        for box, name in zip(converted(boxes.geometry, conventions), boxes.names, strict=True):
            key = class_key(name)
            spellings[key] = min(name, spellings.get(key, name))
            if key not in kept:
                kept[key] = np.empty((_BOXES_PER_CLASS, 7), np.float32)
            if counts[key] < _BOXES_PER_CLASS:
                kept[key][counts[key]] = box
            counts[key] += 1
            centres[key].extend(box[:3].tolist())
        if len(counts) > MAX_CLASSES:
            raise UserError(f"{path} brings the classes to over {MAX_CLASSES}. Remove whatever follows a box's class.")
    ranked = sorted(counts, key=lambda key: (-counts[key], key))
    return [
        ClassSample(spellings[key], counts[key], kept[key][: counts[key]], np.reshape(centres[key], (-1, 3)))
        for key in ranked
    ]
