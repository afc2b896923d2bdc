"""Classes, frame ids and track ids, on their way into a tool and back."""

import json
import shutil
from urllib.parse import parse_qs

import pytest

import pcdet
from pcdet.annotation.classes import require_tool_names, tool_names
from pcdet.annotation.exchange import read_export
from pcdet.annotation.returns import Verdict
from pcdet.errors import UserError
from pcdet.registry import TOOLS
from tests.fixtures.people import add_clouds, export, imported, people_config, truth


@pytest.mark.parametrize(
    ("classes", "given", "wanted"),
    [
        ("car PEDESTRIAN Cyclist traffic_cone", {}, "Car Pedestrian BicycleRider Cone"),
        ("Vehicle police_car", {}, "Car PoliceCar"),
        ("Vehicle Car Cyclist bicyclerider", {}, "Unknown2 Car Unknown1 BicycleRider"),
        ("person people Unknown1", {}, "Unknown2 Pedestrian Unknown1"),
        (
            "Cyclist Vehicle Tug",
            {"tug": ["Tractor", "car"], "Cyclist": ["ScooterRider"]},
            "ScooterRider Unknown1 Tractor",
        ),
    ],
)
def test_each_class_gets_an_entry_of_its_own_in_sustechpoints_menu(classes, given, wanted):
    assert list(tool_names(TOOLS["sustechpoints"](), classes.split(), given).values()) == wanted.split()


def test_classes_that_the_menu_has_no_room_for_stop_the_run():
    with pytest.raises(UserError, match=r"no name left for 1 class\(es\) \(f\).*active\.tool_classes"):
        require_tool_names(TOOLS["sustechpoints"](), "abcdef", {})


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("{BicycleRider: Cyclist}", "BicycleRider is for no class in data.classes"),
        ("{Cyclist: car}", "'car' would stand for both Car and Cyclist"),
        ("{Car: [Van, Misc], Cyclist: misc}", "'misc' would stand for both Car and Cyclist"),
        ("{Car: ''}", "Give a name on one line"),
    ],
)
def test_a_map_that_would_merge_or_lose_classes_is_refused(tmp_path, setting, message):
    with pytest.raises(UserError, match=message):
        people_config(tmp_path / "clouds", f"active.tool_classes={setting}")


@pytest.fixture(scope="module")
def waiting(tmp_path_factory):
    """A run that has sent frames with awkward names to SUSTechPOINTS, with pre-labels of both its classes."""
    root = tmp_path_factory.mktemp("waiting") / "clouds"
    export(root, add_clouds(root, range(14))[:4])
    for number in range(4, 14):
        (root / f"{number:02}.bin").rename(root / f"12h+01 00_{number:02}.bin")
    pcdet.train_active(people_config(root, "active.tool=sustechpoints"), root.with_name("run"))
    return root.with_name("run")


@pytest.fixture
def run(waiting, tmp_path):
    return shutil.copytree(waiting, tmp_path / "run")


def resume(run, *settings):
    return pcdet.train_active(pcdet.load_config(run / "config.yaml", settings), run).waiting


def objects(scene):
    return {path: json.loads(path.read_text()) for path in sorted(scene.glob("label/*.json"))}


def correct(scene, **changes):
    """Leave one box in each frame."""
    for path, (first, *_) in objects(scene).items():
        path.write_text(json.dumps([first | changes]))


def test_a_scene_works_in_the_tool_and_comes_back_under_the_runs_own_names(run, tmp_path):
    scene = shutil.copytree(run / "round_1/for_sustechpoints", tmp_path / "data/a+b scene")
    stems = [path.stem for path in scene.glob("lidar/*")]
    assert all(parse_qs(f"frame={stem}") == {"frame": [stem]} and " " not in stem for stem in stems)
    assert {path.stem for path in objects(scene)} == set(stems)
    assert {one["obj_type"] for found in objects(scene).values() for one in found} == {"Car", "BicycleRider"}
    assert "BicycleRider, for Cyclist" in (scene / "README.md").read_text()

    receipt = pcdet.import_labels(run, scene)
    assert receipt.verdicts == dict.fromkeys(receipt.pending, Verdict.PRELABELS) and len(receipt.pending) == 5
    correct(scene, obj_type="BicycleRider")
    assert pcdet.import_labels(run, shutil.make_archive(tmp_path / "back", "zip", scene)).pending == ()
    assert {(name[:9], box.name) for name, boxes in imported(run).items() for box in boxes} == {
        ("12h+01 00", "Cyclist")
    }


def test_a_scene_with_other_clouds_is_refused_whatever_its_names(run, tmp_path):
    scene = shutil.copytree(run / "round_1/for_sustechpoints", tmp_path / "scene")
    first, second, *_ = scene.glob("lidar/*")
    shutil.copy(first, second)
    with pytest.raises(UserError, match="holds other points than the cloud that the package"):
        pcdet.import_labels(run, scene)


def test_a_copy_of_a_package_shows_its_prelabels_to_any_run(run, tmp_path):
    scene = shutil.copytree(run / "round_1/for_sustechpoints", tmp_path / "scene")
    shutil.rmtree(run / "round_1")
    assert set(pcdet.import_labels(run, scene).verdicts.values()) == {Verdict.PRELABELS}


@pytest.mark.parametrize("tool", ["cvat", "labelcloud", "text"])
def test_the_map_may_change_on_resume_and_each_package_keeps_its_meaning(run, tmp_path, tool):
    (package,) = resume(
        run, f"active.tool={tool}", "active.tool_classes={car: [BicycleRider, Van], Cyclist: Rad}"
    ).packages
    assert {box.name for frame in read_export(package.folder)[1] for box in frame.boxes} == {"BicycleRider", "Rad"}
    for folder in package.folder, run / "round_1/for_sustechpoints":
        zipped = shutil.make_archive(tmp_path / folder.name, "zip", folder)
        assert set(pcdet.import_labels(run, zipped).verdicts.values()) == {Verdict.PRELABELS}
    names = ["van", "Rad", "Cyclist"]
    boxes = [truth("00")[0]._replace(name=name) for name in names]
    pcdet.import_labels(run, export(tmp_path / "back", {package.training[0]: boxes}, tool, names))
    assert [box.name for box in imported(run)[package.training[0]]] == ["Car", "Cyclist", "Cyclist"]


def test_a_name_that_is_added_to_the_runs_config_counts_at_the_next_import(run):
    correct(scene := run / "round_1/for_sustechpoints", obj_type="Van")
    with pytest.raises(UserError, match=r"'Van' \(5\).*active\.tool_classes"):
        pcdet.import_labels(run, scene)
    text = (run / "config.yaml").read_text()
    (run / "config.yaml").write_text(text.replace("tool_classes: {}", "tool_classes: {Van: Car}"))
    with pytest.raises(UserError, match=r"config\.yaml.*Van is for no class"):
        pcdet.import_labels(run, scene)
    (run / "config.yaml").write_text(text.replace("tool_classes: {}", "tool_classes: {Car: [Car, Van]}"))
    assert pcdet.import_labels(run, scene).pending == ()


def test_tracks_and_attributes_last_through_every_route_and_our_own_ids_never_collide(run, waiting, tmp_path):
    def tracks(scene):
        return [int(one["obj_id"]) for found in objects(scene).values() for one in found]

    first = tracks(scene := run / "round_1/for_sustechpoints")
    correct(scene, obj_id=7, obj_attr="door open", **{"颜色": "红", "遮挡": 2})
    pcdet.import_labels(run, scene)
    pairs = "track=7 attr=door%20open tool_颜色=%E7%BA%A2 tool_遮挡=2"
    assert {box.attributes for boxes in imported(run).values() for box in boxes} == {pairs}
    second = tracks(resume(run).packages[-1].folder)
    assert len({7, *first, *second}) == 1 + len(first) + len(second)

    other = shutil.copytree(waiting, tmp_path / "other")
    pcdet.import_labels(other, run)
    assert imported(other) == imported(run)
    name, boxes = next(iter(imported(run).items()))
    without_pairs = export(tmp_path / "project", {name: [*boxes, *truth("00")]}, "labelcloud")
    pcdet.import_labels(run, without_pairs, replace=True)
    assert [box.attributes for box in imported(run)[name]] == [pairs, ""]
