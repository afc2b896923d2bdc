"""Exports as the tools really write them, which must never spoil the labels that were paid for."""

import json
import os
import shutil

import pytest

import pcdet
from pcdet.annotation.returns import Verdict
from pcdet.cli.main import main
from pcdet.errors import UserError
from tests.fixtures.people import add_clouds, export, imported, people_config, start_waiting_run, truth
from tests.fixtures.runs import every_file

IDS = ["00", "01", "02", "03"]


@pytest.fixture(scope="module")
def waiting(tmp_path_factory):
    return start_waiting_run(tmp_path_factory.mktemp("waiting"))


@pytest.fixture
def run(waiting, tmp_path):
    return shutil.copytree(waiting, tmp_path / "run")


def edit(path, change):
    path.write_text(json.dumps(change(json.loads(path.read_text()))))


def test_frames_that_sustechpoints_saved_unseen_stay_pending(run, tmp_path):
    folder = export(tmp_path / "scene", IDS[:1], "sustechpoints")
    for name in IDS[1:]:
        (folder / f"label/{name}.json").write_text("[]")
    assert pcdet.import_labels(run, folder).pending == tuple(IDS[1:])
    assert pcdet.import_labels(run, folder, accept_empty=True).pending == ()


def test_the_fusion_branch_is_read_with_its_tracks_and_another_tool_is_named_as_unknown(run, tmp_path):
    folder = export(tmp_path / "scene", IDS[:1], "sustechpoints")
    edit(folder / "label/00.json", lambda objects: {"objs": [objects[0] | {"obj_id": "41", "obj_attr": "door open"}]})
    pcdet.import_labels(run, folder)
    assert [box.attributes for box in imported(run)["00"]] == ["track=41 attr=door%20open"]

    (other := tmp_path / "xtreme1/result").mkdir(parents=True)
    (other / "01.json").write_text('[{"objects": [{"type": "3D_BOX"}]}]')
    with pytest.raises(UserError, match=r"01\.json is in an unknown format"):
        pcdet.import_labels(run, other.parent)


@pytest.mark.parametrize("drift", [0, 0.5])
def test_a_cvat_track_gives_only_the_boxes_that_somebody_drew(run, tmp_path, drift):
    def with_open_track(subset):
        (drawn,) = subset["items"][0]["annotations"]
        drawn["attributes"] = {"track_id": 3, "keyframe": True, "occluded": False, "role": "taxi"}
        for item in subset["items"][1:]:
            position = [drawn["position"][0] + drift, *drawn["position"][1:]]
            item["annotations"].append(drawn | {"position": position, "attributes": {"track_id": 3, "keyframe": False}})
        return subset

    folder = export(tmp_path / "task", {"00": truth("00"), "01": truth("01"), "02": []}, "cvat")
    (folder / "upload.zip").unlink()
    edit(folder / "annotations/default.json", with_open_track)
    if drift:
        with pytest.raises(UserError, match="frame '01': CVAT has interpolated a box of track 3"):
            pcdet.import_labels(run, folder)
    else:
        assert pcdet.import_labels(run, folder).pending == ("02", "03")
        labels = imported(run)
        assert ([box.attributes for box in labels["00"]], len(labels["01"])) == (["track=3 tool_role=taxi"], 2)


@pytest.mark.parametrize(
    ("version", "sizes"), [("1.0.1", "4.2 1.8 1.5"), ("1.1.0", "1.5 1.8 4.2"), ("1.10", "1.5 1.8 4.2")]
)
def test_labelclouds_order_of_sizes_follows_its_version(run, tmp_path, version, sizes):
    (folder := tmp_path / "labels").mkdir()
    settings = {"format": "kitti_untransformed", "created_with": {"name": "labelCloud", "version": version}}
    (folder / "_classes.json").write_text(json.dumps(settings))
    (folder / "00.txt").write_text(f"Car 0 0 0 0 0 0 0 {sizes} 10 0 -1 0.5\n")
    pcdet.import_labels(run, folder)
    assert imported(run)["00"][0][3:6] == pytest.approx((4.2, 1.8, 1.5))


def test_labelcloud_angles_of_another_unit_and_realigned_clouds_are_refused(run, tmp_path):
    folder = export(tmp_path / "project", {"00": [truth("00")[0]._replace(heading=1.5)]}, "labelcloud")
    (originals := folder / "pointclouds/original_pointclouds").mkdir(parents=True)
    (originals / "00.pcd").touch()
    for path in folder, folder / "labels", shutil.make_archive(tmp_path / "project", "zip", folder):
        with pytest.raises(UserError, match="labelCloud has realigned clouds"):
            pcdet.import_labels(run, path)
    shutil.rmtree(originals)
    edit(folder / "labels/_classes.json", lambda settings: settings | {"format": "centroid_rel"})
    with pytest.raises(UserError, match=r"is turned by 85\.9"):
        pcdet.import_labels(run, folder)


def test_an_empty_file_replaces_boxes_only_on_the_users_word_and_a_dry_run_changes_nothing(run, tmp_path, capsys):
    pcdet.import_labels(run, export(tmp_path / "first", IDS[:3]))
    second = export(tmp_path / "second", {"00": truth("01"), "03": truth("03")})
    (second / "labels/01.txt").touch()
    before = every_file(run)
    assert main(["import", str(run), str(second), "--overrule", "--dry-run"]) == 0
    assert "2 frame(s) (00, 01) corrected" in capsys.readouterr().out and every_file(run) == before
    assert (
        "1 frame(s) (01) not taken: they have no boxes, where" in pcdet.import_labels(run, second, replace=True).table()
    )
    assert [len(imported(run)[name]) for name in IDS] == [2, 2, 3, 1]
    pcdet.import_labels(run, second, overrule=True)
    assert [len(imported(run)[name]) for name in IDS] == [2, 0, 3, 1]


def test_folders_above_the_export_play_no_part(tmp_path):
    add_clouds(root := tmp_path / "clouds", [7])
    add_clouds(root / "batch2", [7, 8])
    (root / "batch2/07.bin").write_bytes((root / "batch2/08.bin").read_bytes()[16:])
    pcdet.train_active(people_config(root), run := tmp_path / "run")
    (returns := tmp_path / os.fsdecode(b"retourn\xe9")).mkdir()
    assert list(pcdet.import_labels(run, export(returns / "batch2", ["07"])).verdicts) == ["07"]
    assert list(pcdet.import_labels(run, returns).verdicts) == ["batch2__07"]


def test_a_run_asks_for_more_after_an_empty_batch_and_gives_up_a_lost_validation_cloud(tmp_path):
    add_clouds(root := tmp_path / "clouds", range(12))
    config, run = people_config(root, "active.rounds=0", validation=["10", "11"]), tmp_path / "run"
    (first,) = pcdet.train_active(config, run).waiting.packages
    (empty := tmp_path / "empty").mkdir()
    for name in first.training:
        (empty / f"{name}.txt").touch()
    pcdet.import_labels(run, empty)
    (second,) = pcdet.train_active(config, run).waiting.packages
    assert len(set(second.training) - set(first.training)) == 4
    assert {path.stem for path in second.folder.rglob("*.pcd")} == {*second.training, "10", "11"}

    (root / "11.bin").unlink()
    with pytest.raises(UserError, match="--skip"):
        pcdet.train_active(config, run)
    pcdet.import_labels(run, export(tmp_path / "second", [*second.training, "10"]), skip=["11"])
    summary = pcdet.train_active(config, run)
    assert (summary.last.frames, summary.val_frames, summary.waiting) == (8, 1, None)


@pytest.mark.parametrize("paid_in", ["an import", "the user's folder"])
def test_labels_that_were_paid_for_are_replaced_only_on_the_users_word(tmp_path, capsys, paid_in):
    run = start_waiting_run(tmp_path)
    first = export(
        tmp_path / ("first" if paid_in == "an import" else "clouds"), {"00": [], "01": truth("01"), "02": truth("02")}
    )
    (first / "labels/00.txt").touch()
    if paid_in == "an import":
        pcdet.import_labels(run, first)
    second = export(tmp_path / "second", {"00": truth("00"), "01": truth("05"), "02": truth("02"), "03": truth("03")})
    before, counts = every_file(run), "The export has 4 box(es) in place of their 2."
    for flags, fate in ([], "not taken: they have other labels"), (["--replace"], "corrected"):
        assert main(["import", str(run), str(second), "--dry-run", *flags]) == 0
        (line,) = (line for line in capsys.readouterr().out.splitlines() if f"2 frame(s) (00, 01) {fate}" in line)
        assert line.endswith(counts) and every_file(run) == before
    assert list(pcdet.import_labels(run, second).verdicts.values()) == [
        *[Verdict.DIFFERENT] * 2,
        Verdict.KNOWN,
        Verdict.NEW,
    ]
    assert json.loads(max(run.glob("imports/*/import.json")).read_text())["labelled"] == ["03"]
    assert main(["import", str(run), str(second), "--replace"]) == 0
    assert [len(imported(run)[name]) for name in IDS[:2]] == [1, 3]


def test_other_tracks_on_the_same_boxes_are_a_correction_and_no_tracks_are_none(run, tmp_path):
    def verdict(folder, *tracks, **flags):
        boxes = [box._replace(attributes=track) for box, track in zip(truth("01"), tracks, strict=True)]
        return pcdet.import_labels(run, export(tmp_path / folder, {"01": boxes}), **flags).verdicts["01"]

    assert verdict("first", "track=1", "track=2") is Verdict.NEW
    assert verdict("bare", "", "") is Verdict.KNOWN
    assert verdict("swapped", "track=2", "track=1") is Verdict.DIFFERENT
    assert verdict("again", "track=2", "track=1", replace=True) is Verdict.CORRECTED


@pytest.mark.parametrize(
    ("tool", "name", "text"),
    [
        ("sustechpoints", "labels/01.txt", "6 0 -1 4 2 1.5 0 Car"),
        ("cvat", "scene/label/01.json", "[]"),
        ("labelcloud", "labels/01.txt", "Car 0 0 0 0 0 0 0 1.5 1.8 4.2 10 0 -1 0.5"),
        ("text", "result/01.json", '[{"objects": [{"type": "3D_BOX"}]}]'),
    ],
)
def test_labels_in_a_second_format_are_never_passed_over(run, tmp_path, caplog, tool, name, text):
    folder = export(tmp_path / "export", ["00"], tool)
    for side_file in name, "calib/01.txt", "ego_pose/01.json", "poses.txt":
        (folder / side_file).parent.mkdir(parents=True, exist_ok=True)
        (folder / side_file).write_text(text if side_file == name else "{}")
    with pytest.raises(UserError, match=f"1 file.*not in the same format, such as .*{name}"):
        pcdet.import_labels(run, folder)
    (folder / name).unlink()
    assert pcdet.import_labels(run, folder).pending == tuple(IDS[1:])
    assert "not read" not in caplog.text


def test_a_leaning_box_stops_the_import_and_one_on_its_side_is_read_as_it_lies(run, tmp_path):
    def turned(objects, angle):
        objects[0]["psr"]["rotation"]["x"] = angle
        return objects

    folder = export(tmp_path / "scene", ["00", "03"], "sustechpoints")
    edit(folder / "label/00.json", lambda objects: turned(objects, 0.5))
    edit(folder / "label/03.json", lambda objects: turned(objects, 1.57))
    with pytest.raises(UserError, match="a box of frame '00' leans by 29°"):
        pcdet.import_labels(run, folder)
    pcdet.import_labels(run, folder, only=["03"])
    assert imported(run)["03"][0][3:7] == (4, 1.5, 1.75, 0)
    assert pcdet.import_labels(run, folder, overrule=True).verdicts["00"] is Verdict.NEW


def test_boxes_that_fit_their_points_far_better_when_read_another_way_stop_the_import(tmp_path, capsys):
    ids = add_clouds(tmp_path / "clouds", range(12))
    pcdet.train_active(people_config(tmp_path / "clouds"), run := tmp_path / "run")
    sunk = {name: [box._replace(z=box.z - box.height / 2) for box in truth(name)] for name in ids}
    folder, before = export(tmp_path / "sunk", sunk), every_file(run)
    for flags in [], ["--dry-run"], ["--replace"]:
        assert main(["import", str(run), str(folder), *flags]) == 2
        assert "z at the box's underside" in capsys.readouterr().err and every_file(run) == before
    assert pcdet.import_labels(run, export(tmp_path / "right", ids), dry_run=True).pending == ()
    assert pcdet.import_labels(run, folder, overrule=True).pending == ()
