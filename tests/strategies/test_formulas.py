"""Each signal against a plain computation on one frame at a time."""

from itertools import combinations

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from scipy.special import softmax
from scipy.stats import entropy

from pcdet.models.loss_predictor import ranking_loss, train_loss_predictor
from pcdet.models.proxy import Proxy
from pcdet.ops.boxes import iou_3d
from pcdet.ops.geometry import enclosing_box
from pcdet.registry import STRATEGIES
from pcdet.strategies.contract.rig import build_rig
from pcdet.strategies.stone import entropy_terms
from pcdet.strategies.view import View
from pcdet.structures.outputs import Candidates

PASSES, VALID = 5, 9


class Frame:
    """One frame of a batch whose last rows are padding, with what the head says of it alone."""

    def __init__(self, view, detector, index):
        self.detector, self.view = detector, view
        self.candidates = Candidates(*(tensor[index : index + 1] for tensor in vars(view.candidates).values()))
        self.plain, self.passes = self.head(None), [self.head(number) for number in range(PASSES)]
        (self.found,) = detector.decode(self.candidates, self.plain).per_frame()
        self.p = np.stack([each.confidence_logits[0].sigmoid().double().detach() for each in self.passes])
        self.t = (
            torch.cat([each.residuals for each in self.passes]).detach() if self.plain.residuals is not None else None
        )

    def head(self, number):
        return self.detector.refine(
            self.candidates, None if number is None else self.view._generator("dropout", number)
        )

    def gradient(self, loss, tap):
        if self.detector.config.name == "second":
            head = self.detector.dense_head
            weights = [head.classifier.weight, head.box.weight][: 2 if tap == "shared" else 1]
        else:
            weights = [getattr(self.detector.roi_head, tap)[-1].weight]
        return torch.cat([part.flatten() for part in torch.autograd.grad(loss, weights)])


@pytest.fixture(scope="module", params=["second", "second_iou", "pv_rcnn"])
def batch(request):
    rig = build_rig(request.param)
    frames = rig.frames(rig.pool_ids[:3])
    with torch.no_grad():
        candidates = rig.detector.propose(frames)
    assert candidates.valid[:, :VALID].all()
    candidates.valid[:, VALID:] = False
    view = View(rig.detector, frames, candidates, seed=0, strategy="any")
    alone = [Frame(view, rig.detector, index) for index in range(3)]
    assert all(len(frame.found) for frame in alone)
    return view, alone


def overlap(first, second):
    return iou_3d(first.detach().view(1, 1, 7), second.detach().view(1, 1, 7)).item()


def entropy_score(frame):
    return np.mean([entropy(softmax(frame.candidates.class_logits[0, row].numpy())) for row in frame.found.rows])


def mc_mi_score(frame):
    p = frame.p[:, frame.found.rows]
    return np.mean(entropy([p.mean(0), 1 - p.mean(0)]) - entropy([p, 1 - p]).mean(0))


def mc_reg_score(frame):
    return (frame.p if frame.t is None else frame.t.numpy())[:, :VALID].var(0).mean()


def ltc_score(frame):
    values = []
    for row, box, p in zip(frame.found.rows, frame.found.geometry, frame.found.scores, strict=True):
        if frame.t is None:
            values.append(p + frame.candidates.class_logits[0, row].sigmoid().max().item())
            continue
        start = frame.candidates.boxes[0, row]
        if frame.detector.config.name == "second":
            start = frame.detector.dense_head.grid.view(-1, 7)[frame.candidates.anchors[0, row]]
        values.append(p + overlap(start, torch.from_numpy(box)))
    return np.abs(np.array(values) - 1).min()


def consensus_score(frame):
    boxes = [frame.detector.refined_boxes(frame.candidates, each)[0] for each in frame.passes]
    agreement = []
    for row in frame.found.rows:
        omega = min(overlap(first[row], second[row]) for first, second in combinations(boxes, 2))
        yes = (frame.p[:, row] > 0.5).sum()
        agreement.append(omega * (1 - min(yes, PASSES - yes) / PASSES))
    return 1 - np.mean(agreement)


@pytest.mark.parametrize("reference", [entropy_score, mc_mi_score, mc_reg_score, ltc_score, consensus_score])
def test_scores(batch, reference):
    view, alone = batch
    with torch.no_grad():
        scores = STRATEGIES[reference.__name__.removesuffix("_score")]().score(view)
    assert scores.tolist() == pytest.approx([reference(frame) for frame in alone], rel=1e-3, abs=1e-9)


def test_densities(batch):
    view, alone = batch
    for index, frame in enumerate(alone):
        points = view.frames.points[view.frames.frame_of_point == index, :3].contiguous().numpy()
        expected = [(enclosing_box(points, box[None]) == 0).sum() / box[3:6].prod() for box in frame.found.geometry]
        assert view.densities[index, frame.found.rows].tolist() == pytest.approx(expected, rel=1e-4)


def test_padding_is_zero_in_embeddings(batch):
    assert batch[0].embeddings[:, :VALID].any() and not batch[0].embeddings[:, VALID:].any()


def assert_gradients(strategy, batch, loss, tap):
    view, alone = batch
    expected = torch.stack([frame.gradient(loss(frame), tap) for frame in alone])
    with torch.no_grad():
        actual = strategy.gradient(view)
    assert expected.abs().max() > 0
    torch.testing.assert_close(actual, expected, rtol=1e-3, atol=1e-5 * expected.abs().max())


def confidence_loss(frame, head, margin=0):
    target = torch.from_numpy(frame.p.mean(0)[:VALID]).float()
    return F.binary_cross_entropy((head.confidence_logits[0, :VALID] - margin).sigmoid(), target)


def smooth_l1(frame, head):
    error = (head.residuals[0] - frame.t.mean(0))[:VALID].abs()
    return torch.where(error < 1 / 9, 4.5 * error**2, error - 1 / 18)


def test_badge_gradients_equal_autograd(batch):
    def loss(frame):
        p = frame.head(None).confidence_logits[0, :VALID].sigmoid()
        return F.binary_cross_entropy(p, (p > 0.5).float())

    assert_gradients(STRATEGIES["badge"](), batch, loss, "confidence")


def test_crb_gradients_equal_autograd(batch):
    def loss(frame):
        head = frame.head(PASSES)
        return confidence_loss(frame, head) + (0 if frame.t is None else smooth_l1(frame, head).mean())

    assert_gradients(STRATEGIES["crb"](), batch, loss, "shared")


@pytest.mark.parametrize("regression", [True, False])
@pytest.mark.parametrize("classification", [True, False])
def test_stone_gradients_equal_autograd(batch, regression, classification):
    def loss(frame):
        head, classes = frame.head(PASSES), frame.candidates.classes[0, :VALID]
        k = {c: int((classes == c).sum()) for c in set(classes.tolist())}
        total = confidence_loss(frame, head, classification * torch.tensor([k[c] ** -0.5 for c in classes.tolist()]))
        if frame.t is None:
            return total
        w = {c: min(k.values()) / k[c] if regression else 1 for c in k}
        return total + sum(w[c] * smooth_l1(frame, head)[classes == c].sum(1).mean() for c in k) / len(k)

    strategy = STRATEGIES["stone"](reweight_regression=regression, reweight_classification=classification)
    assert_gradients(strategy, batch, loss, "shared")


def test_stone_entropy_terms_by_hand():
    terms = entropy_terms(torch.tensor([[-2.0, 1, 1, 0], [0, 0, 0, 0]]))
    torch.testing.assert_close(terms, np.log(2) * torch.tensor([[0.5, 0.5, 0.5, 0], [0, 0, 0, 0]]))


def test_ranking_loss_by_hand():
    predicted, true = torch.tensor([0.5, 0.25, 3, 1, 0, 2, 9]), torch.tensor([1.0, 2, 5, 4, 1, 1, 0])
    assert ranking_loss(predicted, true).item() == pytest.approx((1.25 + 0 + 1) / 3)


def test_the_loss_predictor_learns_a_planted_loss_and_ignores_padding():
    rng = np.random.default_rng(0)
    losses = torch.from_numpy(rng.random(120, np.float32))
    layer = torch.from_numpy(rng.random((120, 4, 8), np.float32)) + 2 * losses[:, None, None] * (torch.arange(8) < 3)
    valid = (torch.arange(4) < 3).expand(120, -1)
    predictor = train_loss_predictor([layer[:80]], valid[:80], losses[:80], 10, 6, 0.01, rng)
    predicted = predictor([layer[80:]], valid[80:])
    assert np.corrcoef(predicted, losses[80:])[0, 1] > 0.8
    assert torch.equal(predicted, predictor([layer[80:].where(valid[80:, :, None], 99)], valid[80:]))


def test_proxy_features_estimate_the_tangent_kernel():
    generator = torch.Generator().manual_seed(0)
    inputs, targets = torch.randn(4, 20, generator=generator), torch.randn(4, 6, generator=generator)
    proxy = Proxy(20, 6, sketch_width=8192, seed=0)
    error_before = F.mse_loss(proxy(inputs)[1][-1], targets)
    proxy.fit(inputs, targets, steps=10, learning_rate=0.002)
    assert F.mse_loss(proxy(inputs)[1][-1], targets) < error_before / 2
    slopes = [torch.autograd.grad(proxy(row)[1][-1].sum(), list(proxy.layers.parameters())) for row in inputs]
    jacobian = torch.stack([torch.cat([part.flatten() for part in parts]) for parts in slopes]).double()
    features, kernel = proxy.features(inputs), jacobian @ jacobian.T
    torch.testing.assert_close(features @ features.T, kernel, rtol=0, atol=0.06 * kernel.max().item())
