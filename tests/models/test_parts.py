"""Each fast part against the plain computation that it stands for."""

import copy
import math

import pytest
import torch
import torch.nn.functional as F

from pcdet.config.model import BallConfig, BevBlockConfig, RoiSamplingConfig, SparseConfig
from pcdet.models.bev_backbone import BevBackbone, BevMap
from pcdet.models.keypoints import SetAbstraction
from pcdet.models.roi_head import sample_rois
from pcdet.models.sparse_backbone import SparseBackbone
from pcdet.models.voxel_encoder import run_with_spconv
from pcdet.ops.sparse.cells import lay_out
from pcdet.ops.sparse.sites import Sites

pytestmark = pytest.mark.usefixtures("exact_fp32")


def assert_near(actual, expected, tolerance=2e-4):
    assert actual.shape == expected.shape
    assert (actual.cpu() - expected.cpu()).norm() <= tolerance * expected.cpu().norm() + 1e-6


def with_random_norms(module):
    for norm in module.modules():
        if isinstance(norm, torch.nn.BatchNorm1d):
            for values in norm.weight, norm.bias, norm.running_var:
                torch.nn.init.uniform_(values, 0.2, 1)
            torch.nn.init.normal_(norm.running_mean, std=0.1)
    return module


def assert_same_function(ours, plain, actual, expected, inputs):
    assert_near(actual, expected)
    for pair in zip(ours.buffers(), plain.buffers(), strict=True):
        if pair[0].is_floating_point():
            assert_near(*pair)
    if actual.requires_grad:
        pull = torch.randn_like(expected)
        gradients = (
            torch.autograd.grad(out.cpu(), [inputs, *net.parameters()], pull)
            for out, net in [(actual, ours), (expected, plain)]
        )
        for pair in zip(*gradients, strict=True):
            assert_near(*pair, 2e-3)


def plain_norm_relu(layer, x):
    """Channels are the second axis."""
    return layer.norm(x.flatten(2)).relu().view(x.shape)


def plain_bev(backbone, x):
    parts = []
    for config, block, up in zip(backbone.config, backbone.blocks, backbone.ups, strict=True):
        for position, layer in enumerate(block):
            kernel = layer.weight.unflatten(1, (3, 3)).permute(0, 3, 1, 2)
            x = plain_norm_relu(layer, F.conv2d(x, kernel, stride=1 if position else config.stride, padding=1))
        kernel = up.weight.unflatten(1, (config.up_stride, -1)).permute(3, 0, 1, 2)
        parts.append(plain_norm_relu(up, F.conv_transpose2d(x, kernel, stride=config.up_stride)))
    return torch.cat(parts, 1)


@pytest.mark.parametrize("training", [False, True])
@pytest.mark.parametrize(
    ("shape", "density", "width"), [((2, 30, 26), 0.004, 6), ((1, 4, 6), 0.5, 6), ((2, 30, 14), 0.03, 130)]
)
def test_the_bev_backbone_equals_dense_convolutions(device, training, shape, density, width):
    torch.manual_seed(1)
    blocks = [BevBlockConfig(width=width, stride=s, layers=2, up_stride=s, up_width=5) for s in (1, 2)]
    plain = with_random_norms(BevBackbone(blocks, 3)).train(training)
    ours, occupied = copy.deepcopy(plain).to(device), torch.rand(shape) < density
    x = torch.randn(int(occupied.sum()), 3, requires_grad=True)
    cells, rows = lay_out(occupied.flatten().nonzero()[:, 0].to(device), shape)
    with torch.set_grad_enabled(training):
        features = torch.zeros(cells.rows, 3, device=device).index_put((rows,), x.to(device))
        bev = ours(BevMap(((features, cells),)))
        image = plain_bev(plain, torch.zeros(*shape, 3).index_put((occupied,), x).permute(0, 3, 1, 2))
        assert_same_function(ours, plain, bev.project(torch.eye(10, device=device)), image.flatten(2).mT, x)

    at = torch.rand(shape[0], 50, 2) * 2.4 - 1.2
    expected = F.grid_sample(image.detach(), at[:, None], align_corners=True)[:, :, 0].mT
    in_cells = (at + 1) / 2 * (torch.tensor([shape[2], shape[1]]) - 1)
    assert_near(bev.detach().sample(*in_cells.to(device).unbind(-1)), expected)


def plain_ball_pooling(pooling, points, frames, features, queries):
    pooled = []
    for config, mlp in zip(pooling.config, pooling.mlps, strict=True):
        balls = []
        for frame, query in ((number, query) for number, some in enumerate(queries) for query in some):
            near = ((frames == frame) & ((points - query).square().sum(1) < config.radius**2)).nonzero()[:, 0].tolist()
            members = (near + near[:1] * config.samples)[: config.samples]
            rows = torch.cat([points[members] - query, features[members]], 1)
            balls.append(rows if near else torch.zeros(config.samples, rows.shape[1]))
        x = torch.stack(balls).mT
        for layer in mlp:
            x = plain_norm_relu(layer, layer.weight[:, 0] @ x)
        pooled.append(x.amax(2))
    return torch.cat(pooled, 1).unflatten(0, queries.shape[:2])


@pytest.mark.parametrize("training", [False, True])
@pytest.mark.parametrize("width", [0, 5])
def test_ball_pooling_equals_the_plain_loop(device, training, width):
    torch.manual_seed(2)
    balls = [BallConfig(radius=radius, samples=4, widths=(7, 6)) for radius in (0.5, 1.2)]
    plain = with_random_norms(SetAbstraction(balls, width)).train(training)
    ours = copy.deepcopy(plain).to(device)
    points, queries, frames = torch.rand(300, 3) * 4 - 2, torch.rand(3, 40, 3) * 5 - 2.5, torch.randint(2, (300,)) * 2
    points[:50, 0] += 128 * 1.2  # Far away, yet in the same buckets.
    features = torch.randn(300, width, requires_grad=True)
    with torch.set_grad_enabled(training):
        actual = ours(*(values.to(device) for values in (points, frames, features, queries)))
        assert_same_function(
            ours, plain, actual, plain_ball_pooling(plain, points, frames, features, queries), features
        )


@pytest.mark.usefixtures("spconv")
def test_the_sparse_backbone_equals_spconvs(device):
    torch.manual_seed(3)
    shape = (41, 32, 24)
    # On a GPU, spconv-triton spends most of a minute tuning itself to each width.
    config = SparseConfig(widths=(16,) * 4, out_width=16) if device.type == "cuda" else SparseConfig()
    ours = with_random_norms(SparseBackbone(config, 16, shape)).to(device).eval()
    sites = Sites((torch.rand(2 * math.prod(shape)) < 0.01).nonzero()[:, 0].to(device), shape, 2)
    voxels = torch.randn(len(sites), 16, device=device)
    with torch.set_grad_enabled(device.type == "cuda"):  # spconv has no backward pass on a CPU.
        results = ours(sites, voxels, torch.float32), run_with_spconv(ours, sites, voxels, torch.float32)
    for native, peer in zip(*results, strict=True):
        assert torch.equal(native.sites.keys, peer.sites.keys)
        assert_near(native.features, peer.features)
    if device.type == "cuda":
        gradients = (torch.autograd.grad(volumes[-1].features.square().sum(), ours.parameters()) for volumes in results)
        for pair in zip(*gradients, strict=True):
            assert_near(*pair, 2e-3)


@pytest.mark.parametrize(
    ("available", "expected"),
    [
        ((100, 200, 200), (64, 51, 13)),
        ((10, 20, 200), (10, 20, 98)),
        ((10, 5, 0), (10, 118, 0)),
        ((0, 0, 3), (0, 0, 128)),
        ((7, 0, 0), (128, 0, 0)),
    ],
)
def test_roi_sampling_fills_its_quotas(available, expected):
    iou = torch.tensor([0.7, 0.3, 0.0, 0.9]).repeat_interleave(torch.tensor([*available, 5]))[None]
    rows = sample_rois(iou, iou < 0.8, RoiSamplingConfig(), torch.Generator().manual_seed(0))[0]
    for overlap, have, want in zip([0.7, 0.3, 0.0], available, expected, strict=True):
        chosen = rows[iou[0, rows] == overlap]
        assert (len(chosen), len(chosen.unique())) == (want, min(have, want))
