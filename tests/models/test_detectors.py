import math

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st

from pcdet.config.model import NmsConfig
from pcdet.datasets.base import open_dataset
from pcdet.models.anchor_head import AnchorOutputs
from pcdet.models.base import build_detector
from pcdet.models.levelling import Levelling, lift_targets, lower_proposals
from pcdet.models.roi_head import roi_losses
from pcdet.ops import residuals
from pcdet.ops.boxes import bev_iou
from pcdet.ops.matching import IGNORED, match_anchors
from pcdet.ops.sparse.cells import DenseCells
from pcdet.registry import DETECTORS
from pcdet.structures.batches import Frames, Targets
from pcdet.structures.outputs import Candidates, Proposals, Refinement
from tests.fixtures.configs import tiny_config

NO_POINTS = np.zeros((0, 4), np.float32)


@pytest.fixture(params=DETECTORS.names())
def config(request, tiny_root):
    return tiny_config(request.param, tiny_root, "model.min_score=0")


def read(config, count):
    dataset = open_dataset(config.data)
    ids = dataset.ids("train")[:count]
    return [dataset.scans.points(name) for name in ids], [dataset.labels(name) for name in ids]


def pack(scans, device):
    return Frames.pack("abcd"[: len(scans)], scans).to(device)


def losses_of(detector, scans, labels):
    generator = torch.Generator(detector.device).manual_seed(0)
    return detector.losses(pack(scans, detector.device), Targets.pad(labels).to(detector.device), generator)


def calibrated(config, detector=None):
    """With no statistics, an untrained network's features fade to nothing."""
    detector = (detector or build_detector(config)).train()
    for norm in detector.modules():
        if isinstance(norm, torch.nn.BatchNorm1d):
            norm.momentum = 1.0
    losses_of(detector, *read(config, 2))
    return detector.eval()


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_every_weight_gets_a_finite_gradient_and_the_loss_falls(config, device, dtype):
    detector, (scans, labels) = build_detector(config).place(device, dtype), read(config, 2)
    optimiser, history = torch.optim.Adam(detector.parameters(), 0.01), []
    for _ in range(25):
        optimiser.zero_grad()
        terms = losses_of(detector, scans, labels).means()
        sum(terms.values()).backward()
        assert all(weight.grad.isfinite().all() for weight in detector.parameters())
        optimiser.step()
        history.append(terms["anchor_class"].item())
    assert history[-1] < 0.6 * history[0]


@pytest.mark.parametrize("points", [NO_POINTS, np.float32([[500, 0, 0, 0]]), np.float32([[5, 0, -1, 0]])])
def test_a_batch_with_next_to_no_points_trains_and_detects(config, device, points):
    detector, (_, labels) = build_detector(config).place(device, torch.float32), read(config, 1)
    sum(losses_of(detector, [points], [labels[0][:0]]).means().values()).backward()
    assert all(values.isfinite().all() for values in detector.state_dict().values())
    assert all(weight.grad.isfinite().all() for weight in detector.parameters() if weight.grad is not None)
    with torch.no_grad():
        (found,) = detector.eval()(pack([points], device)).per_frame()
    assert bool(len(found)) == (points[:, 0] == 5).any()


@torch.no_grad()
def test_a_frame_does_not_depend_on_its_batch(config):
    cpu, (scans, labels) = torch.device("cpu"), read(config, 2)
    detector = calibrated(config)
    together, alone = (detector.propose(pack(batch, cpu)) for batch in ([scans[0], NO_POINTS, scans[1]], scans[1:]))
    assert not together.valid[1].any() and not together.features[1].any()
    torch.testing.assert_close(together.boxes[2], alone.boxes[0])
    with_dropout = [
        detector.refine(each, torch.Generator().manual_seed(0)).confidence_logits for each in (together, alone)
    ]
    torch.testing.assert_close(with_dropout[0][2], with_dropout[1][0])
    assert not torch.equal(with_dropout[1], detector.refine(alone).confidence_logits)
    one_by_one = [
        sum(losses_of(detector, [scan], [label]).means().values()) for scan, label in zip(scans, labels, strict=True)
    ]
    torch.testing.assert_close(losses_of(detector, scans, labels).per_frame(), torch.stack(one_by_one))


@pytest.mark.parametrize("overrides", [[], ["base=recipes/efficient"]])
@torch.no_grad()
def test_second_refines_its_candidates_into_themselves(tiny_root, overrides):
    config = tiny_config("second", tiny_root, *overrides)
    detector = calibrated(config)
    candidates = detector.propose(pack(read(config, 1)[0], detector.device))
    refinement = detector.refine(candidates)
    torch.testing.assert_close(detector.refined_boxes(candidates, refinement), candidates.boxes)
    torch.testing.assert_close(refinement.confidence_logits, candidates.class_logits.amax(-1))


@pytest.mark.parametrize("model", DETECTORS.names())
@torch.no_grad()
def test_a_detector_that_levels_the_ground_gives_a_raised_scan_the_same_boxes_raised(tiny_root, model):
    config = tiny_config(model, tiny_root, "model.level_ground=true")
    detector, ((scan,), (labels,)) = build_detector(config).eval(), read(config, 1)
    detector.levelling.fit(pack([scan], detector.device))
    assert detector.levelling.height.item() == pytest.approx(-1.73, abs=0.1)
    detector = calibrated(config, detector)

    raised_scan, raised_labels = scan + np.float32([0, 0, 2, 0]), labels[np.arange(len(labels))]
    raised_labels.geometry[:, 2] += 2
    low, high = (detector.propose(pack([one], detector.device)) for one in (scan, raised_scan))
    torch.testing.assert_close(high.boxes[0, :4], low.boxes[0, :4] + 2 * torch.eye(7)[2], atol=0.02, rtol=0)
    before, after = (
        losses_of(detector, [one], [boxes]) for one, boxes in [(scan, labels), (raised_scan, raised_labels)]
    )
    assert after.means()["anchor_box"].item() == pytest.approx(before.means()["anchor_box"].item(), rel=0.01)


def test_levelling_takes_a_slope_out_of_points_and_boxes_and_puts_it_back_into_proposals():
    road = np.random.default_rng(0).uniform((0, -20, 0), (40, 20, 0), (4000, 3)).astype(np.float32)
    road[:, 2] = 0.03 * road[:, 0] - 0.02 * road[:, 1] - 2
    boxes = torch.tensor([[[30, -10, 0.03 * 30 + 0.02 * 10 - 2 + 0.75, 4, 2, 1.5, 0]]])
    frames, lifts = Levelling()(Frames.pack("a", [road]))
    lifted = lift_targets(Targets(boxes, torch.zeros(1, 1)), lifts).boxes
    assert frames.points[:, 2].abs().max() < 0.06 and lifted[0, 0, 2].item() == pytest.approx(0.75, abs=0.06)
    proposals = Proposals(
        lifted, torch.zeros(1, 1, 1), torch.zeros(1, 1), torch.ones(1, 1, dtype=torch.bool), 0 * boxes
    )
    torch.testing.assert_close(lower_proposals(proposals, lifts).boxes, boxes)


@given(st.integers(0, 2**32))
def test_voting_equals_a_plain_mean_of_the_overlapping_boxes(seed):
    config, generator = tiny_config("second", "unused"), torch.Generator().manual_seed(seed)
    head, occupied = build_detector(config).dense_head, torch.ones(1, dtype=torch.bool)
    count = len(head.grid.view(-1, 7))
    logits, regression = (torch.randn(1, count, width, generator=generator) for width in (3, 9))
    logits[:, 200:] -= 9  # The best boxes then crowd together.
    outputs, nms = AnchorOutputs(logits, 0.2 * regression), NmsConfig(top=200, iou=0.3, keep=5)

    plain, voted = head.propose(outputs, nms, occupied), head.propose(outputs, nms, occupied, vote_iou=0.2)

    best = logits.amax(-1).topk(200).indices
    boxes, (scores, classes) = head.boxes(outputs.regression[0, best], best)[0], logits[0, best[0]].sigmoid().max(-1)
    for box, own, found in zip(plain.boxes[0], plain.class_logits[0].argmax(-1), voted.boxes[0], strict=True):
        weights = scores**2 * (classes == own) * (bev_iou(box[None, None], boxes[None])[0, 0] > 0.2)
        torch.testing.assert_close(found[:6], weights @ boxes[:, :6] / weights.sum())
        axis = (weights * torch.exp(2j * boxes[:, 6])).sum().angle() / 2
        assert math.sin(found[6] - axis) == pytest.approx(0, abs=1e-4)
        assert math.cos(found[6] - box[6]) > 0


def test_anchor_losses_equal_their_formulas(tiny_root):
    config = tiny_config("second", tiny_root)
    head, targets = build_detector(config).dense_head, Targets.pad(read(config, 2)[1])
    anchors = head.grid.view(-1, 7)
    torch.manual_seed(0)
    outputs = AnchorOutputs(torch.randn(2, len(anchors), 3), torch.randn(2, len(anchors), 9))
    terms = head.losses(outputs, head.assign(targets))
    for frame, states in enumerate(match_anchors(head.grid, head.thresholds, targets.boxes, targets.classes)):
        positive, p = states >= 0, outputs.class_logits[frame].double().sigmoid()
        truth, wanted = targets.boxes[frame, states[positive]], torch.zeros_like(p, dtype=torch.bool)
        wanted[positive, targets.classes[frame, states[positive]]] = True
        focal = torch.where(wanted, -0.25 * (1 - p) ** 2 * p.log(), -0.75 * p**2 * (1 - p).log())
        error = outputs.regression[frame, positive, :7] - residuals.encode(truth, anchors[positive])
        error = torch.cat([error[:, :6], error[:, 6:].sin()], 1).abs()
        bins = ((truth[:, 6] - 0.78539) % (2 * math.pi) // math.pi).long()
        expected = {
            "anchor_class": focal[states != IGNORED].sum(),
            "anchor_box": torch.where(error < 1 / 9, 4.5 * error**2, error - 1 / 18).sum(),
            "anchor_direction": F.cross_entropy(outputs.regression[frame, positive, 7:], bins, reduction="sum"),
        }
        for name, total in expected.items():
            assert terms[name].sums[frame].item() == pytest.approx(total.item() / positive.sum().item(), rel=1e-4)


def test_roi_losses_on_a_case_worked_by_hand(tiny_root):
    detector = build_detector(tiny_config("pv_rcnn", tiny_root))
    # A car that points backwards, half a metre ahead of the RoIs: IoU 3.5 / 4.5. The second is of another class.
    targets = Targets(torch.tensor([[[0.0, 0.5, 0, 4, 3, 2, -math.pi / 2]]]), torch.tensor([[0]]))
    rois = torch.tensor([[[0.0, 0, 0, 4, 3, 2, math.pi / 2]] * 2])
    candidates = Candidates(
        rois, torch.eye(3)[None, :2], torch.zeros(1, 2), torch.ones(1, 2, dtype=torch.bool), 0 * rois, rois
    )
    wanted = detector.roi_targets(candidates, targets)
    torch.testing.assert_close(wanted.iou, torch.tensor([[7 / 9, 0]]))
    torch.testing.assert_close(wanted.residuals, torch.tensor([[[0.1] + [0.0] * 6, [0.0] * 7]]))
    terms = roi_losses(candidates, Refinement(torch.ones(1, 2), torch.zeros(1, 2, 7), (), {}), wanted)
    assert {name: (sums.item(), counts.item()) for name, (sums, counts) in terms.items()} == {
        "roi_confidence": (pytest.approx(math.log(1 + math.exp(-1)) + math.log(1 + math.e)), 2),
        "roi_box": (pytest.approx(4.5 * 0.1**2, rel=1e-4), 1),
        "roi_corner": (pytest.approx(0.5 * 0.5**2, rel=1e-4), 1),
    }


def test_the_part_that_a_gpu_replays_gives_the_same_losses_when_it_is_simply_called(tiny_root, monkeypatch):
    config = tiny_config("second_iou", tiny_root)
    detector, batch = build_detector(config), read(config, 2)
    expected = losses_of(detector, *batch).means()
    monkeypatch.setattr("pcdet.models.sparse_backbone.lay_out", lambda cells, shape: (DenseCells(shape), cells))
    monkeypatch.setattr(torch.cuda, "make_graphed_callables", lambda module, _: module)
    detector.capture_graphs([2])
    torch.testing.assert_close(losses_of(detector, *batch).means(), expected, rtol=1e-3, atol=1e-4)


@pytest.mark.gpu
@pytest.mark.usefixtures("exact_fp32")
def test_cuda_graphs_change_no_gradient(config):
    (scans, labels), gradients = read(config, 3), []
    for graphed in False, True:
        detector = build_detector(config).place(torch.device("cuda"), torch.float32)
        if graphed:
            detector.capture_graphs([1, 2])
        for batch in slice(0, 2), slice(0, 1), slice(1, 3):
            detector.zero_grad()
            sum(losses_of(detector, scans[batch], labels[batch]).means().values()).backward()
        gradients.append(torch.cat([weight.grad.flatten() for weight in detector.parameters()]))
    assert (gradients[0] - gradients[1]).norm() < 1e-3 * gradients[0].norm()


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_two_threads_give_the_gradients_of_one(tiny_root, dtype):
    config, before, gradients = tiny_config("pv_rcnn", tiny_root), torch.get_num_threads(), []
    try:
        for threads in 1, 2, 2:
            torch.set_num_threads(threads)
            detector = build_detector(config).place(torch.device("cpu"), dtype)
            sum(losses_of(detector, *read(config, 2)).means().values()).backward()
            gradients.append(torch.cat([weight.grad.flatten() for weight in detector.parameters()]))
    finally:
        torch.set_num_threads(before)
    assert torch.equal(gradients[1], gradients[2])
    # torch's own sums round differently on two threads.
    assert (gradients[0] - gradients[1]).norm() <= (1e-4 if dtype == torch.float32 else 2e-2) * gradients[0].norm()


def test_a_score_can_blend_in_the_class_score(config):
    if not (detector := calibrated(config)).roi_head:
        pytest.skip("with one stage, the two scores are the same")
    candidates = detector.propose(pack(read(config, 2)[0], detector.device))
    refinement = detector.refine(candidates)
    confidence = detector.decode(candidates, refinement).scores
    detector.roi_head.config = detector.config.model_copy(update={"class_score_share": 0.25})
    expected = (confidence**3 * candidates.class_logits.sigmoid().amax(-1)) ** 0.25
    torch.testing.assert_close(detector.decode(candidates, refinement).scores, expected)
