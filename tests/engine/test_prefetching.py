import multiprocessing
import os

import pytest
import torch

from pcdet.engine.prefetching import load_batches
from pcdet.engine.runtime import Runtime
from pcdet.errors import UserError


def with_workers(count):
    return Runtime(torch.device("cpu"), torch.float32, batch_size=1, workers=count)


def make(key):
    if key < 0:
        raise UserError("scan.bin is cut short.")
    return key, os.getpid()


@pytest.mark.parametrize(("workers", "count", "processes"), [(0, 9, 1), (2, 9, 3), (2, 1, 1), (2, 0, 0)])
def test_batches_keep_their_order_and_workers_start_once(workers, count, processes):
    random_state = torch.get_rng_state()
    batches = list(load_batches(make, range(count), with_workers(workers)))
    assert [key for key, _ in batches] == list(range(count))
    assert len({process for _, process in batches}) == processes
    assert torch.equal(torch.get_rng_state(), random_state)


def test_a_workers_error_arrives_as_it_was_written_and_stops_the_workers():
    with pytest.raises(UserError) as caught:
        list(load_batches(make, [0, 1, -1, 2], with_workers(2)))
    assert str(caught.value) == "scan.bin is cut short."
    assert not multiprocessing.active_children()
