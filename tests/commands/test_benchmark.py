import json

import pytest

from pcdet.benchmarks import detectors, processes
from pcdet.benchmarks.timing import Row
from pcdet.cli.main import main
from pcdet.cli.parser import build_parser
from pcdet.commands import benchmark

NARROW = [
    "model.voxels.size=[0.4,0.4,0.1]",
    "model.sparse={widths: [4,4,4,4], out_width: 4}",
    "model.bev=[{width: 4, stride: 1, layers: 0, up_stride: 1, up_width: 4}]",
    "model.keypoints.count=128",
    "model.roi.grid=1",
]


def test_rows_are_printed_and_saved_with_their_baselines(tiny_root, tmp_path, capsys):
    flags = ["--data", str(tiny_root), "--device", "cpu", "--output", str(tmp_path), "--set", *NARROW]
    assert main(["benchmark", "--only", "operators", "loading", "detectors", *flags]) == 0
    rows, printed = json.loads((tmp_path / "benchmark.json").read_text()), capsys.readouterr().out
    assert len(rows) == 3 * 9 + 3 * 2 + 3 * 2
    assert all(row["name"] in printed for row in rows)
    assert [row["baseline"] for row in rows[-6:]] == [24, 82, 25, 81, 56, 145]


def test_the_recipe_is_timed_beside_the_papers_training(tiny_root, monkeypatch):
    monkeypatch.setattr(benchmark, "yard", lambda: 1)
    monkeypatch.setattr(detectors, "_STEPS", 1)
    monkeypatch.setattr(detectors, "seconds", lambda step: step() or 2 + bool(step.args[0].detector.levelling))
    rows = benchmark.benchmark(tiny_root, "cpu", parts=["recipe"], overrides=NARROW)
    assert [(row.value, row.baseline) for row in rows] == [(3000, 2000)] * 4


def test_a_part_that_reads_no_kitti_frames_simulates_none(monkeypatch):
    rows = [Row("metric", 1, "s")]
    monkeypatch.setattr(benchmark.waymo, "rows", lambda: rows)
    monkeypatch.setattr(benchmark, "yard", lambda: 1)
    monkeypatch.setattr(benchmark, "simulate", lambda *_, **__: pytest.fail("frames were simulated"))
    assert benchmark.benchmark(device="cpu", parts=["waymo"]) == rows


def test_growth_runs_whole_commands_on_both_sizes(tiny_root, monkeypatch):
    lines = {name: line for group in processes.COMMANDS.values() for name, line in group.items()}
    for line in lines.values():
        build_parser().parse_args(line.format(4).split())
    monkeypatch.setattr(processes, "COMMANDS", {4: {name: lines[name] for name in ("evaluate", "init")}})
    monkeypatch.setattr(benchmark, "yard", lambda: 1)
    rows = benchmark.benchmark(tiny_root, "cpu", parts=["growth"])
    assert [row.name for row in rows] == ["evaluate, 4 frames to 40", "init, 4 frames to 40"]
    assert all("peak memory" in row.note for row in rows)


def test_an_unknown_part_is_named(capsys):
    assert main(["benchmark", "--only", "operator"]) == 2
    assert "Did you mean 'operators'?" in capsys.readouterr().err


@pytest.mark.parametrize(("unit", "ratio"), [("ms/frame", 4), ("frames/s", 0.25)])
def test_a_ratio_above_one_is_in_our_favour(unit, ratio):
    assert Row("", 2, unit, baseline=8).ratio == ratio
