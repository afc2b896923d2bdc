import shutil

import pytest

from pcdet.datasets.fitness import require_trainable
from pcdet.datasets.waymo_format.segment import segment_name
from pcdet.errors import UserError


def write_lists(root, **lists):
    (root / "ImageSets").mkdir(exist_ok=True)
    for split, text in lists.items():
        (root / f"ImageSets/{split}.txt").write_bytes(text.encode())


def segments(dataset, split):
    return "".join(dict.fromkeys(frame_id[0] for frame_id in dataset.ids(split)))


@pytest.mark.parametrize(
    "name",
    ["1_2", "1_2.parquet", "segment-1_2.tfrecord", "individual_files_testing_segment-1_2_with_camera_labels.tfrecord"],
)
def test_a_segment_has_one_name(name):
    assert segment_name(name) == "1_2"


def test_lists_outrank_folders_and_set_the_order(open_waymo, waymo_root):
    assert [segments(open_waymo(waymo_root), split) for split in ("train", "val")] == ["ab", "c"]
    write_lists(waymo_root, train="\ufeffsegment-c_with_camera_labels.tfrecord\r\n\r\n a \r\n", val="segment-b")
    assert [segments(open_waymo(waymo_root), split) for split in ("train", "val")] == ["ca", "b"]


def test_a_prefix_gives_the_split(open_waymo, waymo_root):
    (waymo_root / "raw_data").mkdir()
    for path in list(waymo_root.glob("*/*.tfrecord")):
        path.rename(waymo_root / f"raw_data/{path.parent.name}_{path.name}")
    assert [segments(open_waymo(waymo_root), split) for split in ("train", "val")] == ["ab", "c"]


def test_validation_needs_no_training_segments(open_waymo, waymo_root):
    shutil.rmtree(waymo_root / "training")
    dataset = open_waymo(waymo_root)
    assert segments(dataset, "val") == "c"
    with pytest.raises(UserError, match=r"'train' has no segments\. List their file names in .*train\.txt"):
        dataset.ids("train")


@pytest.mark.parametrize(
    ("train", "complaint"),
    [("a\nz", r"1 of the 2 segments in .*train\.txt .*\(z\)"), ("a\nsegment-a", "a twice"), ("a\nc", "in both")],
)
def test_a_bad_list_is_refused(open_waymo, waymo_root, train, complaint):
    write_lists(waymo_root, train=train)
    with pytest.raises(UserError, match=complaint):
        require_trainable(open_waymo(waymo_root))


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        (["data.root=nowhere"], "No Waymo data in nowhere"),
        (["data.waymo.layout=parquet"], "holds only 'tfrecord'"),
        (["data.train_split=trian"], "Did you mean 'train'"),
        (["data.point_columns=6"], "have 5 values"),
        (["data.classes=[Car]", "model.anchors.Car={size: [4, 2, 2], bottom: 0}"], "no class 'Car'"),
    ],
)
def test_a_bad_setting_is_refused(open_waymo, waymo_root, settings, complaint):
    with pytest.raises(UserError, match=complaint):
        open_waymo(waymo_root, *settings).ids("train")


@pytest.mark.parametrize("frame_id", ["a_003", "z_000", "a"])
def test_an_unknown_frame_is_refused(open_waymo, waymo_root, frame_id):
    with pytest.raises(UserError, match=f"no frame '{frame_id}'"):
        open_waymo(waymo_root).scans.points(frame_id)
