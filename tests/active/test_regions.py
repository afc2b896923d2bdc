"""Buying single boxes from a data set's own labels."""

import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import pcdet
from pcdet.datasets.base import open_dataset
from pcdet.engine import training
from pcdet.registry import STRATEGIES
from pcdet.runs.rounds import as_boxes
from pcdet.structures.boxes import OTHER_CLASS, Labels, lie_under, region_around
from tests.fixtures.configs import tiny_config
from tests.fixtures.people import picks
from tests.fixtures.runs import interrupt, read_csv, results, trust_every_guess

BY_BOX = ("active.unit=boxes", "active.initial=2", "active.per_round=30", "active.rounds=2", "model.min_score=0")
BOTH = (
    *BY_BOX,
    "base=recipes/efficient",
    "active.strategy.name=thrift",
    "train.steps=6",
    "train.self_training.stages=1",
)


@pytest.fixture(scope="module")
def unbroken(tiny_root, tmp_path_factory):
    with pytest.MonkeyPatch.context() as monkeypatch:
        trust_every_guess(monkeypatch)
        pcdet.train_active(tiny_config("second_iou", tiny_root, *BOTH), run := tmp_path_factory.mktemp("unbroken"))
    return run


def asked(run, rounds):
    """Each frame's regions, from selection.csv."""
    regions = {}
    for row in (row for index in range(1, rounds + 1) for row in read_csv(run / f"round_{index}/selection.csv")):
        regions.setdefault(row["frame_id"], []).append([float(row[key]) for key in row if key.startswith("region_")])
    return {frame_id: as_boxes(rows) for frame_id, rows in regions.items()}


def test_the_cost_counts_every_box_and_a_quarter_for_each_empty_region(unbroken, tiny_root):
    dataset = open_dataset(tiny_config("second", tiny_root).data)
    for index, row in enumerate(read_csv(unbroken / "rounds.csv")):
        boxes = sum(dataset.labels(one).class_counts(3).sum() for one in picks(unbroken, 0))
        initial, empty = boxes, 0
        for frame_id, regions in asked(unbroken, index).items():
            labels, seen = dataset.labels(frame_id), set()
            for region in regions:
                found = set(np.flatnonzero(lie_under(labels.geometry, region[None])[:, 0] & (labels.classes >= 0)))
                boxes, empty, seen = boxes + len(found - seen), empty + (not found - seen), seen | found
        assert (int(row["boxes"]), int(row["regions"]), float(row["cost"])) == (boxes, 30 * index, boxes + empty / 4)
        assert int(row["frames"]) == 2 + len(asked(unbroken, index))
    assert boxes > initial and empty and not set(picks(unbroken, 0)) & set(asked(unbroken, 2))


def test_scrambling_every_label_that_was_not_bought_changes_no_weight_and_no_request(
    unbroken, tiny_root, tmp_path, monkeypatch
):
    trust_every_guess(monkeypatch)
    config = tiny_config("second_iou", shutil.copytree(tiny_root, tmp_path / "data"), *BOTH)
    dataset, regions, changed = open_dataset(config.data), asked(unbroken, 2), 0
    for frame_id in set(dataset.ids("train")) - set(picks(unbroken, 0)):
        lines = [line for line in dataset.label_file(frame_id).read_text().splitlines() if "DontCare" not in line]
        is_bought = lie_under(dataset.labels(frame_id).geometry, regions.get(frame_id, as_boxes([]))).any(axis=1)
        kept = [line for line, bought in zip(lines, is_bought, strict=True) if bought]
        dataset.label_file(frame_id).write_text("\n".join([*kept, "Cyclist 0 0 0 10 10 90 90 1.7 0.6 1.8 0 1.6 70 0"]))
        changed += len(lines) - len(kept)
    pcdet.train_active(config, tmp_path / "run")
    assert changed > 20 and results(tmp_path / "run") == results(unbroken)


def test_an_interrupted_run_equals_an_unbroken_one(unbroken, tiny_root, tmp_path, monkeypatch):
    trust_every_guess(monkeypatch)
    interrupt(monkeypatch, training.Optimiser, "step", 17)
    with pytest.raises(KeyboardInterrupt):
        pcdet.train_active(config := tiny_config("second_iou", tiny_root, *BOTH), tmp_path)
    pcdet.train_active(config, tmp_path)
    assert results(tmp_path) == results(unbroken)


def test_the_budget_counts_the_initial_boxes_and_the_empty_regions(unbroken, tiny_root, tmp_path):
    budget = int(read_csv(unbroken / "rounds.csv")[0]["boxes"]) + 3
    summary = pcdet.train_active(tiny_config("second", tiny_root, *BY_BOX, f"active.box_budget={budget}"), tmp_path)
    assert len(summary.rounds) == 2 and summary.finished and summary.last.regions <= 12
    assert budget <= summary.cost(summary.last) < budget + 2 and "The region that crossed it" in summary.table()


@pytest.mark.parametrize("name", STRATEGIES.names())
def test_every_strategy_picks_distinct_regions(unbroken, tiny_root, tmp_path, name):
    config = tiny_config("second_iou", tiny_root, *BOTH, f"active.strategy.name={name}")
    (labelled := tmp_path / "labelled.txt").write_text("\n".join(picks(unbroken, 0)))
    selection = pcdet.select(config, unbroken / "round_0/checkpoint.pth", 20, tmp_path / "out", labelled)
    assert len(selection.frames) == 20 and not set(selection.ids) & set(picks(unbroken, 0))
    for regions in map(as_boxes, selection.regions.values()):
        assert np.array_equal(lie_under(regions, regions), np.eye(len(regions)))


def test_a_report_counts_the_whole_cost_of_every_run_beside_one_that_buys_boxes(unbroken, tiny_root, tmp_path):
    config = tiny_config(
        "second_iou", tiny_root, *BOTH, "active.unit=frames", "active.per_round=2", "active.strategy.name=random"
    )
    pcdet.train_active(config, tmp_path / "frames")
    pcdet.report([unbroken, tmp_path / "frames"], tmp_path / "report")
    rows = read_csv(tmp_path / "report/results.csv")
    assert all((row["cost"] == row["boxes"]) == (row["strategy"] == "random" or row["round"] == "0") for row in rows)
    assert {row["unit"] for row in read_csv(tmp_path / "report/at_budget.csv")} == {"cost", "frames"}
    tables = (tmp_path / "report/tables.md").read_text()
    assert "Frames opened" in tables and "boxes in all" in tables


@given(st.integers(0, 10**6))
def test_an_answer_is_every_box_whose_centre_lies_in_a_region(seed):
    rng = np.random.default_rng(seed)
    boxes, regions = (
        rng.uniform([-9, -9, 0, 1, 1, 1, -4], [9, 9, 0, 6, 3, 2, 4], (n, 7)).astype("f4") for n in (30, 5)
    )
    labels = Labels(boxes, rng.integers(OTHER_CLASS, 2, 30), np.ones(30, bool))

    def holds(region, box):
        x, y = box[:2] - region[:2]
        cos, sin = np.cos(region[6]), np.sin(region[6])
        return abs(x * cos + y * sin) < region[3] / 2 and abs(y * cos - x * sin) < region[4] / 2

    answer = labels.within(regions := region_around(regions))
    assert answer.geometry.tolist() == [box.tolist() for box in boxes if any(holds(one, box) for one in regions)]
    assert not answer.is_whole and labels.is_whole and 5 - answer.empty_regions() <= answer.class_counts(2).sum()
