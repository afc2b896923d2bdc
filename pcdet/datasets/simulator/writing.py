"""A whole simulated data set, which appears in its folder complete or not at all."""

import logging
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
from pcdet.seeding import derive_seed

log = logging.getLogger(__name__)

MIN_FRAMES, MAX_FRAMES = 2, 100_000

_LIDAR = Lidar(elevations=np.radians(np.linspace(1.5, -14.5, 32)), azimuths=np.radians(np.linspace(-42, 42, 337)))


def is_vacant(root: Path) -> bool:
    return not any(root.iterdir()) if root.is_dir() else not root.exists()


def write_dataset(root: Path, frames: int, seed: int) -> None:
    """The last quarter of the frames is for validation. A folder that holds anything is never changed."""
    if not MIN_FRAMES <= frames <= MAX_FRAMES:
        raise UserError(f"Cannot simulate {frames} frames. Ask for {MIN_FRAMES} to {MAX_FRAMES:,}.")
    description = f"Simulated data in KITTI's layout, not real scans: pcdet simulate --frames {frames} --seed {seed}\n"
    if is_vacant(root):
        log.info("Simulating %d frames in %s.", frames, root)
        target = root.resolve()
        try:
            target.parent.mkdir(parents=True, exist_ok=True)
            with TemporaryDirectory(".partial", f".{target.name}.", target.parent) as scratch:
                draft = Layout(Path(scratch) / "data")
                _write_frames(draft, frames, seed)
                write_text(draft.simulation_marker, description)
                draft.root.replace(target)
        except OSError as error:
            # Otherwise, another process has filled the folder meanwhile.
            if is_vacant(root):
                raise UserError(f"Cannot write {root}: {error.strerror}. Choose another folder.") from None
    marker = Layout(root).simulation_marker
    if not marker.is_file() or read_text(marker) != description:
        raise UserError(f"{root} holds other data, which is never overwritten. Choose a new folder, or delete it.")


def _write_frames(layout: Layout, frames: int, seed: int) -> None:
    ids = [f"{index:06d}" for index in range(frames)]
    for frame_id in track(ids, "Simulating", unit="frame"):
        rng = np.random.default_rng(derive_seed(seed, "simulate", frame_id))
        scene = random_street(rng)
        write_frame(layout, frame_id, scene, _LIDAR.scan(build_solids(scene, rng), scene.ground, rng))
    first_val = frames * 3 // 4
    for split, members in (("train", ids[:first_val]), ("val", ids[first_val:])):
        write_text(layout.split(split), "".join(f"{frame_id}\n" for frame_id in members))
