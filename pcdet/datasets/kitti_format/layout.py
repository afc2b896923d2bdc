"""Where a KITTI download keeps its files."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from glob import iglob
from pathlib import Path

from pcdet.run_files import MARKER

SCANS, TESTING = "velodyne", "testing"

_IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".PNG", ".JPG", ".JPEG")


@dataclass(frozen=True)
class FrameFolder:
    """A folder with a file per frame."""

    path: Path
    suffix: str

    def __getitem__(self, frame_id: str) -> Path:
        return self.path / f"{frame_id}{self.suffix}"

    def ids(self) -> set[str]:
        """The frames that have a file. Hidden files, such as those that macOS adds to archives, are none."""
        names = iglob(f"*{self.suffix}", root_dir=self.path)  # noqa: PTH207 (making paths takes most of the time)
        return {name.removesuffix(self.suffix) for name in names}

    def missing(self, ids: Sequence[str]) -> list[str]:
        present = self.ids()
        return [frame_id for frame_id in ids if frame_id not in present]


class Layout:
    def __init__(self, root: Path, part: str = "training") -> None:
        """The `part` is the folder that holds the frames. KITTI numbers those of each part from 0."""
        self.root, self.part = root, root / part
        self.scans = FrameFolder(self.part / SCANS, ".bin")
        self.calibrations = FrameFolder(self.part / "calib", ".txt")
        self.labels = FrameFolder(self.part / "label_2", ".txt")
        self.images = FrameFolder(self.part / "image_2", ".png")
        self._image_kinds = [FrameFolder(self.images.path, suffix) for suffix in _IMAGE_SUFFIXES]
        self.planes = FrameFolder(self.part / "planes", ".txt")
        self.simulation_marker = root / MARKER

    @property
    def is_simulated(self) -> bool:
        return self.simulation_marker.exists()

    def image(self, frame_id: str) -> Path | None:
        return next(filter(Path.exists, (kind[frame_id] for kind in self._image_kinds)), None)

    def without_image(self, ids: Sequence[str]) -> list[str]:
        present = set().union(*(kind.ids() for kind in self._image_kinds))
        return [frame_id for frame_id in ids if frame_id not in present]

    def split(self, name: str) -> Path:
        return self.root / "ImageSets" / f"{name}.txt"


def as_test_set(folder: Path) -> Layout | None:
    """The layout of a folder that is `testing`, or like it: one with scans and calibrations, but no labels."""
    folder = Path(os.path.abspath(folder))  # noqa: PTH100 (a link's own name and place count)
    layout = Layout(folder.parent, folder.name)
    is_alike = layout.calibrations.path.is_dir() and not layout.labels.path.exists() and folder.name != "training"
    return layout if (folder.name == TESTING or is_alike) and layout.scans.ids() else None
