"""A whole simulated data set, which appears in its folder complete or not at all."""

import logging
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from pcdet.datasets.kitti_format.layout import Layout
from pcdet.datasets.simulator.frames import write_frame
from pcdet.datasets.simulator.lidar import Lidar
from pcdet.datasets.simulator.shapes import build_solids
from pcdet.datasets.simulator.streets import random_street
from pcdet.errors import UserError
from pcdet.files import read_text, write_text
from pcdet.progress import track
from pcdet.run_files import MARKER
from pcdet.seeding import derive_seed

logger = logging.getLogger(__name__)

MIN_FRAMES, MAX_FRAMES = 2, 100_000

_LIDAR = Lidar(elevations=np.radians(np.linspace(1.5, -14.5, 32)), azimuths=np.radians(np.linspace(-42, 42, 337)))


def is_vacant(root: Path) -> bool:
    return not any(root.iterdir()) if root.is_dir() else not root.exists()


def write_dataset(root: Path, frames: int, seed: int) -> None:
    write_whole(root, frames, seed, "--format kitti", lambda draft: _write_frames(Layout(draft), frames, seed))


def split_frames(frames: int) -> dict[str, range]:
    """The last quarter is for validation."""
    return {"train": range(frames * 3 // 4), "val": range(frames * 3 // 4, frames)}


def check_frame_count(frames: int) -> None:
    if not MIN_FRAMES <= frames <= MAX_FRAMES:
        raise UserError(f"Cannot simulate {frames} frames. Ask for {MIN_FRAMES} to {MAX_FRAMES:,}.")


def write_whole(root: Path, frames: int, seed: int, source: str, fill: Callable[[Path], None], note: str = "") -> None:
    """A folder that holds anything is never changed. Its marker names the `source` flag, and ends with the `note`."""
    check_frame_count(frames)
    description = f"Simulated data, not real scans: pcdet simulate {source} --frames {frames} --seed {seed}\n{note}"
    if is_vacant(root):
        logger.info("Simulating %d frames in %s.", frames, root)
        target = root.resolve()
        try:
            target.parent.mkdir(parents=True, exist_ok=True)
            with TemporaryDirectory(".partial", f".{target.name}.", target.parent) as scratch:
                draft = Path(scratch) / "data"
                fill(draft)
                write_text(draft / MARKER, description)
                draft.replace(target)
        except OSError as error:
            # Otherwise, another process has filled the folder meanwhile.
            if is_vacant(root):
                raise UserError(f"Cannot write {root}: {error.strerror}. Choose another folder.") from None
    marker = root / MARKER
    if not marker.is_file() or read_text(marker) != description:
        raise UserError(f"{root} holds other data, which is never overwritten. Choose a new folder, or delete it.")


def _write_frames(layout: Layout, frames: int, seed: int) -> None:
    ids = [f"{index:06d}" for index in range(frames)]
    for frame_id in track(ids, "Simulating", unit="frame"):
        rng = np.random.default_rng(derive_seed(seed, "simulate", frame_id))
        scene = random_street(rng)
        write_frame(layout, frame_id, scene, _LIDAR.scan(build_solids(scene, rng), scene.ground, rng))
    for split, members in split_frames(frames).items():
        write_text(layout.split(split), "".join(f"{ids[index]}\n" for index in members))
