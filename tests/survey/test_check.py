import re
import shutil

import numpy as np
import pytest

import pcdet
from pcdet.active.oracle import held_labels
from pcdet.cli.main import main
from pcdet.datasets.base import open_dataset
from pcdet.errors import UserError
from tests.fixtures.clouds import proposed_config, write_own_clouds
from tests.fixtures.configs import tiny_config


@pytest.fixture
def root(tiny_root, tmp_path):
    root = write_own_clouds(tmp_path / "clouds", tiny_root)
    proposed_config(root, tmp_path / "out")
    return root


@pytest.fixture
def check(root, capsys):
    def run(*overrides):
        status = main(["check", "--cfg", str(root.parent / "out/config.yaml"), "--set", "seed=0", *overrides])
        return status, capsys.readouterr().out

    return run


def test_counts_on_kitti(tiny_root):
    inspection = pcdet.check(tiny_config("second", tiny_root, "data.classes=[Car]"))
    names = [line.split()[0] for path in tiny_root.glob("training/label_2/*") for line in path.read_text().splitlines()]
    assert inspection.counts["Frames"] == (12, 4)
    assert sum(inspection.counts["Car boxes"]) == names.count("Car")
    assert f"'Pedestrian' ({names.count('Pedestrian')})" in inspection.table()
    assert not inspection.stops


def test_faults_that_a_run_survives_are_warnings(root, check):
    assert "duplicates" not in check()[1]
    clouds = sorted(root.glob("*.npy"))
    shutil.copy(clouds[0], clouds[-1])
    clouds[1].write_bytes(b"")
    (root / f"labels/{clouds[2].stem}.txt").write_text("500 0 0 4 2 2 0 Car\n9 0 0 4 2 2 0 Carr\n9 0 0 0 2 2 0 Car")
    (root / "labels/lost.txt").touch()
    status, printed = check()
    assert status == 0
    for finding in (
        f"duplicates of training clouds ({clouds[0].stem} = {clouds[-1].stem})",
        f"1 cloud(s) have no points ({clouds[1].stem})",
        "1 box(es) lie outside data.range",
        "box(es) hold no points",
        "'Carr': Did you mean 'Car'?",
        f"{clouds[2].stem}.txt, line 3",
        "belong to no cloud (labels/lost.txt)",
    ):
        assert finding in printed


def test_every_unreadable_file_is_named(root, check):
    clouds = sorted(root.glob("*.npy"))
    clouds[0].write_text("not a cloud")
    np.save(clouds[5], np.load(clouds[5]) + np.array([3000, 1700, 20, 0]))
    (root / f"labels/{clouds[7].stem}.txt").write_text("1 2 3")
    status, printed = check()
    assert (status, printed.count("Stops a run")) == (2, 3)
    assert all(name in printed for name in (clouds[0].name, clouds[5].name, f"{clouds[7].stem}.txt, line 1"))


@pytest.mark.parametrize(
    ("override", "status", "finding"),
    [
        ("data.range=[-96, -96, -3, -80, -80, 1]", 2, "Nothing to learn from"),
        ("data.root=nowhere", 2, "is not a folder"),
        ("data.intensity_scale=255", 2, "Set data.intensity_scale to 1."),
        ("model.anchors.Car.size=[1, 1, 1]", 0, "model.anchors.Car is unlike"),
        ("data.range=[0, -16, -1.1, 32, 16, 2.9]", 0, "The ground is at z = -1."),
        ("data.range=[0, -16, -0.85, 32, 16, 3.15]", 2, "Too little to learn from"),
    ],
)
def test_settings_that_do_not_suit_the_data(check, override, status, finding):
    assert finding not in check()[1]
    found = check(override)
    assert found[0] == status and finding in found[1]


def test_missing_labels_stop_only_a_simulated_loop(root, check):
    shutil.rmtree(root / "labels")
    assert [check()[0], check("data.labelled_by_people=false")[0]] == [0, 2]


def test_more_classes_than_a_tools_menu_can_name_stop_a_run(root):
    config = pcdet.load_config(root.parent / "out/config.yaml")
    names = ("Car", *(f"Crate {letter}" for letter in "ABCDEF"))
    config = config.changed("data", classes=names).changed(
        "model", anchors=dict.fromkeys(names, config.model.anchors["Car"])
    )
    assert not pcdet.check(config).stops
    assert "active.tool_classes" in pcdet.check(config.changed("active", tool="sustechpoints")).stops[0].text


def test_a_copy_of_a_validation_scan_in_kittis_layout_is_never_trained_on(tiny_root, tmp_path):
    config = tiny_config("second", shutil.copytree(tiny_root, tmp_path / "kitti"))
    dataset = open_dataset(config.data)
    (copy, *others), original = dataset.ids("train"), dataset.ids("val")[0]
    assert list(held_labels(dataset)) == [copy, *others]
    shutil.copy(dataset.layout.scans[original], dataset.layout.scans[copy])
    assert list(held_labels(open_dataset(config.data))) == others
    assert f"({copy} = {original}), and those are never chosen" in pcdet.check(config).table()


def rewrite(paths, old, new):
    for path in paths:
        path.write_text(re.sub(old, new, path.read_text(), flags=re.MULTILINE))


def empty(paths):
    for path in paths:
        path.write_bytes(b"")


def brighten(paths):
    for path in paths:
        (np.fromfile(path, "<f4").reshape(-1, 4) * np.float32([1, 1, 1, 255])).tofile(path)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda scans, labels: empty(scans[12:]), "validation frames .* have boxes but no points"),
        (lambda scans, labels: empty(scans[:9]), "training frames .* have boxes but no points"),
        (lambda scans, labels: rewrite(labels[2:12], "^Car ", "Cars "), "'Cars', and would count as background"),
        (lambda scans, labels: rewrite(labels[12:], r"^(?!Dont)\w+ ", "Tram "), "there would be no AP"),
        (lambda scans, labels: rewrite(labels[:12], r"^(\w+)( \S+){7}", r"\1" + " 0" * 7), "clear enough to be pasted"),
        (lambda scans, labels: brighten(scans), "Set data.intensity_scale to 255"),
    ],
)
def test_what_makes_a_result_meaningless_stops_both_the_check_and_a_training(tiny_root, tmp_path, spoil, cause):
    root = shutil.copytree(tiny_root, tmp_path / "kitti")
    spoil(*(sorted(root.glob(f"training/{part}/*")) for part in ("velodyne", "label_2")))
    assert re.search(cause, pcdet.check(tiny_config("second", root)).stops[0].text)
    with pytest.raises(UserError, match=cause):
        pcdet.train(tiny_config("second", root), tmp_path / "run")


def test_kittis_layout_takes_a_scale_of_intensity(tiny_root, tmp_path):
    root = shutil.copytree(tiny_root, tmp_path / "kitti")
    brighten(root.glob("training/velodyne/*"))
    config = tiny_config("second", root, "data.intensity_scale=255")
    scaled, plain = (
        open_dataset(one.data).scans.points("000000") for one in (config, tiny_config("second", tiny_root))
    )
    assert np.allclose(scaled, plain) and not pcdet.check(config).stops


def test_a_range_that_holds_few_of_the_boxes_stops_a_run(tiny_root):
    (stop,) = pcdet.check(tiny_config("second", tiny_root, "data.range=[0, -6.4, -3, 12.8, 6.4, 1]")).stops
    assert "Too little to learn from" in stop.text
