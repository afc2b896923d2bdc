"""The operators' GPU kernels."""

from functools import cache
from importlib.util import find_spec

import torch

from pcdet.errors import UserError
from pcdet.extras import how_to_install


@cache
def require_gpu_support(device: torch.device) -> None:
    """Name any missing piece, then check every kernel against the CPU before a run relies on it."""
    if find_spec("numba_cuda") is None:
        extra = "cuda12" if str(torch.version.cuda).startswith("12") else "cuda"
        raise UserError(f"Running on a GPU needs numba-cuda. --device cpu does not. {how_to_install(extra)}")
    if find_spec("triton") is None:
        raise UserError(
            "Running on a GPU needs triton, which comes with torch's CUDA builds for Linux. "
            "Reinstall torch with its dependencies, or pass --device cpu."
        )
    from pcdet.ops.cuda.self_check import check_kernels

    check_kernels(device)
