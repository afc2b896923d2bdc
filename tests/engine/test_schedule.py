import math
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pcdet.config.schema import TrainConfig
from pcdet.engine.schedule import Schedule, one_cycle


def names(frames):
    return [f"{number:03}" for number in range(frames)]


@given(frames=st.integers(1, 60), batch_size=st.integers(1, 9), epoch=st.integers(0, 5))
def test_an_epoch_has_every_frame_once_in_even_batches(frames, batch_size, epoch):
    ids, config = names(frames), TrainConfig(batch_size=batch_size)
    steps = Schedule(ids, config, 0, 0).epoch(epoch)
    sizes, length = [len(step.ids) for step in steps], math.ceil(frames / batch_size)
    assert sorted(frame_id for step in steps for frame_id in step.ids) == ids
    assert max(sizes) <= min(batch_size, min(sizes) + 1)
    assert set(sizes) == Schedule(ids, config, 0, 0).batch_sizes()
    assert [step.number for step in steps] == list(range(epoch * length, (epoch + 1) * length))
    assert steps == Schedule(ids[::-1], config, 0, 0).epoch(epoch)


@given(frames=st.integers(1, 300), batch_size=st.integers(1, 9), count=st.integers(1, 400))
def test_a_number_of_steps_is_exact_and_visits_the_frames_evenly(frames, batch_size, count):
    schedule = Schedule(names(frames), TrainConfig(batch_size=batch_size, steps=count, max_steps=3), 0, 0)
    steps = [step for epoch in range(schedule.epochs) for step in schedule.epoch(epoch)]
    visits = Counter(frame_id for step in steps for frame_id in step.ids)
    assert [step.number for step in steps] == list(range(count))
    assert max(visits.values()) <= min(visits[frame_id] for frame_id in names(frames)) + 1
    assert len({(step.visit, frame_id) for step in steps for frame_id in step.ids}) == visits.total()
    assert schedule.epochs <= math.ceil(count / 50)
    assert min(count, 50) <= len(schedule.statistics_passes()) <= 50


def test_the_order_changes_with_seed_round_and_epoch():
    keys, config = [(0, 0, 0), (1, 0, 0), (0, 1, 0), (0, 0, 1)], TrainConfig(batch_size=10)
    assert len({Schedule("abcdefghij", config, *key[:2]).epoch(key[2])[0].ids for key in keys}) == 4


@pytest.mark.parametrize(
    ("step", "rate", "beta1"),
    [
        (0, 0.001, 0.95),
        (10, 0.002318, 0.93536),
        (20, 0.0055, 0.9),
        (40, 0.01, 0.85),
        (70, 0.005, 0.9),
        (100, 1e-7, 0.95),
    ],
)
def test_one_cycle_passes_through_the_published_values(step, rate, beta1):
    assert one_cycle(step, 100, TrainConfig(learning_rate=0.01)) == pytest.approx((rate, beta1), rel=1e-4)


@given(total=st.integers(1, 30), warmup_share=st.sampled_from([0, 0.4, 1]))
def test_every_step_of_any_schedule_learns(total, warmup_share):
    config = TrainConfig(warmup_share=warmup_share)
    assert all(0 < one_cycle(step, total, config)[0] <= config.learning_rate * (1 + 1e-12) for step in range(total))
