"""`pcdet report` on real runs and their data, and where it writes."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import pcdet
from pcdet.cli.main import main
from pcdet.datasets.kitti import Kitti
from pcdet.errors import UserError
from pcdet.reports.comparison.bought import BoughtFrame
from pcdet.reports.comparison.document import Chapter, compose
from pcdet.reports.comparison.learning import plot_classes
from pcdet.reports.comparison.provenance import versions_table
from pcdet.reports.comparison.purchases import sample_purchases
from pcdet.reports.measures import BOXES
from pcdet.runs.outputs import writing_into
from pcdet.structures.boxes import OTHER_CLASS, Boxes
from tests.fixtures.configs import tiny_config
from tests.fixtures.folders import changed, waymo_metrics, write_run
from tests.fixtures.runs import every_file, interrupt, read_csv


@pytest.fixture(scope="module")
def real(tiny_root, tmp_path_factory):
    runs = tmp_path_factory.mktemp("runs")
    config = tiny_config("second", tiny_root, "active.rounds=1", "data.classes=[Car]")
    pcdet.train_active(config, runs / "one")
    pcdet.train(config, runs / "all")
    return runs


def test_the_command_needs_no_torch_and_leaves_the_runs_alone(real, tiny_root, tmp_path):
    before = every_file(real)
    program = "import sys; from pcdet.cli.main import main; sys.exit(main(sys.argv[1:]) or 'torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", program, "report", real, "--boxes", "7"], check=True, cwd=tmp_path)
    folder = tmp_path / "output/reports" / real.name
    assert every_file(real) == before

    *rows, ceiling = read_csv(folder / "results.csv")
    assert list(rows[0])[:6] == ["strategy", "seed", "round", "frames", "boxes", "map"]
    for row, own in zip(rows, read_csv(real / "one/rounds.csv"), strict=True):
        assert {"strategy": "random", "seed": "0", **own}.items() <= row.items()
    cars = sum(path.read_text().split().count("Car") for path in sorted(tiny_root.glob("training/label_2/*"))[:12])
    assert [ceiling[key] for key in ("strategy", "frames", "boxes")] == ["all_labels", "12", str(cars)]
    page = (folder / "report.html").read_text(encoding="utf-8")
    assert "AP at 7 queried boxes" in page and "These data are simulated" in page
    assert f"1: {read_csv(real / 'one/round_1/selection.csv')[0]['frame_id']}" in page
    assert (folder / "picked_frames.pdf").exists() and (folder / "point_density.pdf").exists()


def test_the_versions_are_those_that_trained(real, groups, tmp_path):
    copy = shutil.copytree(real, tmp_path / "runs")
    (copy / "one/round_0/versions.json").unlink()
    path = copy / "one/round_1/versions.json"
    path.write_text(path.read_text().replace(np.__version__, "0.9"))
    unknown, (old, _), (new, who) = versions_table(groups()[0]).rows
    assert "numpy 0.9" in old and re.match(rf"pcdet .*torch .*numpy {np.__version__}.* on cpu in fp32", new)
    assert (unknown, who) == (["Not recorded", "random"], "all_labels")


def test_only_the_labels_that_were_paid_for_are_opened(real, groups, monkeypatch):
    opened, label_file = set(), Kitti.label_file
    monkeypatch.setattr(Kitti, "label_file", lambda self, name: opened.add(name) or label_file(self, name))
    (group,) = groups(real)
    (sample,) = sample_purchases(group).values()
    summary = group.runs[0].summary
    assert opened == {name for one in summary.rounds for name in one.ids}
    assert len(sample.densities(0)) == summary.queried_boxes(summary.last)


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda root: [shutil.rmtree(root), root.mkdir()], "has moved or is gone"),
        (lambda root: shutil.rmtree(root / "training/velodyne"), "No KITTI data"),
        (lambda root: [path.write_text("") for path in root.glob("*/label_2/*")], "no longer holds the labels"),
    ],
)
def test_data_that_is_gone_or_changed_is_neither_drawn_nor_made_anew(real, tiny_root, groups, tmp_path, damage, cause):
    root, run = shutil.copytree(tiny_root, tmp_path / "data"), shutil.copytree(real / "one", tmp_path / "runs/one")
    settings = (run / "run.json").read_text().replace(str(tiny_root), str(root))
    (run / "run.json").write_text(settings.replace('"name": "kitti"', '"name": "simulated"'))
    damage(root)
    before = every_file(root)
    (reason,) = sample_purchases(groups()[0]).values()
    assert cause in reason and every_file(root) == before


def test_a_frame_is_drawn_with_x_upwards_and_its_densities_are_per_box():
    geometry = np.array(
        [[30, 10, 0, 4, 2, 1, 0], [31, 10, 0, 2, 2, 2, 0], [90, 0, 0, 1, 1, 1, 0], [5, 0, 0, 1, 1, 1, 0]]
    )
    points = np.array([[30.4, 10.1, 0, 0], [30.4, 10.1, 0.9, 0]], np.float32)
    frame = BoughtFrame.of(
        points, Boxes(geometry.astype("f4"), np.array([0, 1, 0, OTHER_CLASS])), (0, -20, -3, 40, 20, 1)
    )
    assert frame.densities.tolist() == [1 / 8, 2 / 8, 0]
    assert np.argwhere(frame.occupied).tolist() == [[38, 39]]
    assert frame.outlines[0].mean(0).tolist() == [40, 40] and np.isnan(frame.outlines[2]).all()


def test_waymo_is_plotted_by_level_with_the_spread_over_seeds(base, groups, tmp_path):
    for seed, curve in enumerate([[(0, 10), (100, 20), (300, 50)], [(0, 14), (200, 30)]]):
        config = changed(base, seed=seed, data__classes=["vehicle"])
        write_run(tmp_path / f"runs/{seed}", config, curve, metrics=waymo_metrics)
    easier, harder = plot_classes(groups()[0], BOXES).axes
    assert (easier.get_title(), harder.get_title()) == ("AP, level 1", "AP, level 2")
    mean, hollow = harder.lines
    assert (mean.get_xydata().tolist(), hollow.get_xydata().tolist()) == ([[0, 12], [150, 25], [300, 50]], [[300, 50]])
    assert harder.collections[0].get_paths()[0].vertices[:, 1].max() == pytest.approx(25 + 50**0.5)


def test_a_lone_round_with_several_seeds_shows_its_spread(write, groups):
    write("random", 0, [(0, 10), (100, 20)], data__classes=["Car"])
    write("random", 1, [(0, 12)], data__classes=["Car"])
    (bars,) = plot_classes(groups()[0], BOXES).axes[1].collections
    np.testing.assert_allclose(bars.get_segments()[0], [(0, 11 - 2**0.5), (0, 11 + 2**0.5)])


def test_runs_with_nothing_scored_still_get_a_report(base, groups, tmp_path):
    run = write_run(tmp_path / "runs/one", base, [(0, 0)], metrics=lambda _: {})
    (run / "round_0/outcome.json").write_text('{"mean_ap": null, "class_ap": {}, "notes": [], "validation_digest": ""}')
    files = compose([Chapter(groups()[0], [], {}, None)])
    assert b"No round is scored" in files["report.html"] and b"random,0,0,4,100,,0" in files["results.csv"]


@pytest.mark.parametrize("inside", [".", "round_9", "imports/0001"])
def test_a_runs_own_files_are_no_place_for_a_report(real, inside, capsys):
    assert main(["report", str(real), "--output", str(real / "one" / inside)]) == 2
    assert "belongs to the run" in capsys.readouterr().err


def test_runs_without_any_result_are_an_error(write, tmp_path):
    with pytest.raises(UserError, match=r"No run has a result yet\.\n.*seed_0: It has no score"):
        pcdet.report([write("crb", 0, [])], tmp_path / "report")
    assert not (tmp_path / "report").exists()


def test_only_an_earlier_reports_untouched_files_are_replaced_or_removed(tmp_path):
    (tmp_path / "notes").write_bytes(b"mine")
    save({"a": b"1", "b": b"1", "c": b"1"}, tmp_path)
    (tmp_path / "c").write_bytes(b"edited")
    for taken in "notes", "c":
        before = every_file(tmp_path)
        with pytest.raises(UserError, match=f"{taken} was not written by `pcdet report`, or has been changed"):
            save({"a": b"2", taken: b"2"}, tmp_path)
        assert every_file(tmp_path) == before
    save({"a": b"2"}, tmp_path)
    files = every_file(tmp_path)
    assert files.pop("report_files.json") and files == {"a": b"2", "c": b"edited", "notes": b"mine"}


def test_an_interrupted_report_can_be_written_again(tmp_path, monkeypatch):
    save({"a": b"1", "b": b"1"}, tmp_path)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        interrupt(patch, Path, "write_bytes", call=2)
        save({"a": b"2", "b": b"2"}, tmp_path)
    save({"a": b"3", "b": b"3"}, tmp_path)
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes() == b"3"


def save(files, folder):
    with writing_into(folder, "report") as draft:
        for name, contents in files.items():
            (draft / name).write_bytes(contents)
