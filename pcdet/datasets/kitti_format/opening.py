"""Opening a KITTI folder: its splits, and all that can be checked without reading a scan or a label file."""

import logging
import shlex
from pathlib import Path

from pcdet.datasets.benchmark import TEST
from pcdet.datasets.ids import read_ids
from pcdet.datasets.kitti_format.layout import TESTING, FrameFolder, Layout
from pcdet.datasets.kitti_format.scans import check_scan_size
from pcdet.errors import UserError, sample_of, suggest

logger = logging.getLogger(__name__)

_BOTH = "trainval"
_BENCHMARK_URL = "https://www.cvlibs.net/datasets/kitti/eval_object.php?obj_benchmark=3d"
_SPLITS_URL = "https://raw.githubusercontent.com/open-mmlab/OpenPCDet/master/data/kitti/ImageSets"


def open_splits(layout: Layout, train_split: str, val_split: str) -> tuple[list[str], list[str]]:
    """The ids of the two named lists. The test set has none among the training frames."""
    _check_download(layout)
    train = _read_split(layout, train_split)
    val = [] if names_test_set(layout, train_split, val_split) else _read_split(layout, val_split)
    _report_assumptions(layout, train, val)
    return train, val


def open_test_set(layout: Layout, split: str) -> list[str]:
    """The ids of its list, if the split is the test set's and has one, or else of all its scans."""
    listed = split == TEST and layout.split(TEST).is_file()
    ids = _read_split(layout, TEST) if listed else _checked(layout, layout.scans.path, sorted(layout.scans.ids()))
    _report_assumptions(layout, [], ids)
    return ids


def names_test_set(layout: Layout, train_split: str, split: str) -> bool:
    """The split `test` lies in `testing`, unless there is none and it lists training frames that were set aside."""
    if split != TEST:
        return False
    if Layout(layout.root, TESTING).scans.path.is_dir() or not layout.split(TEST).is_file():
        return True
    return not set(_listed(layout, train_split)).isdisjoint(_listed(layout, TEST))


def _check_download(layout: Layout) -> None:
    if not layout.scans.path.is_dir():
        remedy = _make_twin(layout) if "twin" in layout.root.name.lower() else _download(layout)
        raise UserError(
            f"No KITTI data in {layout.root}: {layout.scans.path} is missing.\n{remedy}\n"
            "If it is elsewhere, give the folder that holds training/ with --data. "
            "The config demo/second_crb needs no download."
        )


def _download(layout: Layout) -> str:
    return (
        f"Download these from {_BENCHMARK_URL}\n"
        "  data_object_velodyne.zip (29 GB), data_object_calib.zip, data_object_label_2.zip\n"
        f"and unzip them in {layout.root}, which gives training/velodyne, training/calib and training/label_2.\n"
        f"Then fetch the usual split:\n  {_fetch_splits(layout)}"
    )


def _make_twin(layout: Layout) -> str:
    source = Layout(layout.root.with_name("kitti"))
    return (
        "Make the simulated twin of KITTI there:\n"
        f"  {shlex.join(['pcdet', 'simulate', '--layouts', str(source.root), '--output', str(layout.root)])}\n"
        f"That needs no scans, only data_object_calib.zip and data_object_label_2.zip from {_BENCHMARK_URL}\n"
        f"unzipped in {source.root}, and the usual split:\n  {_fetch_splits(source)}"
    )


def _fetch_splits(layout: Layout) -> str:
    return f"curl -fL --create-dirs -o {shlex.quote(str(layout.split('#1')))} '{_SPLITS_URL}/{{train,val}}.txt'"


def _read_split(layout: Layout, name: str) -> list[str]:
    return _checked(layout, layout.split(name), _listed(layout, name))


def _listed(layout: Layout, name: str) -> list[str]:
    if (path := layout.split(name)).is_file():
        return read_ids(path, layout.scans.ids())
    if name == _BOTH:
        return sorted({*_listed(layout, "train"), *_listed(layout, "val")})
    if name in ("train", "val"):
        raise UserError(
            f"{path} is missing: KITTI's download has no split into training and validation frames. "
            f"Fetch the usual one:\n  {_fetch_splits(layout)}"
        )
    known = sorted({"train", "val", _BOTH} | FrameFolder(path.parent, path.suffix).ids())
    raise UserError(f"{path} is missing. Check data.train_split and data.val_split. {suggest(name, known)}")


def _checked(layout: Layout, split: Path, ids: list[str]) -> list[str]:
    for folder, archive in ((layout.scans, "velodyne"), (layout.calibrations, "calib")):
        if missing := folder.missing(ids):
            raise UserError(
                f"{len(missing)} of the {len(ids)} frames in {split} have no file in {folder.path}, such as "
                f"'{folder[missing[0]].name}'. Unzip data_object_{archive}.zip in {layout.root}, or mend the list: "
                "it holds one id a line, such as 000123, and nothing else."
            )
    for frame_id in ids:
        check_scan_size(layout.scans[frame_id])
    return ids


def _report_assumptions(layout: Layout, train: list[str], val: list[str]) -> None:
    if layout.is_simulated:
        logger.info("%s holds simulated data.", layout.root)
    every = list(dict.fromkeys(train + val))
    planeless = "no road plane there, so pasted objects keep their own height"
    optional = (
        (layout.images, every, layout.without_image(every), "the image size that goes with each calibration"),
        (layout.planes, train, layout.planes.missing(train), planeless),
    )
    for folder, wanted, missing, assumption in optional:
        if missing:
            logger.warning(
                "%s has no file for %d of %d frames (%s): assuming %s.",
                *(folder.path, len(missing), len(wanted), sample_of(missing), assumption),
            )
