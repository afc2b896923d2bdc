"""Each operator, the sparse backbone beside spconv's, and data loading."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import cast

import torch

from pcdet.benchmarks.timing import Row, median_seconds
from pcdet.benchmarks.workloads import Workload
from pcdet.datasets.samples import TrainingSamples
from pcdet.engine.runtime import Runtime
from pcdet.errors import UserError
from pcdet.models.base import build_detector
from pcdet.models.detectors import PvRcnn
from pcdet.models.keypoints import SetAbstraction
from pcdet.models.voxel_encoder import VoxelEncoder, load_spconv, run_with_spconv
from pcdet.ops import boxes
from pcdet.ops.nms import nms
from pcdet.ops.sampling import farthest_points
from pcdet.ops.voxels import VoxelGrid, voxelise


@torch.no_grad()
def operator_rows(load: Workload, runtime: Runtime) -> Iterator[Row]:
    model, device = cast(PvRcnn, load.config.model), runtime.device
    frames = load.frames(runtime.batch_size).to(device)
    grid, limits = VoxelGrid(load.config.data.range, model.voxels.size), model.voxels
    xyz, owners, starts = frames.points[:, :3].contiguous(), frames.frame_of_point, frames.starts
    sites, _ = voxelise(frames, grid, limits.max_points, limits.max_test)
    wiring = sites.submanifold()
    x, weight = torch.randn(len(sites), 64, device=device).to(runtime.dtype), torch.randn(64, 27, 64, device=device)
    keypoints = farthest_points(xyz, starts, owners, model.keypoints.count)
    cars = torch.tensor([3.9, 1.6, 1.56, 0.3], device=device).expand(*keypoints.shape[:2], 4)
    proposals, everyone = torch.cat([keypoints, cars], -1), torch.full_like(starts[1:], keypoints.shape[1])
    rois = proposals[:, :128].contiguous()
    pooling, intensity = SetAbstraction(model.roi.balls, 1).to(device).eval(), frames.points[:, 3:].to(runtime.dtype)

    @torch.enable_grad()
    def convolve_and_differentiate() -> None:
        inputs = x.detach().requires_grad_(), weight.detach().requires_grad_()
        torch.autograd.grad(wiring.convolve(*inputs), inputs, x)

    operators: dict[str, Callable[[], object]] = {
        "voxelisation": lambda: voxelise(frames, grid, limits.max_points, limits.max_test),
        "neighbour table": sites.submanifold,
        "sparse convolution, 64 wide": lambda: wiring.convolve(x, weight),
        "the same with both gradients": convolve_and_differentiate,
        "3D IoU, 2,048 × 128": lambda: boxes.iou_3d(proposals, rois),
        "NMS, 2,048 to 512": lambda: nms(proposals, everyone, 0.7, 512),
        "points in 128 boxes": lambda: boxes.count_points(frames.points, starts, rois),
        "farthest-point sampling": lambda: farthest_points(xyz, starts, owners, model.keypoints.count),
        "ball pooling, two radii": lambda: pooling(xyz, owners, intensity, keypoints),
    }
    for name, work in operators.items():
        yield Row(f"{name} ({load.size})", 1000 * median_seconds(work) / len(frames), "ms/frame")


@contextmanager
def _one_thread() -> Iterator[None]:
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


@torch.no_grad()
def backbone_rows(load: Workload, runtime: Runtime) -> Iterator[Row]:
    """Tables included. On a CPU, in fp32 on one thread, since spconv is right only there."""
    on_gpu = runtime.device.type == "cuda"
    dtype = runtime.dtype if on_gpu else torch.float32
    detector = build_detector(load.config).place(runtime.device, dtype).eval()
    frames, limits = load.frames(runtime.batch_size).to(runtime.device), cast(PvRcnn, load.config.model).voxels
    encoder = cast(VoxelEncoder, detector.encoder)
    sites, voxels = voxelise(frames, encoder.grid, limits.max_points, limits.max_test)

    def time(run: Callable[..., object], *backbone: object) -> float:
        with _one_thread():
            total = median_seconds(lambda: run(*backbone, replace(sites, arrival=None), voxels, dtype))
        return 1000 * total / len(frames)

    try:
        peer, baseline = load_spconv().__name__.partition(".")[0], time(run_with_spconv, encoder.sparse)
    except UserError:
        peer, baseline = "spconv is not installed", None
    yield Row(f"sparse backbone ({load.size})", time(encoder.sparse), "ms/frame", baseline, peer)


def loading_rows(load: Workload, runtime: Runtime) -> Iterator[Row]:
    ids, samples = load.ids(16), TrainingSamples(load.scans, load.labels, load.config, 0)
    loaders: dict[str, Callable[[], object]] = {
        "reading": lambda: load.frames(len(ids)),
        "reading and augmenting": lambda: [samples.sample(frame_id, 0) for frame_id in ids],
    }
    for name, work in loaders.items():
        yield Row(f"{name} ({load.size})", 1000 * median_seconds(work) / len(ids), "ms/frame", note="one process")
