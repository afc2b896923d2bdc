"""Each strategy does what it claims, with OpenPCDet's PV-RCNN on the KITTI sample. The trunk runs once for them all."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.spatial.distance import cdist, pdist
from scipy.stats import norm, spearmanr

from pcdet import load_config
from pcdet.datasets.base import open_dataset
from pcdet.engine.checkpoints import load_detector
from pcdet.engine.runtime import Runtime
from pcdet.registry import STRATEGIES
from pcdet.selection.balance import entropy
from pcdet.strategies.contract.rig import HeldScans
from pcdet.strategies.pool import LabelledSet, Pool
from pcdet.strategies.scanner import Scanner
from pcdet.strategies.selecting import run_strategy

COUNT = 10


class World:
    """The frames that trained the detector stand for the labelled set, and the validation frames for the pool."""

    def __init__(self, folder, root):
        config = load_config(folder / "config.yaml", [f"data.root={root}", "device=cpu", "precision=fp32"])
        dataset = open_dataset(config.data)
        detector = load_detector(config, folder / "checkpoint.pth", Runtime.from_config(config))
        self.labelled = {frame_id: dataset.labels(frame_id) for frame_id in dataset.ids("train")[::3]}
        self.truth = {frame_id: dataset.labels(frame_id) for frame_id in dataset.ids("val")}
        scans = HeldScans({frame_id: dataset.scans.points(frame_id) for frame_id in self.labelled | self.truth})
        self.scanner = Scanner(config, detector, scans, seed=0)
        self.pool, self.known = Pool(self.scanner, self.truth), LabelledSet(self.scanner, self.labelled)
        self.embeddings, self.known_embeddings = (
            each.map(lambda view: view.embeddings.flatten(1), keep=True) for each in (self.pool, self.known)
        )
        self.answers = LabelledSet(self.scanner, self.truth)

    def picks(self, name, count=COUNT, **options):
        selection = run_strategy(STRATEGIES[name](**options), self.scanner, self.truth, self.labelled, count)
        return np.array([self.pool.ids.index(frame_id) for frame_id in selection.ids])

    def share_of_random_below(self, measure, picks):
        """How many random selections of the same size measure less."""
        rng = np.random.default_rng(0)
        draws = [measure(rng.choice(len(self.pool), len(picks), replace=False)) for _ in range(200)]
        return np.mean(np.array(draws) < measure(picks))

    def true_counts(self, picks):
        return sum(self.truth[self.pool.ids[position]].class_counts(3) for position in picks)


@pytest.fixture(scope="module")
def world(shared_data, kitti_sample):
    with torch.no_grad():
        return World(shared_data / "openpcdet/pv_rcnn", kitti_sample)


@pytest.fixture(autouse=True)
def no_gradients():
    with torch.no_grad():
        yield


def fitted(name, world):
    strategy = STRATEGIES[name]()
    strategy.fit(world.known, np.random.default_rng(world.scanner.seed))
    return strategy


# Five times the count would keep half of this small pool, where CRB's paper keeps a seventh.
@pytest.mark.parametrize(("name", "options"), [("crb", {"candidates": 20, "prototypes": 15}), ("stone", {})])
def test_picks_are_better_balanced_than_random(world, name, options):
    picks = world.picks(name, **options)
    assert world.share_of_random_below(lambda frames: entropy(world.true_counts(frames)), picks) > 0.9
    assert world.share_of_random_below(lambda frames: entropy(world.pool.class_counts[frames].sum(0)), picks) > 0.9


def test_crb_evens_out_point_densities(world):
    frames, classes, densities = world.pool.map_detections(lambda view: view.densities)

    def divergence(picks):
        """Of each class's picked boxes from the uniform target, by SciPy's kernel."""
        total = 0
        for index in range(3):
            low, high = np.percentile(densities[classes == index], [5, 95])
            held = densities[(classes == index) & np.isin(frames, picks)]
            estimate = norm.pdf(np.linspace(low, high, 100)[:, None], held, 5).sum(1) / max(len(held), 1)
            total += np.arctan(-np.log((high - low) * estimate + 1e-300).mean())
        return total

    assert world.share_of_random_below(divergence, world.picks("crb", stages=(3,))) < 0.05


def test_coreset_shrinks_the_covering_radius(world):
    within, to_known = cdist(world.embeddings, world.embeddings), cdist(world.embeddings, world.known_embeddings).min(1)

    def radius(picks):
        return np.minimum(to_known, within[picks].min(0)).max()

    picks = world.picks("coreset")
    assert radius(picks) < to_known.max()
    assert world.share_of_random_below(radius, picks) == 0


def test_llal_predicts_the_true_loss_of_unseen_frames(world):
    true = world.answers.map(lambda view: view.true_losses(world.answers.targets(view)))
    correlation = spearmanr(world.pool.map(fitted("llal", world).score), true, alternative="greater")
    assert correlation.pvalue < 0.05


@pytest.mark.parametrize("name", ["entropy", "mc_mi", "ltc", "consensus"])
def test_uncertain_frames_hold_more_false_boxes(world, name):
    def false_share(view):
        return view.mean_over_detections((view.roi_targets(world.answers.targets(view)).iou < 0.5).float())

    strategy = STRATEGIES[name]()
    priority = world.pool.map(strategy.score) * (-1 if strategy.lowest_first else 1)
    assert spearmanr(priority, world.answers.map(false_share), alternative="greater", nan_policy="omit").pvalue < 0.05


def test_mc_reg_finds_boxes_that_also_move_under_other_dropout_masks(world):
    other_masks = Pool(replace(world.scanner, seed=1), world.truth)
    variances = other_masks.map(lambda view: view.residuals_of(view.dropout_passes(20)).var(0).mean((1, 2)))
    by_position = variances[[other_masks.ids.index(frame_id) for frame_id in world.pool.ids]]
    assert world.share_of_random_below(lambda picks: by_position[picks].mean(), world.picks("mc_reg")) > 0.95


def test_badge_spreads_its_gradients(world):
    gradients = world.pool.map(STRATEGIES["badge"]().gradient)
    assert world.share_of_random_below(lambda picks: pdist(gradients[picks]).mean(), world.picks("badge")) > 0.9


@pytest.mark.parametrize("name", ["kecor", "bait"])
def test_picks_lower_the_proxys_predictive_variance(world, name):
    features, known = fitted(name, world).features(world.pool, world.known)
    rows = np.r_[features, known]
    kernel, first_known = rows @ rows.T, np.arange(len(features), len(rows))

    def explained(picks):
        seen = np.r_[picks, first_known]
        return np.trace(
            kernel[:, seen] @ np.linalg.solve(kernel[np.ix_(seen, seen)] + 0.01 * np.eye(len(seen)), kernel[seen])
        )

    # KECOR's bonus for mixed classes is off, to leave the part under test.
    picks = world.picks(name, **({"entropy_weight": 0} if name == "kecor" else {}))
    assert world.share_of_random_below(explained, picks) > 0.95


def test_ddfh_finds_boxes_unlike_the_labelled_ones(world):
    found, known = (each.map_detections(lambda view: view.embeddings) for each in (world.pool, world.known))
    strangeness = cdist(found.values, known.values).min(1)
    picks = world.picks("ddfh", tsne_sample=200, instalments=2)
    assert world.share_of_random_below(lambda frames: strangeness[np.isin(found.frames, frames)].mean(), picks) > 0.9


def without(part):
    return tuple(other for other in STRATEGIES["thrift"]().parts if other != part)


def test_thrift_buys_scarce_classes(world):
    def scarce_share(picks):
        return world.true_counts(picks)[1:].sum() / max(1, world.true_counts(picks).sum())

    picks = world.picks("thrift")
    assert world.share_of_random_below(scarce_share, picks) > 0.95
    assert scarce_share(picks) > 2 * scarce_share(world.picks("thrift", parts=without("scarcity")))


@pytest.mark.parametrize("boxes_are_cheap", [{"parts": without("cost")}, {"frame_cost": 100}])
def test_thrift_pays_for_fewer_boxes_and_fewer_cars_for_each_scarce_object(world, boxes_are_cheap):
    usual, lavish = (world.true_counts(world.picks("thrift", **options)) for options in ({}, boxes_are_cheap))
    assert usual.sum() < lavish.sum()
    assert usual[0] / usual[1:].sum() < lavish[0] / lavish[1:].sum()


def test_thrift_buys_no_near_copy_of_a_picked_or_labelled_frame(world):
    rng, originals = np.random.default_rng(0), sorted(world.truth)[::13]

    def shaken(points):
        return (points + np.r_[rng.uniform(-0.4, 0.4), 0, 0, 0])[rng.random(len(points)) > 0.05].astype(np.float32)

    clouds = {f"{name}_{copy}": shaken(world.scanner.scans.points(name)) for name in originals for copy in range(3)}
    scanner = Scanner(world.scanner.config, world.scanner.source, HeldScans(clouds), seed=0)
    Pool(scanner, clouds).map(lambda view: view.valid, keep=True)

    def picked_originals(labelled, **options):
        pool, labels = clouds.keys() - labelled, {name: world.truth[name[:6]] for name in labelled}
        return [name[:6] for name in run_strategy(STRATEGIES["thrift"](**options), scanner, pool, labels, 4).ids]

    picks = picked_originals(set())
    assert len(set(picks)) == 4 > len(set(picked_originals(set(), parts=without("novelty"))))
    assert picks[0] not in picked_originals({f"{picks[0]}_0"})
