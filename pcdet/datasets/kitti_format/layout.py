"""Where a KITTI download keeps its files."""

from collections.abc import Sequence
from dataclasses import dataclass
from glob import iglob
from pathlib import Path

from pcdet.run_files import MARKER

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
    def __init__(self, root: Path) -> None:
        self.root = root
        self.scans = FrameFolder(root / "training/velodyne", ".bin")
        self.calibrations = FrameFolder(root / "training/calib", ".txt")
        self.labels = FrameFolder(root / "training/label_2", ".txt")
        self.images = FrameFolder(root / "training/image_2", ".png")
        self._image_kinds = [FrameFolder(self.images.path, suffix) for suffix in _IMAGE_SUFFIXES]
        self.planes = FrameFolder(root / "training/planes", ".txt")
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
