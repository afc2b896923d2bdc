from functools import cache

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pcdet.config.schema import AugmentConfig
from pcdet.datasets.augmentation import Sample, choose_objects, move, paste
from pcdet.datasets.database import GroundTruthDatabase
from pcdet.datasets.fitness import require_learnable
from pcdet.datasets.samples import TrainingSamples, crop
from pcdet.errors import UserError
from pcdet.ops.geometry import pairwise_bev_iou
from pcdet.structures.boxes import OTHER_CLASS, Boxes
from tests.fixtures.configs import tiny_config
from tests.fixtures.scenes import World, box_at, cloud, inside, labels_of, local

CAR, PEDESTRIAN = 0, 1
STILL = ("augment.mirror=[]", "augment.rotation=[0, 0]", "augment.scale=[1, 1]")
seeds = st.integers(0, 2**32)


def configure(*overrides):
    return tiny_config("second", "unused", *overrides)


def bank_of(boxes, classes, *overrides, pastable=True, sizes=None):
    world = World({"a": labels_of(boxes, classes, pastable)}, sizes)
    return GroundTruthDatabase.collect(world, world.labelled, configure(*overrides), grounds={})


def test_the_bank_holds_clear_objects_of_the_classes_with_five_points():
    boxes, classes = [box_at(5 * n, 0) for n in range(1, 6)], [CAR, CAR, CAR, OTHER_CLASS, PEDESTRIAN]
    options = {"pastable": [True, True, False, True, True], "sizes": [5, 4, 9, 9, 7]}
    database = bank_of(boxes, classes, **options)
    assert database.boxes.geometry[:, 0].tolist() == [5, 25]
    assert np.diff(database.starts).tolist() == [5, 7]
    assert [objects.tolist() for objects in database.by_class] == [[0], [1], []]

    lenient = bank_of(boxes, classes, "augment.paste.clear_only=false", "augment.paste.min_points.Car=4", **options)
    assert lenient.boxes.geometry[:, 0].tolist() == [5, 10, 15, 25]


def test_a_point_in_two_boxes_belongs_to_both():
    database = bank_of([box_at(5, 0), box_at(5.1, 0)], [CAR, CAR], sizes=[6, 7])
    assert np.diff(database.starts).tolist() == [13, 13]


def test_the_bank_reads_only_labelled_frames():
    world = World({name: labels_of([box_at(5, 0)], [CAR]) for name in "ab"})
    database = GroundTruthDatabase.collect(world, {"b": world.labelled["b"]}, configure(), grounds={})
    assert (world.read, len(database.boxes)) == ({"b"}, 1)


def test_overlaps_drop_both_rivals_but_only_the_later_class():
    boxes = [box_at(5, 0), box_at(6, 0), box_at(15, 0), box_at(25, 0), box_at(16, 0), box_at(4, 0)]
    database = bank_of(boxes, [CAR] * 4 + [PEDESTRIAN] * 2)
    van = labels_of([box_at(26, 1)], [OTHER_CLASS])
    assert choose_objects(van, database, [9, 9, 9], np.random.default_rng(0)).tolist() == [2, 5]


def test_a_pasted_object_stands_on_the_ground_and_replaces_the_points_there():
    database = bank_of([box_at(10, 2)], [CAR])
    stored = database.points.copy()
    covered, beside = cloud([10, 2, -0.45], 30, intensity=0.9), cloud(box_at(20, 0), 11, intensity=0.1)
    scene = Sample(np.concatenate([covered, beside]), labels_of([], []))

    points, boxes = paste(scene, database, np.array([0]), ground=np.array([0.1, -0.1, -2]))

    assert boxes.geometry[0] == pytest.approx([10, 2, -1.2 + 0.75, 3, 1.5, 1.5, 0])
    assert points == pytest.approx(np.concatenate([stored + np.array([0, 0, 0.55, 0]), beside]), abs=1e-6)
    assert np.array_equal(database.points, stored)
    assert database.boxes.geometry[0, 2] == -1


@given(seeds)
def test_moving_keeps_every_point_in_its_place_in_its_box(seed):
    rng = np.random.default_rng(seed)
    box = np.array(box_at(*rng.uniform(-30, 30, 2), rng.uniform(-7, 7)), np.float32)
    scene = Sample(cloud(box, 40), Boxes(box[None], np.array([CAR])))

    points, boxes = move(scene, AugmentConfig(mirror=("x", "y")), rng)

    before, after = local(scene.points, box), local(points, boxes.geometry[0])
    # A mirror swaps a box's left and right, but never its front and back.
    assert after[:, [0, 2]] == pytest.approx(before[:, [0, 2]], abs=1e-4)
    assert np.abs(after[:, 1]) == pytest.approx(np.abs(before[:, 1]), abs=1e-4)
    assert np.array_equal(points[:, 3], scene.points[:, 3])
    assert abs(boxes.geometry[0, 6]) <= np.float32(np.pi)


def test_moves_follow_the_published_distributions():
    scene = Sample(np.array([[1, 0, 1, 0], [0, 1, 0, 0]], np.float32), labels_of([], []))
    rng = np.random.default_rng(0)
    moved = np.array([move(scene, AugmentConfig(), rng).points for _ in range(600)])
    angles, scales = np.arctan2(moved[:, 0, 1], moved[:, 0, 0]), moved[:, 0, 2]
    assert np.mean(np.linalg.det(moved[:, :, :2]) < 0) == pytest.approx(0.5, abs=0.06)
    assert np.quantile(angles, [0, 0.5, 1]) == pytest.approx([-np.pi / 4, 0, np.pi / 4], abs=0.08)
    assert np.quantile(scales, [0, 0.5, 1]) == pytest.approx([0.95, 1, 1.05], abs=0.006)


@pytest.fixture(scope="module")
def street():
    """Eight frames of a car and a van each, and no other class."""
    lanes = {str(n): labels_of([box_at(8, 2 * n - 7), box_at(14, 2 * n - 7)], [CAR, OTHER_CLASS]) for n in range(8)}
    return World(lanes | {"empty": labels_of([], [])})


@pytest.mark.parametrize(("top_up", "most"), [("true", 3), ("false", 4)])
def test_counts_either_top_up_or_add(street, top_up, most):
    config = configure(*STILL, "augment.paste.counts.Car=3", f"augment.paste.top_up={top_up}")
    samples = TrainingSamples(street, street.labelled, config, 0)
    assert max(len(samples.sample("0", epoch).boxes) for epoch in range(10)) == most


@given(seed=seeds, frame_id=st.sampled_from(["0", "5", "empty"]))
def test_samples_are_whole_with_classes_missing_from_the_bank(street, seed, frame_id):
    config = street_config().model_copy(update={"seed": seed})
    points, boxes = TrainingSamples(street, street.labelled, config, 0).sample(frame_id, 0)
    assert points.dtype == boxes.geometry.dtype == np.float32
    assert set(boxes.classes) == {CAR}
    assert np.array_equal(points, crop(points, config.data.range))
    assert np.count_nonzero(pairwise_bev_iou(boxes.geometry, boxes.geometry)) == len(boxes)
    assert all(inside(points, box).sum() == 20 for box in boxes.geometry)


@cache
def street_config():
    return configure("data.range=[0, -12.8, -3, 25.6, 12.8, 1]")


def test_a_sample_depends_on_seed_round_and_epoch_but_not_on_order(street):
    def draw(seed=0, round_index=0, epoch=0, labelled=street.labelled, before=()):
        samples = TrainingSamples(street, labelled, configure(f"seed={seed}"), round_index)
        for frame_id in before:
            samples.sample(frame_id, epoch)
        return samples.sample("3", epoch).points.tobytes()

    assert draw() == draw(labelled=dict(reversed(street.labelled.items())), before=["1", "3"])
    assert len({draw(), draw(seed=1), draw(round_index=1), draw(epoch=1)}) == 4


def test_points_are_cropped_in_x_and_y_and_shuffled_while_boxes_go_by_their_centres():
    high = [10, 0, 5, 3, 1.5, 1.5, 0]
    world = World({"a": labels_of([box_at(5, 0), high, box_at(-5, 0)], [CAR] * 3)})
    points, boxes = TrainingSamples(world, world.labelled, configure(*STILL), 0).sample("a", 0)
    assert boxes.geometry[:, 0].tolist() == [5]
    assert sorted(points.tolist()) == sorted(world.clouds["a"][:40].tolist()) != points.tolist()
    assert not np.array_equal(points, world.clouds["a"][:40])


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (
            labels_of([box_at(900, 0), box_at(950, 3)], [CAR, CAR]),
            r"all 2 boxes .* outside data.range .* x 900.0 to 950",
        ),
        (labels_of([box_at(5, 0)] * 3, [OTHER_CLASS] * 3), r"none of the 3 objects is of data.classes \(Car, "),
        (labels_of([], []), "0 objects"),
    ],
)
def test_labels_that_teach_nothing_are_refused_with_counts(labels, message):
    labelled, data = {"a": labels, "b": labels_of([], [])}, configure().data
    with pytest.raises(UserError, match=f"2 labelled frames.*{message}.*active.initial"):
        require_learnable(labelled, data, more_frames=True)
    require_learnable(labelled | {"c": labels_of([box_at(5, 0)], [CAR])}, data, more_frames=True)


def test_a_sample_for_the_statistics_is_not_rotated():
    world = World({"a": labels_of([box_at(9, 0)], [CAR])})
    samples = TrainingSamples(world, world.labelled, configure("augment.rotation=[0.3, 0.4]"), 0)
    assert samples.sample("a", 0).boxes.geometry[0, 6] >= 0.3
    assert samples.sample("a", 0, rotated=False).boxes.geometry[0, 6] == 0
