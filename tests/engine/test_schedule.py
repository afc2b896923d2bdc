import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pcdet.config.schema import TrainConfig
from pcdet.engine.schedule import one_cycle, plan_epoch


@given(frames=st.integers(1, 60), batch_size=st.integers(1, 9), epoch=st.integers(0, 5))
def test_an_epoch_has_every_frame_once_in_even_batches(frames, batch_size, epoch):
    ids = [f"{number:03}" for number in range(frames)]
    steps = plan_epoch(ids, batch_size, 0, 0, epoch)
    sizes, length = [len(step.ids) for step in steps], math.ceil(frames / batch_size)
    assert sorted(frame_id for step in steps for frame_id in step.ids) == ids
    assert max(sizes) <= min(batch_size, min(sizes) + 1)
    assert [step.number for step in steps] == list(range(epoch * length, (epoch + 1) * length))
    assert steps == plan_epoch(ids[::-1], batch_size, 0, 0, epoch)


def test_the_order_changes_with_seed_round_and_epoch():
    keys = [(0, 0, 0), (1, 0, 0), (0, 1, 0), (0, 0, 1)]
    assert len({plan_epoch("abcdefghij", 10, *key)[0].ids for key in keys}) == 4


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
