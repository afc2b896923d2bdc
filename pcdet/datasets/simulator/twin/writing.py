"""A whole twin, as a KITTI folder."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from pcdet.datasets.kitti_format.layout import Layout
from pcdet.datasets.simulator.frames import black_image, plane_text, write_files
from pcdet.datasets.simulator.twin.layouts import RealFrame, Splits, read_frame, read_splits
from pcdet.datasets.simulator.twin.velodyne import scan
from pcdet.datasets.simulator.twin.world import build_world
from pcdet.datasets.simulator.writing import write_whole
from pcdet.errors import UserError
from pcdet.files import write_text
from pcdet.progress import track
from pcdet.seeding import derive_seed

_HALF_ANGLE = np.radians(43)
"""KITTI's camera sees up to 41.5° to either side."""


def write_twin(root: Path, layouts: Path, count: int | None, seed: int) -> None:
    if root.resolve().is_relative_to(layouts.resolve()):
        raise UserError(f"{root} is within {layouts}, which is only read. Choose an output folder outside it.")
    source = Layout(layouts)
    splits = read_splits(source) if count is None else read_splits(source).thinned(count)
    frames = [read_frame(source, frame_id) for frame_id in track(splits.ids, "Reading layouts", unit="frame")]

    def fill(draft: Path) -> None:
        target = Layout(draft)
        for frame in track(frames, "Simulating", unit="frame"):
            write_frame(target, frame, seed)
        for split, ids in (("train", splits.train), ("val", splits.val)):
            write_text(target.split(split), "".join(f"{frame_id}\n" for frame_id in ids))

    note = f"The labels and calibrations are copies, under their own licence. Layouts: {_digest(splits, frames)}\n"
    write_whole(root, len(frames), seed, "--layouts KITTI_DIR", fill, note)


def write_frame(target: Layout, frame: RealFrame, seed: int) -> None:
    rng = np.random.default_rng(derive_seed(seed, "twin", frame.id))
    world = build_world(frame, seed, rng)
    contents = {
        target.scans: scan(world, _HALF_ANGLE, rng).astype("<f4").tobytes(),
        target.labels: frame.label_file,
        target.calibrations: frame.calibration_file,
        target.planes: plane_text(world.terrain.plane, frame.calibration).encode(),
        target.images: black_image(frame.image_size),
    }
    write_files(frame.id, contents)


def _digest(splits: Splits, frames: Sequence[RealFrame]) -> str:
    """Tells the twin of one folder from that of another, wherever they lie."""
    digest = hashlib.blake2b(repr((splits.train, splits.val, splits.unlisted)).encode(), digest_size=8)
    for frame in frames:
        plane = None if frame.plane is None else [f"{value:.4f}" for value in frame.plane]
        digest.update(repr((frame.label_file, frame.calibration_file, frame.image_size, plane)).encode())
    return digest.hexdigest()
