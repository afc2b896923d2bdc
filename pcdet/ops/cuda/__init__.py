"""The operators' GPU kernels."""

from functools import cache
from importlib.util import find_spec

import torch

from pcdet.errors import UserError

_NEEDS = {"numba_cuda": "numba-cuda", "triton": "triton"}


@cache
def require_gpu_support(device: torch.device) -> None:
    """Name any missing piece, then check every kernel against the CPU before a run relies on it."""
    if missing := [package for module, package in _NEEDS.items() if find_spec(module) is None]:
        extra = "cuda12" if str(torch.version.cuda).startswith("12") else "cuda"
        raise UserError(
            f"Running on a GPU needs {' and '.join(missing)}. In the pcdet folder, run pip install '.[{extra}]', "
            "or pass --device cpu."
        )
    from pcdet.ops.cuda.self_check import check_kernels

    check_kernels(device)
