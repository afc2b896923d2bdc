"""Short trainings on two frames, which fail if either stage of a detector stops learning good boxes."""

import torch

from pcdet.datasets.base import open_dataset
from pcdet.datasets.samples import learnable
from pcdet.engine.checkpoints import load_detector
from pcdet.engine.inference import read_frames
from pcdet.engine.runtime import Runtime
from pcdet.engine.training import train_detector
from pcdet.evaluation.plain.metric import plain_ap
from pcdet.models.anchor_head import AnchorHead
from pcdet.models.roi_head import best_match
from pcdet.structures.batches import Targets
from tests.fixtures.configs import tiny_config

SETTINGS = (
    *("data.classes=[Car]", "model.dropout=0", "train={steps: 120, learning_rate: 0.02, muon_rate: 0.6}"),
    "augment={mirror: [], rotation: [0, 0], scale: [1, 1], paste: {counts: {}}}",
)


def learnt(config, folder):
    """The AP at an IoU of 0.8, and the mean confidences of the detections that fit and of those that miss."""
    dataset, runtime = open_dataset(config.data), Runtime.from_config(config)
    labelled = {frame_id: dataset.labels(frame_id) for frame_id in dataset.ids("train")[:2]}
    truth = {frame_id: learnable(labels, config.data.range) for frame_id, labels in labelled.items()}
    detector = load_detector(config, train_detector(config, dataset.scans, labelled, folder, runtime), runtime)
    with torch.no_grad():
        found = detector(read_frames(dataset.scans, config.data.range, list(truth)))
    overlaps, _ = best_match(found.boxes, found.classes, Targets.pad(list(truth.values())))
    scores = plain_ap(truth, dict(zip(truth, found.per_frame(), strict=True)), ["Car"], {"Car": 0.8})
    return scores.mean_ap, found.scores[overlaps > 0.8].mean(), found.scores[overlaps < 0.3].mean()


def test_second_iou_learns_tight_boxes_and_which_they_are(tiny_root, tmp_path):
    config = tiny_config("second_iou", tiny_root, *SETTINGS, "model.level_ground=true", "model.vote_iou=0.5")
    ap, fitting, missing = learnt(config, tmp_path)
    assert ap > 90
    assert fitting > 0.7 and missing < 0.2


def test_pv_rcnn_learns_to_correct_its_proposals(tiny_root, tmp_path, monkeypatch):
    """Every proposal is made too long, for an IoU of 0.74 at best, or the first stage alone would pass."""
    decode, stretch = AnchorHead.boxes, torch.tensor([1, 1, 1, 1.35, 1, 1, 1])
    monkeypatch.setattr(AnchorHead, "boxes", lambda *args: decode(*args) * stretch)
    ap, fitting, missing = learnt(tiny_config("pv_rcnn", tiny_root, *SETTINGS, "train.steps=200"), tmp_path)
    assert ap > 90
    assert fitting > 0.7 and missing < 0.2
