import logging

import pytest

import pcdet
from pcdet.active import forecast as forecasting
from pcdet.active.forecast import forecast
from pcdet.datasets import open_dataset
from pcdet.engine.pace import Pace
from pcdet.engine.runtime import Runtime
from tests.fixtures.configs import tiny_config
from tests.fixtures.people import add_clouds, export, people_config


def forecast_of(config, finished_rounds=0):
    return forecast(config, open_dataset(config.data), Runtime.from_config(config), finished_rounds)


@pytest.mark.parametrize(
    ("overrides", "finished", "frames", "steps", "detected"),
    [
        (["active.strategy.name=random"], 0, 8, 2 + 3 + 4, 3 * 4),
        (["train.steps=100"], 0, 8, 300, 3 * 4 + 8 + 6),
        (["train.steps=100"], 2, 8, 100, 4 + 6),
        (["train.steps=100", "active.per_round=50"], 0, 12, 200, 2 * 4 + 8),
    ],
)
def test_it_counts_the_steps_and_frames_left(tiny_root, monkeypatch, overrides, finished, frames, steps, detected):
    monkeypatch.setattr(forecasting, "measure_pace", lambda *_: Pace(step=1000, frame=1))
    found = forecast_of(tiny_config("second", tiny_root, "active.strategy.name=entropy", *overrides), finished)
    assert (found.training_frames, found.seconds) == (frames, 1000 * steps + detected)


def test_labels_that_exist_are_not_asked_for(tmp_path):
    ids = add_clouds(root := tmp_path / "clouds", range(30))
    export(root, [*ids[:3], ids[-1]])
    text = str(forecast_of(people_config(root, validation=ids[-5:])))
    assert text.startswith("The campaign asks for up to 15 of the 25 training frames, and for 4 validation frames.")


def test_a_scan_that_cannot_be_read_leaves_the_time_unknown(tmp_path):
    add_clouds(root := tmp_path / "clouds", range(6))
    (root / "03.bin").write_bytes(b"damaged")
    assert "could not be measured" in str(forecast_of(people_config(root)))


def test_a_run_begins_with_its_forecast(tiny_root, tmp_path, caplog):
    caplog.set_level(logging.INFO)
    pcdet.train_active(tiny_config("second", tiny_root, "active.rounds=0"), tmp_path)
    said = "The campaign asks for up to 4 of the 12 training frames. Its 1 round(s) will take about"
    assert caplog.text.index(said) < caplog.text.index("Round 0")
