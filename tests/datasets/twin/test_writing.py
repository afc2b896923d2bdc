import shutil

import numpy as np
import pytest

from pcdet.commands.simulate import simulate
from pcdet.config.data import KittiConfig
from pcdet.datasets.base import open_dataset
from pcdet.datasets.ids import read_ids
from pcdet.datasets.kitti_format.camera import read_image_size
from pcdet.datasets.kitti_format.layout import Layout
from pcdet.datasets.kitti_format.objects import CLASSES
from pcdet.datasets.kitti_format.scans import read_scan
from pcdet.datasets.simulator.frames import black_image
from pcdet.datasets.simulator.twin import writing
from pcdet.datasets.simulator.twin.layouts import read_frame
from pcdet.datasets.simulator.twin.world import build_world
from pcdet.errors import UserError
from pcdet.ops.geometry import enclosing_box

IDS = [f"{index:06d}" for index in range(8)]
CALIBRATION = """\
P2: 720 0 620 0 0 720 175 0 0 0 1 0
R0_rect: 1 0 0 0 1 0 0 0 1
Tr_velo_to_cam: 0 -1 0 0 0 0 -1 -0.08 1 0 0 -0.27
"""
SIZES = {
    "Car": "1.5 1.6 3.9",
    "Pedestrian": "1.75 0.6 0.8",
    "Cyclist": "1.7 0.6 1.8",
    "Van": "2.2 1.9 5",
    "Truck": "3.2 2.5 9",
    "Person_sitting": "1.3 0.6 0.8",
    "Tram": "3.5 2.5 15",
    "Misc": "1.8 1.5 3",
}


def label(name, size, place="1 1.65 15"):
    return f"{name} 0.00 0 0 500 150 600 250 {size} {place} 0.4\n"


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def write_lists(layout, **lists):
    for name, ids in lists.items():
        write(layout.split(name), "\n".join(ids))


def splits(root):
    return [read_ids(Layout(root).split(name)) for name in ("train", "val")]


def contents(root):
    return {path.relative_to(root): path.read_bytes() for path in root.rglob("*") if path.is_file()}


@pytest.fixture
def real(tmp_path):
    """Labels and calibrations alone, with a frame for each of KITTI's types."""
    layout = Layout(tmp_path / "real")
    for frame_id, name in zip(IDS, CLASSES, strict=True):
        write(layout.labels[frame_id], label(name, SIZES[name]) + label("DontCare", "-1 -1 -1", "-1000 -1000 -1000"))
        write(layout.calibrations[frame_id], CALIBRATION)
    return layout


def test_a_twin_is_a_kitti_folder_with_the_real_labels_and_every_type_cast(real, tmp_path):
    real.images.path.mkdir()
    real.images[IDS[0]].write_bytes(black_image((1000, 300)))
    before = contents(real.root)
    root = simulate(tmp_path / "twin", layouts=str(real.root))
    twin = open_dataset(KittiConfig(name="kitti", root=root, classes=CLASSES, range=(0, -40, -3, 70.4, 40, 1)))
    assert twin.simulated
    assert [twin.ids("train"), twin.ids("val")] == [IDS[:6], IDS[6:]]
    assert [read_image_size(twin.layout.images[frame_id]) for frame_id in IDS[:2]] == [(1000, 300), (1242, 375)]
    for frame_id in IDS:
        assert twin.layout.labels[frame_id].read_bytes() == real.labels[frame_id].read_bytes()
        assert twin.layout.calibrations[frame_id].read_text() == CALIBRATION
        assert (enclosing_box(twin.scans.points(frame_id), twin.labels(frame_id).geometry) == 0).sum() > 50
    assert contents(real.root) == before


def test_a_scan_depends_on_the_seed_and_its_own_frame_alone(real, tmp_path):
    whole, part, other = (
        Layout(simulate(tmp_path / name, frames, seed, layouts=real.root)).scans
        for name, frames, seed in (("whole", None, 0), ("part", 3, 0), ("other", 3, 1))
    )
    assert len(part.ids()) == 3
    for frame_id in part.ids():
        assert whole[frame_id].read_bytes() == part[frame_id].read_bytes() != other[frame_id].read_bytes()


def test_an_object_keeps_its_looks_for_as_long_as_it_keeps_its_size(real):
    def paint(size, place, stream):
        write(real.labels[IDS[0]], label("Car", size, place))
        return build_world(read_frame(real, IDS[0]), 0, np.random.default_rng(stream)).parts[0, 6]

    first = paint("1.5 1.6 3.9", "1 1.65 15", 0)
    assert paint("1.5 1.6 3.9", "-3 1.7 22", 1) == first != paint("1.5 1.6 3.91", "1 1.65 15", 0)


@pytest.mark.parametrize(
    "text",
    [
        "",
        label("Bus", "3 2.5 12"),
        label("Car", "1.5 1.6 3.9", "0 1.65 -0.27"),
        label("Car", "1.5 1.6 3.9", "0 1.65 -20"),
        label("Car", "1.5 1.6 3.9", "9000 -500 9000"),
        label("Car", "1.5 1.6 3.9") * 2,
        label("Truck", "0.001 0.001 0.001") + label("Cyclist", "0.001 0.001 0.001"),
        label("Pedestrian", "900 900 900"),
    ],
    ids=["empty", "unknown type", "on the sensor", "behind", "far", "twice", "tiny", "huge"],
)
def test_odd_layouts_give_sound_scans(real, tmp_path, text):
    write(real.labels[IDS[0]], text)
    points, unusable = read_scan(Layout(simulate(tmp_path / "twin", 2, layouts=real.root)).scans[IDS[0]])
    assert len(points) > 1000
    assert unusable == 0


def test_the_official_lists_come_first_and_unlisted_frames_are_cast_too(real, tmp_path):
    write_lists(real, train=IDS[:1], val=IDS[1:2])
    assert splits(simulate(tmp_path / "plain", layouts=real.root)) == [IDS[:1], IDS[1:2]]
    assert Layout(tmp_path / "plain").scans.ids() == set(IDS)
    write_lists(real, train_official=IDS[1::2], val_official=IDS[::2])
    assert splits(simulate(tmp_path / "official", layouts=real.root)) == [IDS[1::2], IDS[::2]]


@pytest.mark.parametrize(("frames", "sizes"), [(2, [1, 1]), (4, [3, 1]), (7, [6, 1]), (8, [6, 1]), (99, [6, 1])])
def test_fewer_frames_keep_both_splits(real, tmp_path, frames, sizes):
    write_lists(real, train=IDS[:6], val=IDS[7:])
    train, val = splits(simulate(tmp_path / "twin", frames, layouts=real.root))
    assert [len(set(train) & set(IDS[:6])), len(set(val) & set(IDS[7:]))] == sizes
    assert len(Layout(tmp_path / "twin").scans.ids()) == min(frames, len(IDS))


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda real: shutil.rmtree(real.root), "real is no folder"),
        (lambda real: shutil.rmtree(real.labels.path), "label_2 has 0 label file"),
        (lambda real: real.calibrations[IDS[3]].unlink(), "no calibration, such as .*000003.txt"),
        (lambda real: write(real.calibrations[IDS[3]], ""), "000003.txt needs one line"),
        (lambda real: write(real.labels[IDS[7]], "\nCar 1 2"), "000007.txt, line 2: too few fields"),
        (lambda real: write(real.planes[IDS[1]], "flat"), "000001.txt must end with four numbers"),
        (lambda real: write_lists(real, train=IDS[:4], val=["000099"]), r"val.txt names 1 frame.*\(000099\)"),
        (lambda real: write_lists(real, train=IDS[:4], val=IDS[3:]), "in both"),
        (lambda real: write_lists(real, train_official=IDS), "val_official.txt is missing or empty"),
    ],
)
def test_bad_layouts_are_refused_before_anything_is_written(real, tmp_path, spoil, message):
    spoil(real)
    with pytest.raises(UserError, match=message):
        simulate(tmp_path / "new/twin", layouts=real.root)
    assert not (tmp_path / "new").exists()


def test_bad_arguments_are_refused(real, tmp_path):
    with pytest.raises(UserError, match="is within"):
        simulate(real.root / "twin", layouts=real.root)
    with pytest.raises(UserError, match="Leave out --format waymo"):
        simulate(tmp_path / "twin", format="waymo", layouts=real.root)
    with pytest.raises(UserError, match="Cannot simulate 1 frames"):
        simulate(tmp_path / "twin", 1, layouts=real.root)


def test_the_same_twin_is_kept_and_another_never_replaces_it(real, tmp_path):
    before = contents(simulate(tmp_path / "twin", 2, layouts=real.root))
    simulate(tmp_path / "twin", 2, layouts=real.root)
    write(real.labels[IDS[0]], "")
    with pytest.raises(UserError, match="holds other data"):
        simulate(tmp_path / "twin", 2, layouts=real.root)
    assert contents(tmp_path / "twin") == before


def test_an_interrupted_run_leaves_nothing(real, tmp_path, monkeypatch):
    def write_then_stop(*arguments, write_frame=writing.write_frame):
        write_frame(*arguments)
        raise KeyboardInterrupt

    monkeypatch.setattr(writing, "write_frame", write_then_stop)
    with pytest.raises(KeyboardInterrupt):
        simulate(tmp_path / "twin", layouts=real.root)
    assert list(tmp_path.iterdir()) == [real.root]
