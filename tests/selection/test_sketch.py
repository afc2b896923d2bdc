import logging

import torch

from pcdet.selection.sketch import Sketch

VECTORS = torch.rand(12, 5000, generator=torch.Generator().manual_seed(0)) + torch.arange(12)[:, None]


def test_short_vectors_pass_through():
    assert Sketch(5000, seed=0, signed=True)(VECTORS) is VECTORS


def test_a_signed_sketch_keeps_distances_and_says_so_once(caplog):
    caplog.set_level(logging.INFO)
    sketch = Sketch(700, seed=0, signed=True)
    short = torch.cat([sketch(batch) for batch in VECTORS.split(5)])
    assert short.shape == (12, 700)
    torch.testing.assert_close(torch.pdist(short), torch.pdist(VECTORS), rtol=0.1, atol=0)
    assert caplog.text.count("5000 values are reduced at random to 700") == 1


def test_buckets_count_each_value_once():
    buckets = Sketch(7, seed=0, signed=False)(torch.eye(30))
    assert torch.equal(buckets.sum(1), torch.ones(30))
    assert set(buckets.sum(0).tolist()) == {4, 5}
