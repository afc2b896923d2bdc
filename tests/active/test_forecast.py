import logging

import pytest

import pcdet
from pcdet.active import forecast as forecasting
from pcdet.active.forecast import forecast
from pcdet.cli.main import main
from pcdet.datasets.base import open_dataset
from pcdet.engine.pace import Pace
from pcdet.engine.runtime import Runtime
from tests.fixtures.configs import tiny_config
from tests.fixtures.folders import write_json
from tests.fixtures.people import add_clouds, export, people_config, picks

pytestmark = pytest.mark.usefixtures("trial_steps")


@pytest.mark.parametrize(
    ("overrides", "finished", "frames", "steps", "detected"),
    [
        (["active.strategy.name=random"], 0, 8, 2 + 3 + 4, 3 * 4),
        (["train.steps=100"], 0, 8, 300, 3 * 4 + 8 + 6),
        (["train.steps=100"], 2, 8, 100, 4 + 6),
        (["train.steps=100", "active.per_round=50"], 0, 12, 200, 2 * 4 + 8),
    ],
)
def test_the_work_left_is_counted(tiny_root, tmp_path, monkeypatch, overrides, finished, frames, steps, detected):
    for index in range(finished):
        write_json(tmp_path / f"round_{index}/outcome.json", {})
    monkeypatch.setattr(forecasting, "measure_pace", lambda *_: Pace(step=1000, frame=1))
    config = tiny_config("second", tiny_root, "active.strategy.name=entropy", *overrides)
    found = forecast(config, open_dataset(config.data), Runtime.from_config(config), tmp_path)
    assert (found.training_frames, found.seconds) == (frames, 1000 * steps + detected)


def test_regions_are_counted_apart_and_do_not_use_up_the_pool(tiny_root, tmp_path):
    config = tiny_config("second", tiny_root, "active.unit=boxes", "active.per_round=50")
    found = forecast(config, open_dataset(config.data), None, tmp_path)
    assert found.rounds == 3 and "up to 4 of the 12 training frames whole, and for up to 100 regions" in str(found)


def test_frames_that_are_labelled_imported_or_skipped_are_not_asked_for(tmp_path, caplog):
    caplog.set_level(logging.INFO)
    ids, run = add_clouds(root := tmp_path / "clouds", range(30)), tmp_path / "run"
    export(root, [*ids[:3], ids[-1]])
    config = people_config(root, validation=ids[-5:])
    pcdet.train_active(config, run)
    assert "asks for up to 15 of the 25 training frames, and for 4 validation frames." in caplog.text

    answers = export(tmp_path / "answers", [*picks(run, 1)[:2], ids[-2]])
    assert main(["import", str(run), str(answers), "--skip", ids[-1], ids[-3]]) == 0
    (root / f"labels/{ids[-1]}.txt").write_text("damaged, but given up")
    pcdet.train_active(config, run)
    assert "asks for up to 13 of the 25 training frames, and for 2 validation frames. Its last 3" in caplog.text


def test_a_scan_that_cannot_be_read_leaves_the_time_unknown(tmp_path):
    add_clouds(root := tmp_path / "clouds", range(6))
    (root / "03.bin").write_bytes(b"damaged")
    config = people_config(root)
    found = forecast(config, open_dataset(config.data), Runtime.from_config(config), tmp_path)
    assert "could not be measured" in str(found)


def test_a_run_begins_with_its_forecast(tiny_root, tmp_path, caplog):
    caplog.set_level(logging.INFO)
    pcdet.train_active(tiny_config("second", tiny_root, "active.rounds=0"), tmp_path)
    said = "The campaign asks for up to 4 of the 12 training frames. Its 1 round(s) will take about"
    assert caplog.text.index(said) < caplog.text.index("Round 0")
