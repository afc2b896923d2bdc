"""Training on frames of which only a part is labelled, and anchors that score one class each."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from pcdet.datasets.base import open_dataset
from pcdet.datasets.samples import TrainingSamples, crop, learnable
from pcdet.evaluation.plain.detections import score_as_configured
from pcdet.models.base import build_detector
from pcdet.structures.batches import Frames, Targets
from pcdet.structures.boxes import EVERYWHERE, Coverage, Detections, Labels
from tests.fixtures.configs import tiny_config

LEFT = np.array([[12.8, 6.4, 0, 25.6, 12.8, 1, 0]], np.float32)
NONE = LEFT[:0]


def loss_terms(config, dataset, coverage):
    labels = learnable(dataset.labels("000000"), config.data.range)
    frames = Frames.pack("a", [crop(dataset.scans.points("000000"), config.data.range)])
    targets = Targets.pad([replace(labels, coverage=coverage)])
    return build_detector(config).losses(frames, targets, torch.Generator().manual_seed(0)).means()


@pytest.mark.parametrize("model", ["second", "second_iou", "pv_rcnn"])
def test_background_is_learnt_only_where_the_frame_was_labelled(tiny_root, model):
    config = tiny_config(model, tiny_root)
    dataset = open_dataset(config.data)
    coverages = None, Coverage(EVERYWHERE, NONE), Coverage(LEFT, NONE), Coverage(EVERYWHERE, LEFT), Coverage(NONE, NONE)
    whole, everywhere, left, right, nowhere = (loss_terms(config, dataset, coverage) for coverage in coverages)
    torch.testing.assert_close(everywhere, whole)
    for name in whole.keys() & {"anchor_class", "keypoint"}:
        assert nowhere[name] < left[name] < whole[name]
        torch.testing.assert_close(left[name] + right[name] - nowhere[name], whole[name], rtol=0.1, atol=0)
    assert nowhere["anchor_box"] == whole["anchor_box"] > 0
    assert model == "second" or nowhere["roi_confidence"] != whole["roi_confidence"]


def test_a_region_moves_with_its_frame(tiny_root):
    config = tiny_config("second", tiny_root, "augment.paste.counts={}")
    dataset = open_dataset(config.data)
    near = dataset.labels("000000")
    near = near[np.flatnonzero(near.classes >= 0)[np.argsort(near.geometry[near.classes >= 0, 0])[:1]]]
    samples = TrainingSamples(
        dataset.scans, {"000000": replace(near, coverage=Coverage(near.geometry, NONE))}, config, 0
    )
    moved = [boxes for epoch in range(8) if len(boxes := samples.sample("000000", epoch).boxes)]
    assert moved and all(np.array_equal(boxes.coverage.regions, boxes.geometry) for boxes in moved)


def test_nothing_is_known_of_a_detection_outside_the_labelled_region(tiny_root):
    car, stray = [12, 6, 0, 4, 2, 1.5, 0], [12, -6, 0, 4, 2, 1.5, 0]
    labels = Labels(np.float32([car]), np.array([0]), np.array([True]))
    found = {"a": Detections(np.float32([stray, car]), np.array([0, 0]), np.float32([0.9, 0.8]), np.arange(2))}
    dataset = open_dataset(tiny_config("second", tiny_root).data)
    scores = [
        score_as_configured(dataset, {"a": replace(labels, coverage=coverage)}, found, {}, []).class_ap["Car"]
        for coverage in (None, Coverage(LEFT, NONE), Coverage(EVERYWHERE, np.float32([stray])))
    ]
    assert scores == [50, 100, 100]


@pytest.mark.parametrize("model", ["second", "second_iou"])
def test_anchors_that_score_their_own_class_name_it_and_need_no_square(tiny_root, model):
    config = tiny_config(model, tiny_root, "model.own_class_anchors=true")
    detector, dataset = build_detector(config).eval(), open_dataset(config.data)
    assert detector.dense_head.classifier.out_features == 3 * 2
    detector.dense_head.classifier.bias.data += 1e-3 * torch.arange(6).flip(0)
    with torch.no_grad():
        candidates = detector.propose(Frames.pack("a", [crop(dataset.scans.points("000000"), config.data.range)]))
    assert candidates.class_logits.shape[-1] == 3
    assert torch.equal(candidates.classes[candidates.valid], (candidates.anchors // 2 % 3)[candidates.valid])
    assert all(term.isfinite() for term in loss_terms(config, dataset, None).values())
