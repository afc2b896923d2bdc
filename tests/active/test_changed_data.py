import shutil

import numpy as np
import pytest

from pcdet import train, train_active
from pcdet.errors import UserError
from pcdet.runs import fingerprints
from tests.fixtures.people import add_clouds, export, people_config, picks, truth
from tests.fixtures.runs import results

VALIDATION = "05"


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("finished")
    export(folder / "clouds", add_clouds(folder / "clouds", range(6)))
    for command in (train, train_active):
        command(configure(folder), folder / command.__name__)
    return folder


@pytest.fixture
def folder(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "copy")


def configure(folder):
    settings = ("data.labelled_by_people=false", "active.rounds=0")
    return people_config(folder / "clouds", *settings, validation=[VALIDATION])


def move_cloud(folder, frame_id, metres=0.5):
    path = folder / f"clouds/{frame_id}.bin"
    (np.fromfile(path, "<f4").reshape(-1, 4) + np.float32([metres, 0, 0, 0])).tofile(path)


def move_labels(folder, frame_id):
    moved = export(folder / "moved", {frame_id: [box._replace(x=box.x + 0.5) for box in truth(frame_id)]})
    shutil.copytree(moved, folder / "clouds", dirs_exist_ok=True)


def drop_labels(folder, frame_id):
    (folder / f"clouds/labels/{frame_id}.txt").unlink()


@pytest.mark.parametrize(
    ("command", "change", "split", "named"),
    [
        (train, move_labels, "training", "labels"),
        (train, drop_labels, "training", "labels"),
        (train, move_cloud, "training", r"scans \({}\)"),
        (train_active, move_cloud, "training", r"scans \({}\)"),
        (train_active, move_cloud, "validation", r"scans \({}\)"),
        (train_active, move_labels, "validation", "labels"),
    ],
)
def test_results_are_not_passed_off_as_those_of_changed_frames(folder, command, change, split, named):
    frame_id = VALIDATION if split == "validation" else picks(folder / "train_active", 0)[0]
    change(folder, frame_id)
    before = results(run := folder / command.__name__)
    with pytest.raises(UserError, match=f"The {split} frames of .* other {named.format(frame_id)}"):
        command(configure(folder), run)
    assert results(run) == before


def test_rounding_and_unused_frames_are_no_change(folder):
    before = results(run := folder / "train_active")
    (unused,) = {"00", "01", "02", "03", "04"}.difference(picks(run, 0))
    move_cloud(folder, unused)
    move_cloud(folder, VALIDATION, metres=0.001)
    train_active(configure(folder), run)
    assert results(run) == before


@pytest.mark.parametrize("deleted", [["training_data.json"], ["checkpoint.pth", "metrics.json"]])
def test_a_change_is_taken_on_the_users_word_or_if_nothing_is_trained(folder, deleted):
    before = (folder / "train/training_data.json").read_text()
    move_labels(folder, "00")
    for name in deleted:
        (folder / "train" / name).unlink()
    train(configure(folder), folder / "train")
    assert (folder / "train/training_data.json").read_text() != before


def test_a_large_set_is_sampled(folder, monkeypatch):
    monkeypatch.setattr(fingerprints, "MAX_SCANS", 3)
    train(configure(folder), run := folder / "sampled")
    assert list(fingerprints.Fingerprint.read(run / "training_data.json").scans) == ["00", "02", "04"]
