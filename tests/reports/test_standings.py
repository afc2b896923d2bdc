"""The tables at a budget, and the boxes saved. Every expected figure is worked out by hand."""

import csv
import io

import pytest

from pcdet.reports.comparison.savings import savings_blocks
from pcdet.reports.comparison.sheets import csv_files
from pcdet.reports.comparison.standings import default_budget, last_common_frames, main_table
from pcdet.reports.measures import Budget

RANDOM = [(0, 10), (500, 20), (1000, 30)]


def by_name(table):
    return {row[0]: dict(zip(table.header, row, strict=True)) for row in table.rows}


def sheet(group, name):
    return list(csv.DictReader(io.StringIO(csv_files([group], [[Budget("boxes", 1000)]])[name])))


def test_ap_at_a_budget_is_interpolated_per_seed_and_never_extrapolated(write, groups):
    write("random", 0, [(0, 10), (800, 20), (1200, 40)])  # 30
    write("random", 1, [(0, 10), (600, 30), (1600, 40)])  # 34
    write("random", 2, [(0, 10), (500, 80), (999, 90)])
    write("crb", 1, [(0, 10), (1000, 37), (1100, 0)])
    write("stone", 0, [(0, 10), (100, 50), (200, 60)])
    (group,) = groups()
    table = main_table(group, Budget("boxes", 1000), None)
    cells = {name: (row["Seeds"], row["mAP"], row["Gain over Random"]) for name, row in by_name(table).items()}
    assert cells == {
        "random": ("2 of 3", "32.00 ± 2.83", "–"),
        "crb": ("1", "37.00", "+3.00"),
        "stone": ("0 of 1", "–", "–"),
    }
    assert by_name(table)["random"]["Car"] == "33.00 ± 2.83"
    for said in "initial set is not counted", "interpolated linearly", "never extrapolated", "ends at 200 ":
        assert said in table.note
    rows = {(row["strategy"], row["measure"]): row for row in sheet(group, "at_budget.csv")}
    assert [rows["random", "mean_bev/hard_R40"][key] for key in ("mean", "std", "seeds")] == ["29.0", "2.8284", "2"]
    assert [rows["stone", "map"][key] for key in ("mean", "std", "seeds")] == ["", "", "0"]


def test_the_default_budgets_are_those_that_every_finished_run_reaches(write, groups):
    write("random", 0, [(0, 10), (900, 20), (1800, 30)])
    write("crb", 0, [(0, 10), (600, 20), (1287, 30)])
    write("crb", 1, [(0, 10), (50, 20)])
    (group,) = groups()
    assert (default_budget(group, None), last_common_frames(group)) == (Budget("boxes", 1200), Budget("frames", 4))


def test_a_box_budget_that_stopped_the_runs_is_the_default(write, groups):
    write("random", 0, [(0, 10), (1290, 20)], active__box_budget=1287)
    (group,) = groups()
    assert (default_budget(group, None).amount, group.runs[0].state) == (1287, "finished")


def test_savings_are_paired_by_seed(write, groups):
    write("random", 0, RANDOM)
    write("random", 1, [(0, 10), (600, 30), (1200, 50)])
    write("random", 2, RANDOM)
    write("crb", 0, [(0, 10), (200, 20), (600, 40)])  # 30 at 400
    write("crb", 1, [(0, 10), (400, 40), (600, 60)])  # 50 at 500
    write("crb", 7, [(0, 10), (1, 99), (2, 99)])
    (group,) = groups()
    (table,) = savings_blocks(group)
    # The margin is 12.706 × 50.
    assert table.rows == [["crb", "2 of 2", "1,100", "650 [15, 1,285]", "59%", "600; 700"]]
    pairs = {(row["strategy"], row["reference"]): row for row in sheet(group, "savings.csv")}
    assert float(pairs["crb", "random"]["share_of_reference_boxes"]) == pytest.approx((0.4 + 5 / 12) / 2, abs=1e-4)
    assert [pairs["random", "crb"][key] for key in ("seeds_reached", "share_of_reference_boxes")] == ["0", ""]
    races = [row for row in sheet(group, "savings_by_seed.csv") if row["strategy"] == "crb"]
    assert [(row["seed"], float(row["boxes_needed"])) for row in races] == [("0", 400), ("1", 500)]


def test_a_seed_that_never_reaches_the_target_leaves_only_a_bound(write, groups):
    for seed in 0, 1:
        write("random", seed, RANDOM)
    write("crb", 0, [(0, 10), (100, 30), (200, 29)])
    write("crb", 1, [(0, 10), (300, 20), (700, 25)])
    final, lower = savings_blocks(groups()[0])
    assert final.rows == [["crb", "1 of 2", "1,000", "under 600", "under 60%", "900*; never"]]
    assert "only a bound" in final.note and "falls below" in final.note
    # Random has 29 at 950 boxes, against 95, and 25 at 750, against 700.
    assert lower.rows[0][-1] == "855; 50"


def test_a_curve_saves_nothing_against_its_own_copy_even_if_it_peaks_early(write, groups):
    for name in "random", "entropy":
        write(name, 0, [(0, 10), (500, 50), (1000, 30)])
        write(name, 1, [(0, 10), (500, 5), (1000, 8)])
    (table,) = savings_blocks(groups()[0])
    assert table.rows == [["entropy", "1 of 1", "250", "0", "0%", "0; void"]]


def test_without_random_nothing_is_claimed_but_all_pairs_are_compared(write, groups):
    write("crb", 0, RANDOM)
    write("stone", 0, [(0, 10), (250, 30), (500, 40)])
    (group,) = groups()
    (note,) = savings_blocks(group)
    assert "no run of Random" in note.text
    assert [row["share_of_reference_boxes"] for row in sheet(group, "savings.csv")] == ["", "0.25"]


def test_each_variant_is_held_against_the_random_with_its_settings(write, groups):
    write("random", 0, RANDOM)
    write("long_random", 0, [(0, 10), (100, 20), (200, 30)], active__strategy={"name": "random"}, train__epochs=9)
    write("crb", 0, RANDOM, train__epochs=9)
    note, table = savings_blocks(groups()[0])
    assert (note.items, table.rows[1][3]) == (["long_random: random", "crb: long_random"], "−800")


def test_the_recipe_is_held_against_the_papers_training_and_its_strategies_against_its_own_random(write, groups):
    recipe = {"model__level_ground": True, "model__vote_iou": 0.5}
    write("random", 0, RANDOM)
    write("random_efficient", 0, [(0, 30), (1000, 50)], active__strategy={"name": "random"}, **recipe)
    write("efficient", 0, [(0, 30), (1000, 54)], active__strategy={"name": "thrift"}, **recipe)
    (group,) = groups()
    rows = by_name(main_table(group, Budget("boxes", 1000), None))
    gains = {name: row["Gain over Random"] for name, row in rows.items()}
    assert gains == {"random": "–", "random_efficient": "+20.00", "efficient": "+4.00"}
