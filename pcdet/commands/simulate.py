"""Make a LiDAR data set without a download."""

from pathlib import Path

from pcdet.datasets.simulator import DEFAULT_FRAMES
from pcdet.datasets.simulator.writing import write_dataset


def simulate(output: Path | str, frames: int = DEFAULT_FRAMES, seed: int = 0) -> Path:
    """Ray-cast street scenes into the folder `output` in KITTI's layout, a quarter of them for validation.

    The folder must be new or empty, or hold this very simulation already.
    """
    write_dataset(Path(output), frames, seed)
    return Path(output)
