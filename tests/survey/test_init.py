import re
import shutil
from collections import Counter
from itertools import groupby

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import pcdet
from pcdet.cli.main import main
from pcdet.datasets.base import open_dataset
from pcdet.errors import UserError
from pcdet.survey import sampling
from pcdet.survey.splitting import set_aside
from tests.fixtures.clouds import write_own_clouds


def field(count=1001, columns=4, seed=0):
    rng = np.random.default_rng(seed)
    return rng.uniform((-20, -20, -1.5, 0, 0), (20, 20, -1.45, 1, 31), (count, 5)).astype(np.float32)[:, :columns]


def init(root, *flags):
    return main(["init", str(root), "--device", "cpu", "--output", str(root.parent / "out"), *flags])


def written(root):
    return pcdet.load_config(root.parent / "out/config.yaml")


@pytest.fixture
def root(tmp_path):
    (tmp_path / "clouds").mkdir()
    for index in range(10):
        field(seed=index).tofile(tmp_path / f"clouds/{index}.bin")
    return tmp_path / "clouds"


def test_raised_real_scans_show_their_ground_and_scale(kitti_sample, root, capsys):
    for index, path in enumerate(sorted((kitti_sample / "training/velodyne").iterdir())[::27]):
        points = np.fromfile(path, "<f4").reshape(-1, 4) * (1, 1, 1, 255) + (0, 0, 1.7, 0)
        points.astype("<f4").tofile(root / f"{index}.bin")
    config = pcdet.init(root, root.parent / "out", device="cpu") and written(root)
    assert config.data.intensity_scale == 255
    assert config.model.anchors["Car"].bottom == pytest.approx(1.7 - 1.73, abs=0.15)  # KITTI's sensor is 1.73 m up.
    assert config.data.range[2] < -0.5 and config.data.range[5] > 2
    assert config.augment.mirror == ("y",)
    assert main(["check", "--cfg", str(root.parent / "out/config.yaml")]) == 0
    printed = capsys.readouterr().out
    assert f"Ground height: z = {config.model.anchors['Car'].bottom:.2f}" in printed and "0 to 255" in printed


def test_the_folder_is_never_written_to_and_the_config_works_anywhere(root, monkeypatch, capsys):
    before = sorted(root.rglob("*"))
    monkeypatch.chdir(root)
    assert main(["init", ".", "--device", "cpu"]) == 2
    assert "never writes into" in capsys.readouterr().err
    assert main(["init", ".", "--device", "cpu", "--output", "../out", "--classes", "traffic cone", "no", "1.5"]) == 0
    monkeypatch.chdir("/")
    config = written(root)
    assert config.data.classes == ("traffic cone", "no", "1.5")
    assert config.model.anchors["traffic cone"].size[2] < 1
    assert open_dataset(config.data).ids("val") == ["8", "9"]
    assert sorted(root.rglob("*")) == before


@pytest.mark.usefixtures("trial_steps")
def test_it_writes_the_recipe_and_says_what_the_campaign_will_cost(root, capsys):
    for index in range(10, 500):
        (root / f"{index}.bin").hardlink_to(root / "0.bin")
    assert init(root) == 0
    config, printed = written(root), capsys.readouterr().out
    assert config.augment.paste.anywhere and config.augment.paste.count_of("Cyclist") and config.train.warm_start
    assert (config.active.strategy.name, config.train.total_steps(10)) == ("thrift", config.train.total_steps(60))
    assert "asks for up to 60 of the 400 training frames, and for 100 validation frames" in printed
    assert re.search(r"Its 6 round\(s\) will take about [\d.]+ (min|h) of computing on this machine", printed)


def test_a_room_is_too_small_to_estimate_its_ground_and_many_classes_share_the_pasting(root):
    for path in root.iterdir():
        (field() * np.float32([0.15, 0.15, 1, 1])).tofile(path)
    assert init(root, "--classes", *(f"thing {number}" for number in range(20))) == 0
    config = written(root)
    assert (config.model.level_ground, config.augment.paste.anywhere) == (False, False)
    assert config.augment.paste.count_of("thing 7") == 3


def test_an_earlier_config_is_replaced_only_by_force(root):
    assert [init(root), init(root), init(root, "--val-share", "0.5")] == [0, 0, 2]
    assert len(open_dataset(written(root).data).ids("val")) == 2
    assert init(root, "--val-share", "0.5", "--force") == 0
    assert len(open_dataset(written(root).data).ids("val")) == 5


def test_columns_are_inferred_or_asked_for(root, capsys):
    # The second fits 4 columns too, and the last also has too few values to tell by.
    for count, status in (1001, 0), (1000, 0), (100, 2):
        for path in root.iterdir():
            field(count, columns=5).tofile(path)
        assert init(root, "--force") == status and written(root).data.bin_columns == 5
    assert "--bin-columns" in capsys.readouterr().err
    assert init(root, "--force", "--bin-columns", "5") == 0
    assert open_dataset(written(root).data).scans.points("0").shape == (100, 4)


def test_a_cloud_in_a_maps_frame_is_refused_before_training(root, capsys):
    assert init(root) == 0
    (field() + np.float32([3000, 1700, 21.5, 0])).tofile(root / "0.bin")
    flags = ["--cfg", str(root.parent / "out/config.yaml")]
    capsys.readouterr()
    for command in ["init", root], ["train", *flags], ["train-active", *flags]:
        assert main([*map(str, command), "--device", "cpu", "--output", str(root.parent / "run")]) == 2
        assert ", 20), far from the origin" in capsys.readouterr().err
    assert main(["check", *flags]) == 2
    assert not (root.parent / "run").exists()


def test_openpcdets_layout_works_as_it_is(tiny_root, tmp_path):
    root = tmp_path / "custom"
    shutil.move(write_own_clouds(root / "points", tiny_root) / "labels", root)
    ids = sorted(path.stem for path in (root / "points").iterdir())
    for name, text in {
        "ImageSets/val.txt": ids[3:5],
        "ImageSets/train.txt": ids[:3] + ids[5:],
        "gt_database/0.bin": "a",
    }.items():
        (root / name).parent.mkdir(exist_ok=True)
        (root / name).write_text("\n".join(text))
    assert init(root) == 0
    config = written(root)
    dataset = open_dataset(config.data)
    assert (dataset.ids("train"), dataset.ids("val")) == (ids[:3] + ids[5:], ids[3:5])
    cars = np.concatenate([labels.geometry[labels.classes == 0] for labels in map(dataset.labels, ids)])
    assert config.model.anchors["Car"].size == pytest.approx(np.median(cars[:, 3:6], axis=0), abs=0.006)


@pytest.mark.parametrize("device", ["cpu", "cuda"])
@pytest.mark.parametrize("scale", [0, 0.003, 0.2, 1, 9])
def test_a_scene_of_any_size_gets_a_valid_grid(root, scale, device):
    for path in root.iterdir():
        (field() * np.float32([scale, scale, 1, 1])).tofile(path)
    pcdet.init(root, root.parent / "out", device=device)
    config = written(root)
    assert config.data.range[3] >= min(19 * scale, 50)
    assert (config.model.bev[0].width == 128) == (device == "cuda")


def test_many_clouds_are_sampled(root, monkeypatch):
    for index in range(10, 1500):
        (root / f"{index}.bin").hardlink_to(root / "0.bin")
    reads, read_cloud = [], sampling.read_cloud
    monkeypatch.setattr(sampling, "read_cloud", lambda *args: reads.append(args) or read_cloud(*args))
    assert len(pcdet.init(root, root.parent / "out", device="cpu").validation.ids) == 200
    assert len(reads) == 200


@pytest.mark.parametrize(
    ("options", "cause"),
    [({"val_share": 1}, "--val-share"), ({"classes": ["Car", "car"]}, "twice"), ({"classes": ["Car,Bus"]}, "spaces")],
)
def test_bad_options_are_refused(root, options, cause):
    with pytest.raises(UserError, match=cause):
        pcdet.init(root, root.parent / "out", device="cpu", **options)


def test_validation_takes_whole_drives_and_its_share_of_the_labels():
    paths = {f"{drive}__{index}": f"{drive}/{index}.bin" for drive in "abcde" for index in range(10)}
    chosen = set_aside(paths, (), 0.4).ids
    assert len(chosen) == 20 and len({name[0] for name in chosen}) == 2
    labelled = list(paths)[:10]
    assert len(set(set_aside(paths, labelled, 0.2).ids) & set(labelled)) == 2


@pytest.mark.parametrize("drives", [1, 5])
@pytest.mark.parametrize(
    "path_of",
    [
        lambda sensor, step: f"lidar_{('front', 'top')[sensor]}/{step:06}.bin",
        lambda sensor, step: f"lidar_{('front', 'top')[sensor]}/data/{step:06}.bin",
        lambda sensor, step: f"{('os1', 'vlp16')[sensor]}/{step:06}.bin",
        lambda sensor, step: f"{('front', 'top')[sensor]}_{step:06}.bin",
        lambda sensor, step: f"{'ab'[sensor]}/{1.7e9 + step / 10 + sensor / 70:.4f}.pcd",
    ],
)
def test_what_two_sensors_saw_at_one_instant_lies_in_one_split(path_of, drives):
    keys = [(drive, sensor, step) for drive in range(drives) for sensor in (0, 1) for step in range(50)]
    paths = {key: f"{key[0]}/{path_of(*key[1:])}".replace("/17", f"/1{key[0]}") for key in keys}  # Each has its day.
    chosen = set(set_aside(paths, (), 0.2).ids)
    assert len(chosen) == len(keys) / 5 and chosen == {(drive, 1 - sensor, step) for drive, sensor, step in chosen}
    assert len({key[0] for key in chosen}) == 1


@given(st.integers(1, 900), st.floats(0, 0.99), st.integers(0, 900))
def test_one_drive_is_cut_into_a_few_blocks(count, share, labelled):
    paths = {str(index): f"{index}.bin" for index in range(count)}
    chosen = set(set_aside(paths, set(list(paths)[:labelled]), share).ids)
    assert abs(len(chosen) - share * count) <= 1 and len(chosen) < count
    assert sum(inside for inside, _ in groupby(name in chosen for name in paths)) <= 5


def test_clouds_that_do_not_overlap_get_a_range_that_covers_them(shared_data, tmp_path, caplog):
    pcdet.init(shared_data / "clouds", tmp_path, device="cpu")
    assert "clouds sampled have no intensity" in caplog.text
    inspection = pcdet.check(pcdet.load_config(tmp_path / "config.yaml"))
    assert not inspection.stops
    assert "1 cloud(s) have no point in data.range" in inspection.table()  # car6 is beyond a CPU's 51.2 m.
    assert "clouds sampled have no intensity" in inspection.table()


def test_an_empty_label_file_among_unlabelled_clouds_stops_no_run(root):
    (root / "0.txt").touch()
    assert init(root) == 0
    assert not pcdet.check(written(root)).stops


def test_the_range_of_a_sensor_that_looks_ahead_starts_at_the_sensor(root):
    for path in root.iterdir():
        (field() + np.float32([26, 0, 0, 0])).tofile(path)
    assert init(root) == 0
    assert written(root).data.range[0] == 0


def test_classes_that_differ_only_in_a_number_need_the_users_word(root, capsys):
    for index in range(10):
        (root / f"{index}.txt").write_text(f"5 0 -0.7 4 2 1.5 0 Type {index % 2}\n")
    assert init(root) == 2 and "Car track=4" in capsys.readouterr().err
    assert init(root, "--classes", "Type 0", "Type 1") == 0


def test_sensors_may_lie_above_their_drives_and_a_turn_is_no_sensor():
    def folders_of(*folders):
        paths = {f"{folder}/{step}": f"{folder}/{step}.bin" for folder in folders for step in range(20)}
        return Counter(frame_id.rpartition("/")[0] for frame_id in set_aside(paths, (), 0.5).ids)

    assert folders_of("top/a", "top/b", "rear/a", "rear/b") in (
        {"top/a": 20, "rear/a": 20},
        {"top/b": 20, "rear/b": 20},
    )
    assert list(folders_of("left_turn", "right_turn").values()) == [20]
