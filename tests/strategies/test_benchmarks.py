import pytest

from pcdet.benchmarks import strategies
from pcdet.strategies.contract.rig import build_rig


def test_scan_costs_has_a_row_per_strategy(monkeypatch):
    monkeypatch.setattr(strategies, "MODEL_BASED", ("llal", "crb"))
    rig = build_rig("pv_rcnn")
    rows = strategies.scan_costs(rig.config, rig.detector, rig.scans, rig.pool_ids[:4])
    assert [row.name for row in rows] == ["llal scan, pv_rcnn", "crb scan, pv_rcnn"]


@pytest.mark.parametrize("name", strategies.MODEL_BASED)
def test_every_strategy_runs_on_stand_in_signals(name):
    *_, gigabytes = strategies._measure(name, pool_size=12, count=1, labelled_size=2, candidates=8)
    assert 0.05 < gigabytes < 50


def test_scaling_reports_time_and_memory_for_each_size():
    rows = strategies.scaling(["coreset"], pool_sizes=(20, 200), count=3)
    assert [row.unit for row in rows] == ["s", "GB"] * 2
    assert all(row.value > 0.05 for row in rows[1::2])
