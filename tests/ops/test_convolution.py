import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st

from pcdet.ops.norm import norm_relu
from pcdet.ops.sparse.sites import Sites, Window
from pcdet.ops.sparse.wiring import TableWiring

WINDOWS = [
    None,
    Window(stride=(2, 2, 2)),
    Window((3, 3, 3), (2, 2, 2), (0, 1, 1)),
    Window((3, 1, 1), (2, 1, 1), (0, 0, 0)),
]


def assert_near(actual, expected, tolerance):
    assert actual.shape == expected.shape
    assert (actual.cpu().double() - expected.cpu()).norm() <= tolerance * expected.norm() + 1e-12


@given(seed=st.integers(0, 2**32), window=st.sampled_from(WINDOWS), density=st.sampled_from([0, 0.02, 0.3, 1]))
def test_sparse_convolution_and_its_gradients_equal_dense(device, seed, window, density):
    torch.manual_seed(seed)
    occupied = torch.rand(2, 6, 7, 5) < density  # Frame, y, x, z: the order of the keys.
    sites = Sites(occupied.flatten().nonzero()[:, 0].to(device), (5, 6, 7), 2)
    after, wiring = sites.convolved(window) if window else (sites, sites.submanifold())
    size, stride, padding = window or Window()
    x, weight = torch.randn(len(sites), 3, requires_grad=True), torch.randn(4, np.prod(size), 3, requires_grad=True)

    volume = torch.zeros(*occupied.shape, 3).index_put((occupied,), x).permute(0, 4, 3, 1, 2)
    dense = F.conv3d(volume, weight.unflatten(1, size).permute(0, 4, 1, 2, 3), None, stride, padding)
    reached = F.conv3d(occupied.permute(0, 3, 1, 2)[:, None].float(), torch.ones(1, 1, *size), None, stride, padding)
    wanted = reached[:, 0].permute(0, 2, 3, 1) > 0 if window else occupied
    expected = dense.permute(0, 3, 4, 2, 1)[wanted]

    actual, pull = wiring.convolve(x.to(device), weight.to(device)).cpu(), torch.randn_like(expected)
    assert after.keys.tolist() == wanted.flatten().nonzero()[:, 0].tolist()
    assert_near(actual, expected, 1e-5)
    for ours, plain in zip(*(torch.autograd.grad(out, (x, weight), pull) for out in (actual, expected)), strict=True):
        assert_near(ours, plain, 1e-5)


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-5), (torch.bfloat16, 4e-3)])
@pytest.mark.parametrize(("rows", "taps", "inputs", "outputs"), [(1, 1, 1, 1), (193, 2, 5, 17), (2500, 9, 70, 130)])
def test_products_of_any_width_equal_gathering_then_multiplying(device, dtype, tolerance, rows, taps, inputs, outputs):
    torch.manual_seed(0)
    table = (torch.rand(rows, taps).argsort(0) - rows // 3).clamp(min=-1)
    x, weight, pull = (
        torch.randn(shape).to(dtype) for shape in [(rows, inputs), (outputs, taps, inputs), (rows, outputs)]
    )
    plain = x.double().requires_grad_(), weight.double().requires_grad_()
    expected = torch.einsum("rti,oti->ro", F.pad(plain[0], (0, 0, 0, 1))[table], plain[1])

    ours = x.to(device).requires_grad_(), weight.float().to(device).requires_grad_()
    wiring, affine = TableWiring(table.int().to(device), rows), torch.randn(2, outputs)
    actual = wiring.convolve(*ours)
    assert actual.dtype == dtype
    assert_near(actual, expected, tolerance)
    gradients = torch.autograd.grad(actual, ours, pull.to(device)), torch.autograd.grad(expected, plain, pull.double())
    for pair in zip(*gradients, strict=True):
        assert_near(*pair, tolerance)
    with torch.no_grad():
        assert_near(
            wiring.convolve_relu(*ours, affine.to(device)), (expected * affine[0] + affine[1]).relu(), tolerance
        )


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-4), (torch.bfloat16, 1e-2)])
def test_counted_rows_normalise_like_repeated_rows(dtype, tolerance):
    torch.manual_seed(0)
    x, counts = (torch.randn(600, 19) * 2 + 1).to(dtype).requires_grad_(), torch.randint(1, 5, (600,))
    ours, plain = torch.nn.BatchNorm1d(19), torch.nn.BatchNorm1d(19)
    torch.nn.init.normal_(ours.weight), torch.nn.init.normal_(ours.bias)
    plain.load_state_dict(ours.state_dict())
    actual = norm_relu(x, ours, counts.float()).float().repeat_interleave(counts, 0)
    expected = plain(x.float().repeat_interleave(counts, 0)).relu()
    assert_near(actual, expected, tolerance)
    assert_near(ours.running_var, plain.running_var, 1e-5)
    assert_near(ours.running_mean, plain.running_mean, 1e-5)
    pull = torch.randn_like(expected)
    gradients = (
        torch.autograd.grad(out, [x, *norm.parameters()], pull) for out, norm in [(actual, ours), (expected, plain)]
    )
    for pair in zip(*gradients, strict=True):
        assert_near(*pair, tolerance)


def test_a_value_that_is_no_number_stays_one():
    x, norm = torch.tensor([[torch.nan], [1.0]]).bfloat16(), torch.nn.BatchNorm1d(1)
    assert norm_relu(x, norm).isnan().all()
    assert TableWiring.row_by_row(x).convolve_relu(x, torch.ones(1, 1, 1), torch.ones(2, 1))[0].isnan().all()
