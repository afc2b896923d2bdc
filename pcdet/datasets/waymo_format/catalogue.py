"""Which segments a folder holds, and which of them each split names."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from pcdet.config.data import WaymoConfig
from pcdet.datasets.ids import read_ids
from pcdet.datasets.waymo_format.parquet import LISTING, ParquetSegment
from pcdet.datasets.waymo_format.processed import ProcessedSegment
from pcdet.datasets.waymo_format.segment import TESTING, Segment, segment_name
from pcdet.datasets.waymo_format.tfrecord import TfRecordSegment
from pcdet.errors import UserError, sample_of, suggest

ALL = "all"

_FOLDERS = {"train": "training", "val": "validation", "test": TESTING}
_PARENTS = ("", "raw_data", "individual_files", "v2")
_PREFERENCE = ("processed", "tfrecord", "parquet")


class Catalogue:
    def __init__(self, config: WaymoConfig, named: Sequence[Segment] = ()) -> None:
        """It holds the `named` segments, or else those under the root."""
        self.root, layout = config.root, config.waymo.layout
        found = sorted(named or _find(config.root, config), key=lambda segment: _PREFERENCE.index(segment.layout))
        self._folders = {(segment.name, segment.folder) for segment in found}
        self.segments = {segment.name: segment for segment in reversed(found) if layout in ("auto", segment.layout)}
        if found and not self.segments:
            raise UserError(f"data.waymo.layout is '{layout}', but {self.root} holds only '{found[0].layout}' data.")
        if not found:
            raise UserError(
                f"No Waymo data in {self.root}. Register at https://waymo.com/open, and download one of these:\n"
                "  Perception v1: training/*.tfrecord and validation/*.tfrecord\n"
                "  Perception v2: training/ and validation/, each with the folders lidar, lidar_pose, "
                "lidar_calibration, vehicle_pose and lidar_box\n"
                f"OpenPCDet's {config.waymo.processed_folder}/ with ImageSets/ will do too. If the data is elsewhere, "
                "give its folder with --data. `pcdet simulate --format waymo` makes a stand-in."
            )

    def names(self, split: str) -> list[str]:
        """Those that the split's list gives, or else those in the split's folder. There may be none."""
        if (path := self._list(split)).is_file():
            names = list(map(segment_name, read_ids(path)))
            if twice := [name for name, count in Counter(names).items() if count > 1]:
                raise UserError(f"{path} names the segment {twice[0]} twice, spelt in two ways. Remove one.")
            return names
        folder = _FOLDERS.get(split, split)
        return sorted(name for name in self.segments if split == ALL or (name, folder) in self._folders)

    def members(self, split: str) -> list[Segment]:
        path, names = self._list(split), self.names(split)
        if missing := [name for name in names if name not in self.segments]:
            raise UserError(
                f"{len(missing)} of the {len(names)} segments in {path} are not in {self.root} ({sample_of(missing)}). "
                "Download them, or mend the list: it holds one segment's file name a line, and nothing else."
            )
        if not names:
            known = [*_FOLDERS, ALL, *(file.stem for file in path.parent.glob("*.txt"))]
            raise UserError(
                f"The split '{split}' has no segments. {'' if split in known else suggest(split, known) + ' '}"
                f"List their file names in {path}, or move them into {self.root / _FOLDERS.get(split, 'training')}. "
                f"To use every segment, set data.train_split or data.val_split to '{ALL}'."
            )
        return [self.segments[name] for name in names]

    def _list(self, split: str) -> Path:
        return self.root / "ImageSets" / f"{split}.txt"


def segments_at(path: Path, config: WaymoConfig) -> list[Segment]:
    """Those that a path names: a file of one in any layout, or a folder of them."""
    files = sorted(path.glob("[!.]*.parquet")) if path.is_dir() else [path]
    listings = [file.absolute().parents[1] / LISTING / file.name for file in files if file.suffix == ".parquet"]
    if listings and path.exists():
        return list(map(ParquetSegment, listings))
    return list(_segments_of(path)) or list(_find(path, config))


def _find(root: Path, config: WaymoConfig) -> Iterator[Segment]:
    """Only the usual folders are searched, since OpenPCDet's object database beside them has millions of files."""
    parents = (*_PARENTS, config.waymo.processed_folder)
    for folder in (root / parent / child for parent in parents for child in ("", *_FOLDERS.values())):
        for path in sorted(folder.glob("[!.]*")):
            yield from _segments_of(path)


def _segments_of(path: Path) -> Iterator[Segment]:
    if path.suffix == ".tfrecord":
        yield TfRecordSegment(path)
    elif path.name == LISTING:
        yield from map(ParquetSegment, path.glob("[!.]*.parquet"))
    elif path.suffix == ".pkl" and path.stem == path.parent.name:
        yield ProcessedSegment(path)
    elif (listing := path / f"{path.name}.pkl").exists():
        yield ProcessedSegment(listing)
