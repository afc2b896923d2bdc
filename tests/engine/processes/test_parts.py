import pickle

import numpy as np
import torch

from pcdet.datasets.base import open_dataset
from pcdet.engine.processes.messages import _pack
from pcdet.engine.processes.replicas import _Reach
from tests.fixtures.people import add_clouds, people_config


def test_every_kind_of_scans_can_be_sent(open_waymo, waymo_root, tmp_path):
    add_clouds(tmp_path / "clouds", range(2))
    for dataset in open_waymo(waymo_root), open_dataset(people_config(tmp_path / "clouds").data):
        points = dataset.scans.points(frame_id := dataset.ids("train")[0])
        copy = pickle.loads(_pack(dataset.scans).numpy().data)
        np.testing.assert_array_equal(copy.points(frame_id), points)


def test_the_backward_pass_reaches_a_weight_that_the_loss_does_not_use():
    used, unused, reached = torch.ones(2, requires_grad=True), torch.ones(2, requires_grad=True), []
    accumulator = unused.view(2).grad_fn.next_functions[0][0]  # Where DistributedDataParallel listens.
    accumulator.register_hook(lambda *_: reached.append(True))
    _Reach.apply(3 * used, used, unused).sum().backward()
    assert (reached, used.grad.tolist(), unused.grad) == ([True], [3, 3], None)
