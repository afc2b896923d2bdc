"""The points judge how labels were written."""

import re
from functools import cache

import numpy as np
import pytest

import pcdet
from pcdet.cli.main import main
from pcdet.datasets.base import open_dataset
from pcdet.datasets.conventions import require_fit
from pcdet.datasets.custom_format.box_text import write_boxes
from pcdet.datasets.custom_format.boxes import NamedBoxes
from pcdet.datasets.readings import converted
from pcdet.errors import UserError

WRITERS = {
    "degrees": lambda x, y, z, dx, dy, dz, turn: (x, y, z, dx, dy, dz, np.degrees(turn) % 360),
    "from_y": lambda x, y, z, dx, dy, dz, turn: (x, y, z, dx, dy, dz, turn - np.pi / 2),
    "width_first": lambda x, y, z, dx, dy, dz, turn: (x, y, z, dy, dx, dz, turn),
    "height_first": lambda x, y, z, dx, dy, dz, turn: (x, y, z, dz, dy, dx, turn),
    "underside": lambda x, y, z, dx, dy, dz, turn: (x, y, z - dz / 2, dx, dy, dz, turn),
    "sizes_hlw": lambda x, y, z, dx, dy, dz, turn: (x, y, z, dz, dx, dy, turn),
    "top": lambda x, y, z, dx, dy, dz, turn: (x, y, z + dz / 2, dx, dy, dz, turn),
    "clockwise": lambda x, y, z, dx, dy, dz, turn: (x, y, z, dx, dy, dz, -turn),
    "left_handed": lambda x, y, z, dx, dy, dz, turn: (x, -y, z, dx, dy, dz, -turn),
    "degrees, clockwise, from_y": lambda x, y, z, dx, dy, dz, turn: (x, y, z, dx, dy, dz, 90 - np.degrees(turn)),
}


@pytest.fixture(scope="module")
def real(kitti_sample):
    """Some ids, and functions from one to its points and to its boxes."""
    dataset = open_dataset(pcdet.load_config("studies/sample", [f"data.root={kitti_sample}"]).data)
    return dataset.ids("train")[::4], cache(dataset.scans.points), lambda one: dataset.labels(one).geometry


def written_as(name, geometry):
    return np.stack(WRITERS[name](*geometry.T), 1)


@pytest.mark.parametrize("name", WRITERS)
def test_the_points_name_the_reading_that_gives_the_true_boxes_back(real, name):
    ids, points, boxes = real
    with pytest.raises(UserError, match=re.escape(f"<{name}>")):
        require_fit(ids, points, lambda one: written_as(name, boxes(one)), (), "labels", "<{}>")
    require_fit(ids, points, lambda one: written_as(name, boxes(one)), name.split(", "), "labels", "<{}>")
    gaps = converted(written_as(name, boxes(ids[1])), name.split(", ")) - boxes(ids[1])
    assert np.abs(gaps[:, :6]).max() < 1e-5 and np.cos(gaps[:, 6]).min() > 0.9999


def test_right_labels_pass_in_any_few_frames_but_not_under_a_wrong_setting(real):
    ids, points, boxes = real
    for start in range(len(ids)):
        require_fit(ids[start : start + 6], points, boxes, (), "labels", "")
    with pytest.raises(UserError, match="pcdet's own conventions"):
        require_fit(ids, points, boxes, ["underside"], "labels", "")


def test_every_command_stops_until_the_convention_is_set(real, tmp_path, capsys):
    ids, points, boxes = real
    (root := tmp_path / "scans").mkdir()
    for one in ids[:16]:
        np.save(root / f"{one}.npy", points(one))
        write_boxes(root / f"{one}.txt", NamedBoxes(written_as("width_first", boxes(one)), ("Car",) * len(boxes(one))))
    init = ["init", str(root), "--device", "cpu", "--output", str(tmp_path / "project")]
    assert main(init) == 2 and "--label-conventions 'width_first'" in capsys.readouterr().err
    assert main([*init, "--label-conventions", "Width_first"]) == 0
    config = pcdet.load_config(path := tmp_path / "project/config.yaml")
    assert np.array_equal(open_dataset(config.data).labels(ids[1]).geometry, boxes(ids[1]))
    assert config.model.anchors["Car"].size[0] > 3 and not pcdet.check(config).stops
    for command in ["check"], ["train", "--output", str(tmp_path / "run")]:
        assert main([*command, "--cfg", str(path), "--set", "data.label_conventions=[]"]) == 2
        assert "data.label_conventions: [width_first]" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda boxes: boxes * np.float32([100] * 6 + [1]), r"Only 0 of \d+ boxes"),
        (lambda boxes: boxes + np.float32([0, 0, 1.73, 0, 0, 0, 0]), "moved by -1.7 m along z"),
        (lambda boxes: boxes * np.float32([-1, -1, 1, 1, 1, 1, 1]), "turned by 180°"),
    ],
)
def test_labels_in_other_coordinates_are_refused_with_no_false_remedy(real, spoil, cause):
    ids, points, boxes = real
    with pytest.raises(UserError, match=cause) as refusal:
        require_fit(ids, points, lambda one: spoil(boxes(one)), (), "labels", "<{}>")
    assert "<" not in str(refusal.value)


def test_labels_of_other_clouds_are_refused(real):
    ids, points, boxes = real
    others = dict(zip(ids, np.random.default_rng(0).permutation(ids), strict=True))
    with pytest.raises(UserError, match="may belong to another cloud"):
        require_fit(ids, points, lambda one: boxes(others[one]), (), "labels", "")


def test_a_stretch_of_frames_from_another_tool_is_named(real):
    ids, points, boxes = real
    late = ids[-len(ids) // 4 :]

    def written(one):
        return written_as("height_first", boxes(one)) if one in late else boxes(one)

    with pytest.raises(UserError, match=r"sizes as height.*in one way"):
        require_fit(ids, points, written, (), "labels", "")


def test_a_simulated_loop_judges_the_labels_that_it_has_bought(real, tmp_path):
    ids, points, boxes = real
    (root := tmp_path / "scans").mkdir()
    for one in ids[:16]:
        np.save(root / f"{one}.npy", points(one))
        write_boxes(root / f"{one}.txt", NamedBoxes(written_as("degrees", boxes(one)), ("Car",) * len(boxes(one))))
    settings = [f"data.root={root}", "data.cloud_folder=''", "data.val_last=0", "data.val_gap=0", "active.initial=14"]
    with pytest.raises(UserError, match=r"label_conventions: \[degrees\]"):
        pcdet.train_active(pcdet.load_config("studies/astyx", settings), tmp_path / "run")


@pytest.mark.parametrize("every", [3, 5])
def test_no_setting_is_named_for_files_of_which_only_some_are_in_degrees(real, every):
    ids, points, boxes = real

    def written(one):
        return boxes(one) if ids.index(one) % every else written_as("degrees", boxes(one))

    with pytest.raises(UserError, match=r"must not. Write all of them in one way.$"):
        require_fit(ids, points, written, (), "labels", "<{}>")


def test_degrees_show_in_a_few_boxes_and_turns_are_not_taken_for_them(real):
    ids, points, boxes = real
    with pytest.raises(UserError, match="<degrees>"):
        require_fit(ids[1:3], points, lambda one: written_as("degrees", boxes(one)), (), "labels", "<{}>")
    with pytest.raises(UserError, match=r"Convert them.$"):
        require_fit(ids, points, lambda one: boxes(one) / np.float32([1] * 6 + [2 * np.pi]), (), "labels", "<{}>")


def test_one_oddly_drawn_object_decides_nothing_however_often_it_is_seen(real):
    ids, points, boxes = real
    frame_id = max(ids, key=lambda one: len(boxes(one)))
    sunk = written_as("underside", written_as("from_y", boxes(frame_id)[:2]))
    track = {f"{step}": sunk + np.float32([step / 1000] + [0] * 6) for step in range(40)}
    require_fit(list(track), lambda _: points(frame_id), track.get, (), "labels", "")


def test_imports_that_are_each_too_small_to_tell_by_are_judged_together(real, tmp_path):
    ids, points, boxes = real
    (root := tmp_path / "scans").mkdir()
    for one in ids[:14]:
        np.save(root / f"{one}.npy", points(one))
    pcdet.init(root, tmp_path / "project", ["Car"], val_share=0, device="cpu")
    pcdet.train_active(config := pcdet.load_config(tmp_path / "project/config.yaml"), run := tmp_path / "run")
    (export := tmp_path / "export").mkdir()
    for one in ids[:14]:
        written = written_as("width_first", boxes(one)[:5])
        write_boxes(export / f"{one}.txt", NamedBoxes(written, ("Car",) * len(written)))
        pcdet.import_labels(run, export / f"{one}.txt")
    with pytest.raises(UserError, match=r"--replace --label-conventions 'width_first'.*data.judge=false"):
        pcdet.train_active(config, run)
    with_imports = config.changed("data", imports=run / "imports")
    assert pcdet.check(with_imports).stops and not pcdet.check(with_imports.changed("data", judge=False)).stops
    pcdet.import_labels(run, export, replace=True, label_conventions="width_first")
    assert not pcdet.check(with_imports).stops
