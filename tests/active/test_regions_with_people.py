"""Asking people for single boxes."""

import shutil

import pytest

from pcdet import import_labels, train_active
from pcdet.annotation.exchange import read_export
from pcdet.annotation.returns import Verdict
from pcdet.datasets.custom_format.boxes import REGION
from pcdet.datasets.custom_format.regions import inside
from pcdet.registry import TOOLS
from tests.fixtures.people import CLASSES, add_clouds, export, imported, people_config, prelabels
from tests.fixtures.runs import read_csv


@pytest.fixture(scope="module")
def waiting(tmp_path_factory):
    """Four frames are labelled, and two others are asked for in eight regions."""
    folder = tmp_path_factory.mktemp("waiting")
    export(folder / "clouds", add_clouds(folder / "clouds", range(6))[:4])
    train_active(configure(folder), folder / "run")
    return folder


def configure(folder, *overrides):
    return people_config(
        folder / "clouds", "active.unit=boxes", "active.per_round=8", "active.strategy.name=random", *overrides
    )


@pytest.fixture
def run(waiting, tmp_path):
    return shutil.copytree(waiting / "run", tmp_path / "run")


def fullest(run):
    """The frame with the most regions, those, and the pre-label of each."""
    frame_id, sent = max(prelabels(run).items(), key=lambda item: len(item[1]))
    regions = [box for box in sent if box.is_region]
    return frame_id, regions, [inside([box for box in sent if not box.is_region], [one])[0] for one in regions]


def objects(run, frame_id):
    return [box for box in imported(run)[frame_id] if not box.is_region]


@pytest.mark.parametrize("tool", TOOLS.names())
def test_a_package_shows_its_regions_and_only_those_that_were_touched_come_back(waiting, run, tmp_path, tool):
    config = configure(waiting, f"active.tool={tool}")
    train_active(config, run)
    package = run / f"round_1/for_{tool}"
    assert "marks a region" in (package / "README.md").read_text()
    assert set(import_labels(run, package).verdicts.values()) == {Verdict.PRELABELS}

    frame_id, regions, guesses = fullest(run)
    shown = next(frame.boxes for frame in read_export(package)[1] if frame.id == frame_id)
    assert len(shown) == 2 * len(regions)
    marks, (first, _, *others) = shown[: len(regions)], shown[len(regions) :]
    names = sorted({box.name for box in shown})
    edited = export(tmp_path / "edited", {frame_id: [*marks, first._replace(length=3.5), *others]}, tool, names)
    receipt = import_labels(run, edited)
    assert receipt.verdicts == {frame_id: Verdict.NEW} and frame_id in receipt.pending
    assert [(box.name, box.length) for box in objects(run, frame_id)] == [(guesses[0].name, 3.5)]
    assert import_labels(run, edited).folder is None

    summary = train_active(config, run)
    assert [read_csv(run / "rounds.csv")[1][key] for key in ("boxes", "regions", "cost")] == ["8", "2", "8.25"]
    assert frame_id in summary.waiting.packages[0].training and not any(
        frame_id in later.training for later in summary.waiting.packages[1:]
    )

    receipt = import_labels(run, edited, accept_unchanged=True)
    assert frame_id not in receipt.pending and len(objects(run, frame_id)) == len(regions) - 1


def test_an_answer_is_replaced_only_on_the_users_word(run, tmp_path):
    frame_id, regions, guesses = fullest(run)
    first, second = (
        export(tmp_path / f"{length}", {frame_id: [regions[0], guesses[0]._replace(length=length)]})
        for length in (3, 5)
    )
    import_labels(run, first)
    assert import_labels(run, second).verdicts == {frame_id: Verdict.DIFFERENT}
    assert import_labels(run, second, replace=True).verdicts == {frame_id: Verdict.CORRECTED}
    assert [(box.name, box.length) for box in imported(run)[frame_id]] == [
        (REGION, pytest.approx(regions[0].length)),
        (guesses[0].name, 5),
    ]


def test_an_export_without_marks_answers_the_open_regions_and_keeps_a_box_beside_them(run, tmp_path):
    frame_id, regions, guesses = fullest(run)
    drawn = [guesses[0]._replace(length=3), guesses[0]._replace(x=70)]
    assert frame_id not in import_labels(run, export(tmp_path / "export", {frame_id: drawn})).pending
    assert len(imported(run)[frame_id]) == len(regions) + 2


def test_a_frame_that_a_tool_saved_unseen_stays_pending(run, tmp_path):
    frame_id, *_ = fullest(run)
    (tmp_path / "label").mkdir()
    (tmp_path / f"label/{frame_id}.json").write_text("[]")
    assert import_labels(run, tmp_path / "label").verdicts == {frame_id: Verdict.EMPTY}


def test_a_frame_whose_regions_are_answered_can_be_asked_for_again(waiting, run, tmp_path):
    import_labels(run, run / "round_1/for_text", accept_unchanged=True)
    before = {frame_id: len(boxes) for frame_id, boxes in imported(run).items()}
    again = train_active(configure(waiting), run).waiting.ids
    assert set(again) <= set(before) and len(train_active(configure(waiting), run).rounds) == 2
    assert import_labels(run, run / "round_1/for_text").folder is None
    assert not import_labels(run, run / "round_2/for_text", accept_unchanged=True).pending
    assert sum(map(len, imported(run).values())) == 2 * 16


def test_a_mark_keeps_its_meaning_in_a_run_that_never_sent_it(waiting, run, tmp_path):
    frame_id, regions, guesses = fullest(run)
    returned = {frame_id: [regions[0]._replace(attributes=""), guesses[0]._replace(length=3)]}
    train_active(configure(waiting, "active.rounds=0"), other := tmp_path / "other")
    import_labels(other, export(tmp_path / "export", returned, "cvat", [*CLASSES, REGION]))
    assert [box.is_region for box in imported(other)[frame_id]] == [True, False]
