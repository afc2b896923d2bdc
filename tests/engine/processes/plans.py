"""What one process and two are both asked to do."""

import os

import torch

import pcdet
from pcdet.registry import STRATEGY_NAMES
from pcdet.structures.batches import Frames, Targets
from tests.fixtures.configs import tiny_config

STRATEGIES = STRATEGY_NAMES
LABELLED, POOL = 3, 11
RESUMED = ("train.epochs=2", "train.batch_size=7")
BY_BOX = ("train.steps=4", "train.self_training.stages=1", "active.unit=boxes", "active.rounds=1")

_OPTIONS = {
    "crb": ["candidates=7", "prototypes=5"],
    "stone": ["candidates=7", "shortlist=5"],
    "ddfh": ["tsne_sample=8", "components=2"],
}


def config(root, *overrides, model="pv_rcnn"):
    return tiny_config(model, root, "model.min_score=0", *overrides)


def select(name, root, folder, output):
    options = [f"active.strategy.{option}" for option in (f"name={name}", *_OPTIONS.get(name, ()))]
    return pcdet.select(config(root, *options), folder / "detector.pth", 4, output, folder / "labelled.txt")


def steps(dataset):
    ids = tuple(dataset.ids("train"))
    return ids[:3], ids[3:4]


def batch(dataset, ids):
    return Frames.pack(ids, list(map(dataset.scans.points, ids))), Targets.pad(list(map(dataset.labels, ids)))


def gradients(detector, losses):
    """The loss, then its gradient."""
    detector.zero_grad()
    (total := sum(losses.means().values())).backward()
    return torch.cat([total.detach()[None], *(weight.grad.flatten() for weight in detector.parameters())])


def is_write(event, args):
    if event == "open":
        return bool(args[2] & (os.O_WRONLY | os.O_RDWR))
    return event in ("os.mkdir", "os.rename", "os.remove")
