"""Runs the GPU code on a machine with no GPU. A process of its own, since both modes are chosen at import.

simulate: numba's simulator and Triton's interpreter must give the CPU's results.
compile: every kernel must compile for sm_80 and sm_90, with no double-precision arithmetic.
"""

import os
import re
import sys
from types import SimpleNamespace
from unittest.mock import patch

MODE = sys.argv[1]
if MODE == "simulate":
    os.environ.update(NUMBA_ENABLE_CUDASIM="1", TRITON_INTERPRET="1")

import torch  # noqa: E402
import triton  # noqa: E402
from numba import cuda  # noqa: E402

from pcdet.ops.cuda import greedy, launch, products  # noqa: E402
from pcdet.ops.cuda.self_check import CASES, agree  # noqa: E402
from pcdet.ops.kernels import Kernel  # noqa: E402

CPU = torch.device("cpu")


def as_if_on_gpu():
    return patch.object(torch.Tensor, "is_cuda", property(lambda _: True))


def host_arguments(args):
    return tuple(arg.numpy() if isinstance(arg, torch.Tensor) else arg for arg in map(launch.as_argument, args))


def simulate():
    def run(kernel, blocks, threads, *args):
        cuda.jit(kernel.function)[blocks, threads](host_arguments(args))

    greedy.THREADS_PER_FRAME = 64  # Each is a Python thread.
    for name, case in CASES.items():
        if "bf16" in name:  # The interpreter has no bfloat16 arithmetic.
            continue
        expected = case(CPU)
        with as_if_on_gpu(), patch.object(launch.CudaKernel, "__call__", run):
            assert agree(case(CPU), expected), name
        print("agrees:", name)


def compile_all():
    seen = set()

    def compile_numba(kernel, blocks, threads, *args):
        signature = launch.signature_of(tuple(map(launch.as_argument, args)))
        if (kernel, signature) in seen:
            return
        seen.add((kernel, signature))
        for capability in (8, 0), (9, 0):
            device = SimpleNamespace(compute_capability=capability)
            with patch("numba.cuda.dispatcher.get_current_device", return_value=device):
                ptx, _ = cuda.compile_ptx(kernel.function, signature, cc=capability)
            # Sines of huge angles take a double-precision path of their own.
            doubles = re.findall(r"\b(?:add|sub|fma|div|max|min|setp)\S*\.f64", ptx)
            assert not doubles, (kernel.function.__qualname__, doubles)
        print("compiles:", kernel.function.__qualname__)

    def compile_triton(kernel, *args, grid, warmup):
        from triton.backends.compiler import GPUTarget
        from triton.compiler import ASTSource
        from triton.runtime.jit import mangle_type

        pairs = list(zip(kernel.params, args, strict=True))
        constants = {p.name: value for p, value in pairs if p.is_constexpr or value is None}
        types = {p.name: "constexpr" if p.name in constants else mangle_type(value) for p, value in pairs}
        for capability in 80, 90:
            assert triton.compile(ASTSource(kernel, types, constants), target=GPUTarget("cuda", capability, 32)).asm[
                "cubin"
            ]
        print("compiles:", kernel.__name__)

    def compile_then_run(kernel, count, *args):
        """Later steps need the results, for their sizes."""
        compile_numba(launch.per_element(kernel.element), 0, 0, count, *args)
        kernel._serial(0, count, host_arguments(args))

    with (
        as_if_on_gpu(),
        patch.object(Kernel, "__call__", compile_then_run),
        patch.object(launch.CudaKernel, "__call__", compile_numba),
        patch.object(type(products._gather_matmul), "run", compile_triton),
    ):
        for case in CASES.values():
            case(CPU)


{"simulate": simulate, "compile": compile_all}[MODE]()
