"""What `test_two_processes` has both processes do. Each saves what it saw, as `RANK.pickle`."""

import pickle
import sys
from pathlib import Path

import pytest
import torch

import pcdet
from pcdet.datasets.base import open_dataset
from pcdet.engine import training
from pcdet.engine.optimising import Optimiser
from pcdet.engine.processes.jobs import on_all_processes
from pcdet.engine.processes.replicas import Replica
from pcdet.engine.runtime import Runtime
from pcdet.engine.schedule import Step
from pcdet.errors import UserError
from pcdet.launch import Place
from pcdet.models.base import build_detector
from pcdet.models.modular import ModularDetector
from pcdet.strategies import RankingStrategy
from pcdet.strategies.contract.rig import HeldScans
from pcdet.structures.batches import Frames
from tests.engine.processes import plans
from tests.fixtures.runs import trust_every_guess


class Crowded(RankingStrategy):
    name = "crowded"

    def score(self, view):
        return view.point_counts.sum(1)


def spy(owner, name, note):
    """The list of `note(*args)` after each call."""
    original, notes = getattr(owner, name), []

    def spying(*args, **kwargs):
        result = original(*args, **kwargs)
        notes.append(note(*args))
        return result

    setattr(owner, name, spying)
    return notes


def select(root, folder):
    seen, scanned = {}, spy(ModularDetector, "propose", lambda _, frames: frames.ids)
    for name in (*plans.STRATEGIES, "crowded"):
        scanned.clear()
        seen[name] = plans.select(name, root, folder, folder / "two" / name).ids, list(scanned)
    return seen


def gradients(root):
    """Of steps of three frames and of one. BatchNorm is frozen, so that a frame's loss does not depend on its batch."""
    config = plans.config(root, model="second")
    dataset, replica = open_dataset(config.data), Replica(build_detector(config).eval())
    replica.prepare(set())
    found = []
    for ids in plans.steps(dataset):
        step = Step(0, 0, ids)
        losses = replica.losses(step, *plans.batch(dataset, replica.share(step).ids), torch.Generator())
        found.append(plans.gradients(replica.detector, losses))
    return found


def train_on_blanks(root, folder):
    """Steps of two frames, among which is one with no boxes and one with no points; then a step of one."""
    config = plans.config(root, "train.epochs=2", "augment.paste.counts={Car: 0, Pedestrian: 0, Cyclist: 0}")
    config = config.model_copy(update={"workers": 1})
    dataset = open_dataset(config.data)
    ids = dataset.ids("train")[:5]
    points, labels = {one: dataset.scans.points(one) for one in ids}, {one: dataset.labels(one) for one in ids}
    points[ids[0]], labels[ids[1]] = points[ids[0]][:0], labels[ids[1]][:0]
    on_all_processes(training.train_detector)(config, HeldScans(points), labels, folder, Runtime.from_config(config))


def diverge(root, folder):
    """Only the second process meets a loss that is not finite."""
    if Place.here().rank:
        spy(Frames, "to", lambda frames, _: frames.points[:, 3].fill_(torch.nan))
    try:
        pcdet.train(plans.config(root), folder)
    except UserError as error:
        return str(error)


def main(root, folder):
    written = []
    sys.addaudithook(lambda event, args: written.append(str(args[0])) if plans.is_write(event, args) else None)
    seen = {"selections": select(root, folder), "gradients": gradients(root)}
    seen["scores"] = pcdet.test(
        plans.config(root, "inference_batch_size=1"), folder / "detector.pth", folder / "two/test"
    )
    states = spy(Replica, "pool_statistics", lambda replica: replica.detector.state_dict())
    steps = spy(Optimiser, "step", lambda *_: None)
    train_on_blanks(root, folder / "blanks")
    seen["steps"] = len(steps)
    pcdet.train(plans.config(root, *plans.RESUMED), folder / "resumed")
    seen |= {"resumed steps": len(steps) - seen["steps"]}
    seen["states"] = list(states)
    with pytest.MonkeyPatch.context() as patch:
        trust_every_guess(patch)
        seen["loop"] = pcdet.train_active(plans.config(root, *plans.BY_BOX, model="second"), folder / "loop").last
    seen["error"] = diverge(root, folder / "diverged")
    seen["written"] = [path for path in written if path.startswith(str(folder))]
    (folder / f"{Place.here().rank}.pickle").write_bytes(pickle.dumps(seen))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
