"""The sample segment in its three layouts, whole and damaged."""

import pickle
import sys

import numpy as np
import pyarrow.parquet as pq
import pytest

from pcdet.datasets.waymo_format.pickles import load_plain
from pcdet.errors import UserError
from pcdet.structures.boxes import OTHER_CLASS

NAME = "1_0000_000_0020_000"
STEM = f"segment-{NAME}_with_camera_labels"
FOLDER = f"waymo_processed_data_v0_5_0/{STEM}"
LAYOUTS = ("tfrecord", "parquet", "processed")
IDS = [f"{NAME}_000", f"{NAME}_001"]


def component(name):
    return f"v2/{name}/{NAME}.parquet"


def assert_official_points(dataset, root):
    stored = np.load(root / "expected_points.npz")
    assert dataset.ids("val") == IDS
    for number, frame_id in enumerate(IDS):
        keys = [f"frame{number}_laser{laser}_return{echo}" for laser in range(1, 6) for echo in (1, 2)]
        expected, points = np.concatenate([stored[key] for key in keys]), dataset.scans.points(frame_id)
        assert points.dtype == np.float32
        assert np.linalg.norm(points[:, :3] - expected[:, :3], axis=1).max() < 1e-3
        np.testing.assert_allclose(points[:, 3:], np.c_[np.tanh(expected[:, 3]), expected[:, 4]], atol=4e-5)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_points_are_the_official_decoders(open_waymo, waymo_sample, layout):
    assert_official_points(open_waymo(waymo_sample, layout=layout), waymo_sample)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_labels_and_zones_are_those_that_openpcdet_stored(open_waymo, waymo_sample, layout):
    dataset = open_waymo(waymo_sample, "data.waymo.keep_no_label_zones=false", "data.point_columns=3", layout=layout)
    for number, frame in enumerate(pickle.loads((waymo_sample / FOLDER / f"{STEM}.pkl").read_bytes())):
        stored, labels = np.load(waymo_sample / FOLDER / f"{number:04d}.npy"), dataset.labels(IDS[number])
        assert (stored[:, 5] != -1).any()
        np.testing.assert_allclose(dataset.scans.points(IDS[number]), stored[stored[:, 5] == -1, :3], atol=1e-3)
        np.testing.assert_allclose(labels.geometry, frame["annos"]["gt_boxes_lidar"][:, :7], atol=1e-5)
        # The second has no points, and the fifth is a sign.
        assert labels.classes.tolist() == [0, OTHER_CLASS, 1, 1, OTHER_CLASS, 2]
        assert dataset.objects(IDS[number])["difficulty"].tolist() == frame["annos"]["difficulty"].tolist()
        index = dataset.segments.frame(IDS[number])[0].index
        assert (index.context, index.entries[number].timestamp) == tuple(frame["metadata"].values())


def test_parquet_rows_may_come_in_any_order_and_grouping(open_waymo, waymo_sample):
    for seed, path in enumerate(sorted(waymo_sample.glob("v2/*/*.parquet"))):
        rows = pq.read_table(path)
        order = np.arange(len(rows))[::-1] if len(rows) == 2 else np.random.default_rng(seed).permutation(len(rows))
        pq.write_table(rows.take(order), path, row_group_size=3)
    assert_official_points(open_waymo(waymo_sample, layout="parquet"), waymo_sample)


def test_parquet_needs_no_labels_until_they_are_asked_for(open_waymo, waymo_sample):
    (waymo_sample / component("lidar_box")).unlink()
    dataset = open_waymo(waymo_sample, layout="parquet")
    assert_official_points(dataset, waymo_sample)
    with pytest.raises(UserError, match="without labels"):
        dataset.labels(IDS[0])


def test_missing_parquet_parts_are_named(open_waymo, waymo_sample):
    path = waymo_sample / component("lidar")
    rows = pq.read_table(path)
    for changed, complaint in ((rows.slice(0, 5), "lacks the frame"), (rows.remove_column(3), "no column")):
        pq.write_table(changed, path)
        with pytest.raises(UserError, match=f"lidar/{NAME}.*{complaint}"):
            open_waymo(waymo_sample, layout="parquet").ids("val")
    path.unlink()
    with pytest.raises(UserError, match=f"lidar/{NAME}.parquet is missing"):
        open_waymo(waymo_sample, layout="parquet").ids("val")


@pytest.mark.parametrize("keep", [0, 5, 0.3, -1])
@pytest.mark.parametrize(
    ("layout", "file"),
    [
        ("tfrecord", f"{STEM}.tfrecord"),
        ("processed", f"{FOLDER}/{STEM}.pkl"),
        ("processed", f"{FOLDER}/0001.npy"),
        *(("parquet", component(name)) for name in ("lidar", "lidar_pose", "lidar_calibration", "vehicle_pose")),
    ],
)
def test_a_truncated_file_is_named(open_waymo, waymo_sample, layout, file, keep):
    data = (waymo_sample / file).read_bytes()
    (waymo_sample / file).write_bytes(data[: keep if isinstance(keep, int) else int(keep * len(data))])
    with pytest.raises(UserError, match=f"Cannot read .*{file}"):
        open_waymo(waymo_sample, layout=layout).ids("val")


@pytest.mark.parametrize("at", [0, 9, 500, 50_000, -1])
def test_a_flipped_bit_is_caught(open_waymo, waymo_sample, at):
    data = bytearray((path := waymo_sample / f"{STEM}.tfrecord").read_bytes())
    data[at] ^= 1
    path.write_bytes(data)
    with pytest.raises(UserError, match=rf"{STEM}\.tfrecord: .*byte"):
        open_waymo(waymo_sample, layout="tfrecord").ids("val")


@pytest.mark.parametrize(("layout", "module"), [("tfrecord", "google_crc32c"), ("parquet", "pyarrow")])
def test_a_missing_extra_is_named(open_waymo, waymo_sample, monkeypatch, layout, module):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(UserError, match=rf"needs {module}\. Install the extra 'waymo':\n.*pip install .*pyarrow"):
        open_waymo(waymo_sample, layout=layout).ids("val")


def test_crbs_folders_have_seven_columns_no_metadata_and_maybe_no_boxes(open_waymo, waymo_sample):
    frames = pickle.loads((path := waymo_sample / FOLDER / f"{STEM}.pkl").read_bytes())
    for frame in frames:
        del frame["metadata"]
    frames[0]["annos"]["gt_boxes_lidar"] = frames[0]["annos"]["gt_boxes_lidar"][:, :7]
    frames[1]["annos"] = {key: np.array([]) for key in frames[1]["annos"]} | {"gt_boxes_lidar": np.zeros((0, 7))}
    path.write_bytes(pickle.dumps(frames))
    dataset = open_waymo(waymo_sample, layout="processed")
    assert [len(dataset.labels(frame_id)) for frame_id in dataset.ids("val")] == [6, 0]


def test_bad_points_are_left_out_by_name(open_waymo, waymo_sample, caplog):
    stored = np.load(path := waymo_sample / FOLDER / "0000.npy")
    stored[0, 3], stored[1, 0] = np.nan, 3000
    np.save(path, stored)
    np.testing.assert_array_equal(
        open_waymo(waymo_sample, layout="processed").scans.points(IDS[0])[:, 0], stored[2:, 0]
    )
    assert f"{STEM}.pkl, frame 0: left out 2 point(s)" in caplog.text


class Call:
    def __init__(self, function, *arguments):
        self.call = function, arguments

    def __reduce__(self):
        return self.call


def test_an_array_with_a_damaged_header_is_named(open_waymo, waymo_sample):
    path = waymo_sample / FOLDER / "0000.npy"
    path.write_bytes(path.read_bytes().replace(b"}", b"(", 1))
    with pytest.raises(UserError, match=r"Cannot read .*0000\.npy"):
        open_waymo(waymo_sample, layout="processed").ids("val")


def test_a_pickle_never_runs_code(open_waymo, waymo_sample, tmp_path):
    witness = tmp_path / "ran.npy"
    for call in (Call(open, str(witness), "w"), Call(np.save, str(witness), 1)):
        (waymo_sample / FOLDER / f"{STEM}.pkl").write_bytes(pickle.dumps([call]))
        with pytest.raises(UserError, match=rf"{STEM}\.pkl: it asks to run"):
            open_waymo(waymo_sample, layout="processed").ids("val")
    assert not witness.exists()


@pytest.mark.parametrize("content", [{"a": 1}, [1], None, [{"point_cloud": {"sample_idx": -1}}]])
def test_another_kind_of_pickle_is_named(open_waymo, waymo_sample, content):
    (waymo_sample / FOLDER / f"{STEM}.pkl").write_bytes(pickle.dumps(content))
    with pytest.raises(UserError, match=rf"{STEM}\.pkl"):
        open_waymo(waymo_sample, layout="processed").ids("val")


@pytest.mark.parametrize("protocol", [2, 3, 4, 5])
def test_arrays_survive_every_protocol(tmp_path, protocol):
    grid = np.arange(6.0).reshape(2, 3)
    values = [grid, grid.T, grid.astype(">f4"), np.array(["a", "bcd"]), np.array(["a"], object), grid[:0], np.int64(7)]
    (path := tmp_path / "arrays.pkl").write_bytes(pickle.dumps(values, protocol))
    assert [np.asarray(value).tolist() for value in load_plain(path)] == [value.tolist() for value in values]
