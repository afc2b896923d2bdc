"""Which folders are runs, which runs are averaged or compared, and what they are called."""

import shutil

import pytest

from pcdet.errors import UserError
from pcdet.registry import STRATEGY_NAMES
from pcdet.reports.comparison.gathering import gather
from pcdet.reports.comparison.grouping import group_runs
from pcdet.reports.comparison.learning import looks
from pcdet.reports.comparison.provenance import cautions
from pcdet.reports.comparison.sheets import csv_files
from tests.fixtures.folders import SMALL_SPLITS, changed, write_json, write_run, write_supervised

CURVE = [(0, 10), (50, 20), (100, 30)]


def seeds(group):
    return {member.name: [run.seed for run in member.runs] for member in group.members}


def said(groups, left_out=()):
    return "\n".join(str(note) for group in groups for note in cautions(group, groups, left_out))


def test_loose_runs_go_by_their_strategy_and_by_what_tells_them_apart(base, tmp_path, groups):
    strategies = [{"name": "crb"}, {"name": "crb", "bandwidth": 5}, {"name": "crb", "bandwidth": 3}, {"name": "random"}]
    for seed, strategy in enumerate(strategies):
        config = changed(base, seed=seed, active__strategy=strategy, workers=seed, active__rounds=2 + seed)
        write_run(tmp_path / f"runs/{seed}", config, CURVE)
    (group,) = groups()
    assert seeds(group) == {"random": [3], "crb (bandwidth=3)": [2], "crb (bandwidth=default)": [0, 1]}


def test_other_training_settings_are_never_averaged_and_are_pointed_out(write, groups):
    write("random", 0, CURVE)
    write("random", 1, CURVE, train__epochs=7)
    assert seeds(groups()[0]) == {"random (train.epochs=1)": [0], "random (train.epochs=7)": [1]}
    assert "differ in more than their strategies: in train.epochs" in said(groups())


@pytest.mark.parametrize(
    ("details", "settings", "cause"),
    [
        ({"splits": (SMALL_SPLITS[0], "106 ids with digest c")}, {}, "the validation frames"),
        ({"splits": ("99 ids with digest c", SMALL_SPLITS[1])}, {}, "the training frames"),
        ({"notes": ["The data is simulated."]}, {}, "the data"),
        ({}, {"model__name": "second"}, "model.name"),
        ({}, {"data__classes": ["Car"]}, "data.classes"),
    ],
)
def test_runs_that_cannot_be_compared_form_groups(write, groups, details, settings, cause):
    write("random", 0, CURVE, details, **settings)
    write("random", 1, CURVE)
    write("random", 2, CURVE)
    found = groups()
    assert list(map(seeds, found)) == [{"random": [1, 2]}, {"random": [0]}]
    assert f"Group 2 differs in {cause}." in said(found)
    names = {line.split(",")[0] for line in csv_files(found, [[], []])["results.csv"].splitlines()[1:]}
    assert names == {"random (group 1)", "random (group 2)"}


def test_data_folders_are_copies_unless_something_shows_otherwise(write, groups, tmp_path):
    for seed in 0, 1:
        write("random", seed, CURVE, data__root=tmp_path / str(seed))
    assert len(groups()) == 1 and "several data folders" in said(groups())
    for seed in 0, 1:
        write_json(tmp_path / f"{seed}/SIMULATED.txt", seed)
    assert len(groups()) == 2


def test_fingerprints_of_the_validation_frames_tell_data_sets_apart(write, groups, tmp_path):
    for seed, points in enumerate([20000, 20001, 15000]):
        fingerprint = {"label_digest": "same", "scans": {"000007": [points, 1, 2, 3]}}
        write_json(write("random", seed, CURVE, data__root=str(seed)) / "round_0/validation_data.json", fingerprint)
    assert list(map(seeds, groups())) == [{"random": [0, 1]}, {"random": [2]}]
    assert "several data folders" not in said(groups())


def test_a_run_counts_once_however_it_is_given(write, tmp_path):
    run = write("crb", 0, CURVE)
    (tmp_path / "link").symlink_to(run)
    early_copy = shutil.copytree(run, tmp_path / "copy", ignore=shutil.ignore_patterns("round_2"))
    runs, left_out = gather([early_copy, tmp_path / "runs", run, tmp_path / "link", run / ".." / "seed_0"])
    (group,), (repeat,) = group_runs(runs)
    assert ([one.folder for one in group.runs], repeat.folder, left_out) == ([run], early_copy, [])


def test_runs_without_a_result_are_named_and_unfinished_ones_count(write, base, tmp_path):
    write("crb", 0, CURVE[:2])
    write_json(write("crb", 1, CURVE[:1]) / "round_1/request.json", {})
    write("crb", 2, [])
    write_json(write("crb", 3, []) / "round_0/request.json", {})
    (write("crb", 4, CURVE) / "round_1/outcome.json").write_text("{")
    write_json(write("crb", 5, CURVE) / "run.json", {"format_version": 99})
    (write("crb", 6, CURVE) / "config.yaml").unlink()
    (tmp_path / "runs/crb/seed_7").mkdir()
    (write_supervised(tmp_path / "runs/all_labels/seed_0", base, 50) / "metrics.json").unlink()
    runs, left_out = gather([tmp_path / "runs"])
    assert [run.state for run in runs] == ["unfinished after round 1 of 2", "waiting for labels after round 0 of 2"]
    causes = ["has failed", "has failed", "first labels", "outcome.json", "format 99", "config.yaml", "not begun"]
    assert all(cause in one.reason for cause, one in zip(causes, left_out, strict=True))
    text = said(group_runs(runs)[0], left_out)
    assert "crb, seed 0: unfinished" in text and all(str(one.folder) in text for one in left_out)


@pytest.mark.parametrize("name", ["missing", "file", "empty"])
def test_a_path_that_holds_no_run_is_refused(write, tmp_path, name):
    (tmp_path / "file").touch()
    (tmp_path / "empty").mkdir()
    with pytest.raises(UserError, match=f"{name} is not a"):
        gather([write("crb", 0, CURVE), tmp_path / name])


def test_a_ceiling_may_have_more_frames_but_not_other_validation_frames(write, base, groups, tmp_path):
    write("random", 0, CURVE)
    longer = changed(base, train__epochs=80, model__proposals__keep=99)
    write_supervised(tmp_path / "runs/all_labels/seed_0", longer, 50, ("999 ids with digest c", SMALL_SPLITS[1]))
    write_supervised(tmp_path / "runs/other", base, 60, (SMALL_SPLITS[0], "9 ids with digest c"))
    assert list(map(seeds, groups())) == [{"random": [0], "all_labels": [0]}, {"all_labels": [0]}]
    assert groups()[0].ceilings[0].first.summary.last.mean_ap == 50


def test_every_variant_has_its_own_look_and_a_strategy_keeps_its_own(write, groups, tmp_path):
    for name in (*STRATEGY_NAMES, "plugin_a", "plugin_b", "plugin_c"):
        write(name, 0, CURVE[:1])
    write("a_crb", 0, CURVE[:1], active__strategy={"name": "crb", "stages": [1]})
    among_all = {variant.name: look for variant, look in looks(groups()[0]).items()}
    assert len({(look.colour, look.marker) for look in among_all.values()}) == len(among_all)
    few = looks(groups(tmp_path / "runs/crb", tmp_path / "runs/kecor")[0])
    assert list(few.values()) == [among_all["crb"], among_all["kecor"]]
