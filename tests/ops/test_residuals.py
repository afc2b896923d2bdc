import torch

from pcdet.ops.residuals import decode, decode_locally


def test_a_wild_proposal_refined_wildly_has_a_finite_squared_size():
    anchor, wild = torch.tensor([0, 0, 0, 4.7, 2.1, 1.7, 0]), torch.full((7,), 100.0)
    assert decode_locally(wild, decode(wild, anchor)).square().isfinite().all()
