import shutil
import subprocess
import sys
from pathlib import Path, PurePosixPath

import pytest

import pcdet
from pcdet import import_labels, train_active
from pcdet.active.claiming import claim_run
from pcdet.annotation.exchange import read_export
from pcdet.annotation.returns import Verdict, with_known_ids
from pcdet.annotation.tool import ReturnedFrame
from pcdet.cli.main import main
from pcdet.datasets.base import open_dataset
from pcdet.datasets.custom_format.boxes import same_boxes
from pcdet.datasets.custom_format.store import Imports
from pcdet.errors import UserError
from pcdet.registry import TOOLS
from pcdet.runs.folder import locked
from tests.fixtures.people import add_clouds, export, imported, people_config, picks, prelabels, truth
from tests.fixtures.runs import every_file


@pytest.fixture(scope="module")
def waiting(tmp_path_factory):
    """A run that has trained on frames 00 to 03, and sent five more out with pre-labels."""
    root = tmp_path_factory.mktemp("waiting") / "clouds"
    export(root, add_clouds(root, range(12))[:4])
    train_active(people_config(root), root.with_name("run"))
    return root.with_name("run")


@pytest.fixture
def run(waiting, tmp_path):
    return shutil.copytree(waiting, tmp_path / "run")


@pytest.fixture
def asked(run):
    return picks(run, 1)


@pytest.fixture
def exported(tmp_path_factory):
    return lambda *args, **kwargs: export(tmp_path_factory.mktemp("export"), *args, **kwargs)


def verdicts(run, path, **options):
    return dict(import_labels(run, path, **options).verdicts)


@pytest.mark.parametrize("tool", TOOLS.names())
def test_each_tools_zip_is_taken_and_a_second_import_changes_nothing(run, asked, exported, tmp_path, tool):
    path = shutil.make_archive(tmp_path / "back", "zip", exported(asked[:3], tool))
    assert import_labels(run, path).pending == tuple(asked[3:])
    labels = imported(run)
    assert labels.keys() == set(asked[:3])
    assert all(same_boxes(boxes, truth(frame_id)) for frame_id, boxes in labels.items())
    before = every_file(run)
    assert verdicts(run, path) == dict.fromkeys(asked[:3], Verdict.KNOWN)
    assert every_file(run) == before


@pytest.mark.parametrize("tool", TOOLS.names())
def test_unchanged_prelabels_need_the_users_word(run, asked, exported, tool):
    edited, *untouched = asked
    sent = {
        name: [box._replace(heading=round(box.heading % 6.283185, 2)) for box in boxes[::-1]]
        for name, boxes in prelabels(run).items()
    }
    sent[edited][0] = sent[edited][0]._replace(x=sent[edited][0].x + 0.01)
    path = exported(sent, tool)
    assert verdicts(run, path) == {edited: Verdict.NEW} | dict.fromkeys(untouched, Verdict.PRELABELS)
    assert import_labels(run, path, accept_unchanged=True, only=untouched[:1]).pending == tuple(untouched[1:])
    assert import_labels(run, path, accept_unchanged=True).pending == ()


def test_a_package_edited_in_place_is_an_export_and_an_empty_file_is_a_label(run, asked):
    empty, missing, *_ = asked
    (run / f"round_1/for_text/labels/{empty}.txt").write_text("")
    (run / f"round_1/for_text/labels/{missing}.txt").unlink()
    assert import_labels(run, run / "round_1/for_text").pending == tuple(asked[1:])
    assert imported(run) == {empty: ()}


def test_frames_that_cvat_lists_without_boxes_need_the_users_word(run, asked, exported):
    path = exported({asked[0]: truth(asked[0]), asked[1]: []}, "cvat")
    assert verdicts(run, path) == {asked[0]: Verdict.NEW, asked[1]: Verdict.EMPTY}
    assert verdicts(run, path, accept_empty=True) == {asked[0]: Verdict.KNOWN, asked[1]: Verdict.NEW}


def test_untouched_frames_in_a_second_annotators_export_do_not_replace_the_firsts_work(run, asked, exported):
    import_labels(run, exported(asked[:2]))
    path = exported({"00": [], asked[0]: [], asked[1]: prelabels(run)[asked[1]]}, "cvat")
    assert set(verdicts(run, path, accept_empty=True, accept_unchanged=True).values()) == {Verdict.UNTOUCHED}


def test_a_correction_keeps_the_earlier_labels_and_an_old_export_does_not_undo_it(run, asked, exported):
    frame, old = asked[0], exported(asked[:1])
    import_labels(run, old)
    before = every_file(run).items()
    assert verdicts(run, exported({frame: truth("50")}), replace=True) == {frame: Verdict.CORRECTED}
    assert every_file(run).items() > before
    assert verdicts(run, old, replace=True) == {frame: Verdict.OUTDATED}
    assert same_boxes(imported(run)[frame], truth("50"))
    assert verdicts(run, old, overrule=True) == {frame: Verdict.CORRECTED}
    assert same_boxes(imported(run)[frame], truth(frame))


def test_a_skipped_frame_stays_skipped_until_that_is_overruled(run, asked, exported):
    assert import_labels(run, skip=asked[:1]).pending == tuple(asked[1:])
    assert import_labels(run, skip=asked[:1]).folder is None
    assert verdicts(run, exported(asked[:1])) == {asked[0]: Verdict.SKIPPED}
    import_labels(run, exported(asked[:1]), overrule=True)
    assert list(imported(run)) == asked[:1]


@pytest.mark.parametrize(
    ("name", "line", "flags", "message"),
    [
        ("99.txt", "", [], "1 frame(s) are none of this run's: '99'"),
        ("00.txt", "1 2 0 4 2 1 0 Carr", [], "'Carr' (1). The first is in frame '00'"),
        ("00.txt", "1 2 0 4 2 nan 0 Car", [], "00.txt, line 1"),
        ("00.txt", "", ["--skip", "99"], "has no frame 99"),
        ("00.txt", "", ["--only", "01"], "the export does not hold: 01"),
        ("00.txt", "", ["--rename", "Van=Lorry"], "'Lorry' is none of data.classes"),
        ("00.txt", "", ["--ignore", "car"], "'car' is one of data.classes"),
        ("11.txt", "", [], "Frame '11' has other boxes in"),
    ],
)
def test_one_fault_refuses_the_whole_import(run, exported, capsys, name, line, flags, message):
    path, before = exported(["10", "11"]), every_file(run)
    (path / name).write_text(line)
    assert main(["import", str(run), str(path), *flags]) == 2
    assert message in capsys.readouterr().err
    assert every_file(run) == before


def test_other_classes_can_be_renamed_or_ignored_and_letter_case_is_no_matter(run, asked, exported):
    boxes = [truth("00")[0]._replace(name=name) for name in ("CAR", "Van", "lamp post")]
    assert (
        main(["import", str(run), str(exported({asked[0]: boxes})), "--rename", "van=car", "--ignore", "lamp post"])
        == 0
    )
    assert [box.name for box in imported(run)[asked[0]]] == ["Car", "Car", "lamp post"]


def test_labels_may_lie_in_subfolders_as_their_clouds_do(tmp_path):
    (root := tmp_path / "clouds").mkdir()
    (back := tmp_path / "back").mkdir()
    for drive in ("north", "south"):
        export(back / drive, add_clouds(root / drive, [1]))
    train_active(people_config(root), tmp_path / "run")
    assert verdicts(tmp_path / "run", back) == {"north__01": Verdict.NEW, "south__01": Verdict.NEW}


def test_a_new_run_takes_over_anothers_imports(run, waiting, asked, exported, tmp_path):
    import_labels(run, exported(asked[:3]), skip=asked[4:])
    other = shutil.copytree(waiting, tmp_path / "other")
    assert import_labels(other, run).pending == (asked[3],)
    assert imported(other) == imported(run)


def test_labels_may_be_imported_while_the_run_trains(run, asked, exported):
    with locked(run):
        assert import_labels(run, exported(asked)).pending == ()


def test_two_imports_at_once_never_share_a_folder(run, asked, exported):
    stale = Imports(run / "imports")
    import_labels(run, exported(asked[:1]))
    before = every_file(run)
    with pytest.raises(UserError, match="Another import"):
        stale.append("", {asked[1]: []}, [])
    assert every_file(run) == before


def test_imports_of_a_newer_format_are_refused(run, asked, exported):
    import_labels(run, exported(asked[:1]))
    (run / "imports/0001/import.json").write_text('{"format_version": 2}')
    with pytest.raises(UserError, match=r"import\.json is of format 2"):
        import_labels(run, exported(asked))


def test_only_a_run_that_asks_people_takes_labels(waiting, exported, tmp_path):
    with pytest.raises(UserError, match="is not a pcdet run"):
        import_labels(tmp_path, exported(["00"]))
    config = people_config(waiting.with_name("clouds"), "data.labelled_by_people=false")
    with (
        claim_run(tmp_path, "train-active", config, open_dataset(config.data)),
        pytest.raises(UserError, match="no labels"),
    ):
        import_labels(tmp_path, exported(["00"]))


def test_importing_needs_no_torch(run, asked, exported):
    script = "import sys, pcdet; pcdet.import_labels(*sys.argv[1:]); sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", script, run, exported(asked)], check=True)
    assert len(imported(run)) == 5


def test_other_commands_see_the_labels_through_the_runs_config(run, asked, exported, tmp_path):
    corrected = {"00": [truth("00")[0]._replace(name="Cyclist")]}
    import_labels(run, exported({asked[0]: truth(asked[0]), **corrected}), skip=[asked[1]], replace=True)
    moved = run.rename(tmp_path / "moved")
    config = pcdet.load_config(moved / "config.yaml")
    counts = pcdet.check(config).counts
    assert (counts["Frames"], counts["Labelled frames"], counts["Cyclist boxes"]) == ((11, 0), (5, 0), (1, 0))
    assert not {*asked[:2], "00"} & set(pcdet.predict(config, moved / "round_0/checkpoint.pth"))

    elsewhere = shutil.copytree(config.data.root, tmp_path / "other clouds")
    assert open_dataset(pcdet.load_config(moved / "config.yaml", [f"data.root={elsewhere}"]).data).has_labels(asked[0])
    with pytest.raises(UserError, match="holds no import"):
        open_dataset(config.changed("data", imports=moved).data)


def test_evaluate_sees_the_labels_through_the_runs_folder(run, asked, exported, tmp_path):
    imported = {asked[0]: truth(asked[0]), "00": [truth("00")[0]._replace(name="Cyclist")]}
    import_labels(run, exported(imported), replace=True)
    (val_ids := tmp_path / "val.txt").write_text("\n".join(imported))
    config = pcdet.load_config(run / "config.yaml", [f"data.val_ids={val_ids}"])
    tested = pcdet.test(config, run / "round_0/checkpoint.pth", tmp_path / "test")
    assert pcdet.evaluate(run, tmp_path / "test").metrics == tested.metrics
    assert pcdet.evaluate(run, exported(imported) / "labels").class_ap == {"Car": 100, "Cyclist": 100}
    assert "give the run's folder" in pcdet.evaluate(config.data.root, tmp_path / "test").table()


def test_a_new_run_from_an_old_runs_config_says_how_to_get_its_labels(run, asked, exported, tmp_path, caplog):
    import_labels(run, exported(asked))
    new = tmp_path / "new"
    assert train_active(pcdet.load_config(run / "config.yaml", ["active.rounds=0"]), new).last.frames == 4
    assert f"pcdet import {new} {run}" in caplog.text
    assert pcdet.load_config(new / "config.yaml").data.imports == new / "imports"
    assert verdicts(new, run / "round_1/for_text") == dict.fromkeys(asked, Verdict.PRELABELS)


@pytest.mark.parametrize(
    ("known", "returned", "source", "expected"),
    [
        (["a__7", "b__7"], "upload/b/7", "/x/annotations/default.json", "b__7"),
        (["7", "8"], "upload/7", "/x/annotations/default.json", "7"),
        (["a__lidar__7", "b__lidar__7"], "7", "/data/b/label/7.json", "b__lidar__7"),
        (["lidar__7", "points__7"], "7", "/x/labels/7.txt", None),
        (["a__7", "b__8"], "7", "/x/b/7.txt", None),
    ],
)
def test_frames_are_found_by_their_folders_and_never_guessed(known, returned, source, expected):
    frames = [ReturnedFrame(returned, [], PurePosixPath(source))]
    if expected is None:
        with pytest.raises(UserError, match="none of this run's"):
            with_known_ids(frames, known, (), Path())
    else:
        assert [frame.id for frame in with_known_ids(frames, known, (), Path())] == [expected]


@pytest.mark.parametrize(("sample", "name"), [("sustechpoints", "Car"), ("cvat/datumaro_3d", "cat")])
def test_a_tools_own_folder_serves_as_both_the_clouds_and_the_export(shared_data, tmp_path, sample, name):
    folder = shared_data / "annotations" / sample
    pcdet.init(folder, tmp_path, [name], device="cpu")
    train_active(pcdet.load_config(tmp_path / "config.yaml"), tmp_path / "run")
    others = {box.name for frame in read_export(folder)[1] for box in frame.boxes} - {name}
    assert Verdict.NEW in verdicts(tmp_path / "run", folder, ignore=sorted(others)).values()
