"""Make a LiDAR data set without a download."""

from pathlib import Path

from pcdet.datasets.simulator import DEFAULT_FRAMES, DEFAULT_WAYMO_FRAMES
from pcdet.datasets.simulator.segments import write_segments
from pcdet.datasets.simulator.twin.writing import write_twin
from pcdet.datasets.simulator.writing import write_dataset
from pcdet.errors import UserError, suggest

_FORMATS = {"kitti": (write_dataset, DEFAULT_FRAMES), "waymo": (write_segments, DEFAULT_WAYMO_FRAMES)}


def simulate(
    output: Path | str,
    frames: int | None = None,
    seed: int = 0,
    format: str = "kitti",
    layouts: Path | str | None = None,
) -> Path:
    """Ray-cast street scenes into the folder `output` as KITTI's or Waymo's files, a quarter of them for validation.

    With `layouts`, a KITTI folder, the scenes stand around the boxes of its label files, and keep its split.
    The folder `output` must be new or empty, or hold this very simulation already.
    """
    if format not in _FORMATS:
        raise UserError(f"Cannot simulate the format '{format}'. {suggest(format, _FORMATS)}")
    if layouts is None:
        write, default_frames = _FORMATS[format]
        write(Path(output), default_frames if frames is None else frames, seed)
    elif format == "kitti":
        write_twin(Path(output), Path(layouts), frames, seed)
    else:
        raise UserError(f"--layouts writes KITTI's files only. Leave out --format {format}.")
    return Path(output)
