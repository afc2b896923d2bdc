"""The operators' GPU kernels."""

import re
from functools import cache
from importlib.util import find_spec

import torch

from pcdet.errors import UserError
from pcdet.extras import how_to_install


@cache
def require_gpu_support(device: torch.device) -> None:
    """Name any missing piece, then check every kernel against the CPU before a run relies on it."""
    _require_built_for(device)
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


def _require_built_for(device: torch.device) -> None:
    """CUDA 13 has dropped the V100 and older cards."""
    built = [int(match[1]) for name in torch.cuda.get_arch_list() if (match := re.match(r"sm_(\d+)", name))]
    if not built:
        return
    major, minor = torch.cuda.get_device_capability(device)
    if 10 * major + minor < min(built):
        raise UserError(
            f"torch {torch.__version__} was not built for the {torch.cuda.get_device_name(device)}, which is too old "
            "for it. Install torch's CUDA 12.6 build, cu126, and then pcdet's extra `cuda12` in place of `cuda`."
        )
