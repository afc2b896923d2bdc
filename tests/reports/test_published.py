"""A published figure stands beside ours only where the data set and the protocol are the papers'."""

import re
from importlib.resources import files

import pytest

import pcdet
from pcdet.reports.comparison.provenance import departure_blocks
from pcdet.reports.comparison.published import nearest_protocol
from pcdet.reports.comparison.standings import default_budget, main_table, published_tables
from pcdet.runs.manifest import SplitRecord
from tests.fixtures.folders import KITTI_SPLITS, SMALL_SPLITS, changed, waymo_metrics, write_run, write_supervised

CURVE = [(0, 40), (1000, 50), (2000, 60)]


@pytest.fixture(scope="module")
def crb():
    return pcdet.load_config("kitti/pv_rcnn_crb")


def published(group):
    """By budget and variant: the last figures of the row, which are class means."""
    return {
        (table.title.partition(" at ")[2], row[0].removesuffix(", published")): row[-2]
        for table in published_tables(group, nearest_protocol(group))
        for row in table.rows[1::2]
    }


def write_study(name, folder, **details):
    for run in pcdet.study(f"studies/{name}", folder, seeds=[0], dry_run=True).runs:
        config = changed(run.config, data__root=folder)
        if run.has_rounds:
            write_run(run.folder, config, CURVE, **details)
        else:
            splits = tuple(split.replace("15809", "31617") for split in details["splits"])
            write_supervised(run.folder, config, 70, **details | {"splits": splits})


def test_the_usual_split_has_the_stored_fingerprints(kitti_sample):
    lists = ((kitti_sample / f"ImageSets/{split}_official.txt").read_text().split() for split in ("train", "val"))
    assert tuple(str(SplitRecord.of(ids)) for ids in lists) == KITTI_SPLITS


def test_the_stored_figures_are_the_specifications(shared_data):
    text = (shared_data.parent / "specs/strategies.md").read_text(encoding="utf-8").partition("## 9.")[2]
    stored = (files("pcdet.reports.comparison") / "published.yaml").read_text(encoding="utf-8")
    rows = re.findall(r"\[(\d+\.\d\d(?:, \d+\.\d\d)+)\]", stored)
    assert sorted(row.replace(",", " /") for row in rows) == sorted(re.findall(r"\d+\.\d\d(?: / \d+\.\d\d)+", text))


@pytest.mark.parametrize(
    ("study", "rows", "expected"),
    [
        ("kitti_pv_rcnn", 14, {("1,279", "stone"): "68.75", ("1,279", "all_labels"): "70.99"}),
        ("kitti_second", 13, {("1,279", "bait"): "63.49", ("3,837", "crb"): "70.49"}),
        ("kitti_crb_stages", 9, {("1,000", "random"): "64.54", ("1,000", "crb_stages_1_3"): "70.01"}),
        ("kitti_crb_k1_k2", 6, {("200", "crb_400_300"): "65.13", ("200", "crb_500_300"): "67.81"}),
        ("kitti_stone_ablation", 1, {("1,279", "stone"): "68.75"}),
    ],
)
def test_the_packaged_studies_meet_their_tables(tmp_path, groups, study, rows, expected):
    write_study(study, tmp_path / "runs", splits=KITTI_SPLITS)
    (group,) = groups()
    found = {(budget.split()[0], name): figure for (budget, name), figure in published(group).items()}
    assert expected.items() <= found.items() and len(found) == rows


def test_the_waymo_study_meets_its_table(tmp_path, groups):
    splits = ("15809 ids with digest a", "3999 ids with digest b")
    write_study("waymo_pv_rcnn", tmp_path / "runs", splits=splits, metrics=waymo_metrics)
    (group,) = groups()
    assert list(published(group).values()) == ["58.60", "66.68"]
    table, *_ = departure_blocks(group, nearest_protocol(group))
    assert {row[0] for row in table.rows} == {"precision *", "Seeds *"}


def test_a_variant_is_matched_by_its_options_and_not_by_its_name(crb, tmp_path, groups):
    options = {"crb": {"stages": [2, 1]}, "crb_stages_1_2": {"bandwidth": 9}, "stone": {"candidates": 500}}
    for name, chosen in options.items():
        config = changed(crb, active__strategy={"name": "crb", **chosen})
        write_run(tmp_path / f"runs/{name}/seed_0", config, CURVE, KITTI_SPLITS)
    (group,) = groups()
    protocol = nearest_protocol(group)
    table = main_table(group, default_budget(group, protocol), protocol)
    assert table.title == "AP at 1,279 queried boxes"
    assert {row[0]: row[-1] for row in table.rows} == {"crb": "–", "crb_stages_1_2": "–", "stone": "67.81"}
    assert published(group)["1,000 queried boxes", "crb"] == "68.67"
    departures, *_ = departure_blocks(group, protocol)
    assert ["active.strategy.bandwidth", "default", "9", "crb_stages_1_2"] in departures.rows


@pytest.mark.parametrize(
    ("details", "settings", "departure"),
    [
        ({"notes": ["The data is simulated."]}, {}, ["Scans", "real", "simulated"]),
        ({"splits": SMALL_SPLITS}, {}, ["Validation frames", "3,769", "106"]),
        ({"splits": ("3712 ids with digest a", KITTI_SPLITS[1])}, {}, ["Training frames", "3,712", "3,712 others"]),
        ({}, {"train__epochs": 2}, ["train.epochs", "40", "2"]),
        ({}, {"train__pretrained": "a.pth"}, ["train.pretrained", "none", "a.pth"]),
        ({}, {"model__keypoints__count": 512}, ["model.keypoints.count", "2048", "512"]),
        ({}, {"active__per_round": 50}, ["active.per_round", "100", "50"]),
    ],
)
def test_any_real_departure_is_listed_and_withholds_the_figures(crb, tmp_path, groups, details, settings, departure):
    write_run(tmp_path / "runs/one", changed(crb, **settings), CURVE, **{"splits": KITTI_SPLITS} | details)
    (group,) = groups()
    table, *_ = departure_blocks(group, nearest_protocol(group))
    assert [*departure, "all"] in table.rows and not published(group)


def test_a_supervised_run_that_may_have_been_on_a_twin_gets_no_figure(tmp_path, groups):
    config = changed(pcdet.load_config("kitti/pv_rcnn"), data__root=tmp_path / "data")
    write_supervised(tmp_path / "runs/one", config, 70, KITTI_SPLITS)
    assert not published(groups()[0])
    config.data.root.mkdir()
    assert published(groups()[0]) == {("", "all_labels"): "70.99"}
    (config.data.root / "SIMULATED.txt").write_text("Simulated")
    assert groups()[0].simulated and not published(groups()[0])
