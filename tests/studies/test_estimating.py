import pytest

from pcdet.runs.rounds import Purchase, Round, Seconds
from pcdet.runs.status import Status
from pcdet.studies.progress import Sizes, seconds_left

# With 4 + 2 × 2 frames in batches of 2, the rounds take 2, 3 and 4 steps, and select from 8 and 6 frames.
STUDY = "study: {strategies: [random, crb]}"
SIZES = dict.fromkeys(["random", "crb", "all_labels"], Sizes(train=12, val=4))


def finish_round_0(run):
    """At 10 s a step and 1 s a scored frame, with 5 boxes to a frame."""
    first = Round(run.folder, 0)
    Purchase(ids=(), frames=4, boxes=(20,), frames_with=(4,), label_digest="").write(first.purchase)
    Seconds(train=20, evaluate=4).write(first.folder / "seconds.json")
    first.outcome.touch()


def test_there_is_no_estimate_without_a_measurement(plan):
    runs = list(plan(STUDY).values())
    assert (
        seconds_left(runs, runs, SIZES, {runs[0]: Status(stage="train", steps=0, steps_left=2, seconds=0)}, 1) is None
    )


def test_the_first_steps_give_an_estimate(plan):
    runs = list(plan(STUDY, strategies=["all_labels"]).values())
    live = {runs[0]: Status(stage="train", steps=2, steps_left=4, seconds=12)}
    assert seconds_left(runs, runs, SIZES, live, 1) == pytest.approx(4 * 6 + 4 * 1)


@pytest.mark.parametrize(("slots", "expected"), [(1, 184), (2, 92)])
def test_a_shared_round_0_costs_nothing(plan, slots, expected):
    runs = list(plan(STUDY).values())
    finish_round_0(runs[0])
    assert seconds_left(runs, runs, SIZES, {}, slots) == pytest.approx(expected)


def test_each_seed_pays_for_round_0_once(plan):
    runs = list(plan(STUDY, seeds=[0, 1]).values())
    finish_round_0(runs[0])
    assert seconds_left(runs, runs, SIZES, {}, 1) == pytest.approx(4 * 92 + 24)


def test_a_trained_round_has_only_its_scoring_left(plan):
    runs = list(plan(STUDY, strategies=["random", "all_labels"]).values())
    finish_round_0(runs[0])
    runs[1].folder.mkdir(parents=True)
    (runs[1].folder / "checkpoint.pth").touch()
    assert seconds_left(runs[1:], runs, SIZES, {}, 1) == pytest.approx(4)


def test_a_box_budget_ends_the_rounds(plan):
    runs = list(plan(STUDY, "active.box_budget=9").values())
    finish_round_0(runs[0])
    assert seconds_left(runs, runs, SIZES, {}, 1) == pytest.approx(2 * (8 + 30 + 4))
