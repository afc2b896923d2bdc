import os
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest
import torch

import pcdet
from pcdet.errors import UserError
from pcdet.ops import cuda
from pcdet.ops.cpu.tiles import SUITS_PROCESSOR
from pcdet.ops.cuda import self_check

HERE = Path(__file__).parent


def run_python(*arguments, cwd=None, status=0, **environment):
    child = subprocess.run(
        [sys.executable, *arguments], env=os.environ | environment, cwd=cwd, capture_output=True, text=True
    )
    assert child.returncode == status, child.stdout + child.stderr
    return child.stderr if status else child.stdout


@pytest.mark.skipif(not (find_spec("numba_cuda") and find_spec("triton")), reason="needs numba-cuda and Triton")
@pytest.mark.parametrize(("mode", "last"), [("simulate", "sparse convolution"), ("compile", "_sum_outer_products")])
def test_gpu_kernels_without_a_gpu(mode, last):
    assert last in run_python(HERE / "gpu_kernels_on_cpu.py", mode)


@pytest.mark.parametrize("features", ["", "+avx2,+fma"], ids=["plain torch", "AVX2"])
def test_products_on_a_processor_without_wide_vectors_or_bf16(tmp_path, features):
    if features and not SUITS_PROCESSOR:
        pytest.skip("needs AVX2")
    test = f"{HERE / 'test_convolution.py'}::test_products_of_any_width_equal_gathering_then_multiplying"
    output = run_python(
        "-m",
        "pytest",
        "-m",
        "not gpu",
        test,
        NUMBA_CPU_NAME="generic",
        NUMBA_CPU_FEATURES=features,
        NUMBA_CACHE_DIR=str(tmp_path),
    )
    assert "6 passed" in output


@pytest.fixture
def read_only_package(tmp_path):
    package = shutil.copytree(
        Path(pcdet.__file__).parent, tmp_path / "pcdet", ignore=shutil.ignore_patterns("__pycache__")
    )
    (package / "ops/__pycache__").touch()  # Unlike permissions, this stops root too.


def test_kernels_are_cached_when_the_package_cannot_be_written(read_only_package, tmp_path):
    script = (
        "import numpy as np; from pcdet.ops.geometry import *; pairwise_bev_iou(np.ones((1, 7)), np.ones((1, 7)));"
        "print(len(fill_iou._serial.stats.cache_hits))"
    )
    hits = [int(run_python("-c", script, cwd=tmp_path, XDG_CACHE_HOME=str(tmp_path / "cache"))) for _ in range(2)]
    assert hits == [0, 1]


def test_with_nowhere_to_cache_kernels_the_remedy_is_named(read_only_package, tmp_path):
    (cache := tmp_path / "cache").touch()
    message = run_python("-m", "pcdet", "simulate", "--frames", "2", cwd=tmp_path, status=2, XDG_CACHE_HOME=str(cache))
    assert "NUMBA_CACHE_DIR" in message and "Traceback" not in message


def test_a_missing_gpu_package_is_named(monkeypatch):
    monkeypatch.setattr(cuda, "find_spec", lambda module: None if module == "numba_cuda" else True)
    with pytest.raises(UserError, match=r"needs numba-cuda\. .* 'cuda(12)?':\n.*pip install .*numba-cuda\[cu1"):
        cuda.require_gpu_support.__wrapped__(torch.device("cuda"))


def test_a_gpu_that_torch_has_dropped_is_told_the_build_that_works(monkeypatch):
    answers = {
        "get_arch_list": ["sm_75", "sm_100a"],
        "get_device_capability": (7, 0),
        "get_device_name": "V100",
    }
    for name, answer in answers.items():
        monkeypatch.setattr(torch.cuda, name, lambda *_, answer=answer: answer)
    with pytest.raises(UserError, match=r"not built for the V100.*cu126.*cuda12"):
        cuda.require_gpu_support.__wrapped__(torch.device("cuda"))


def test_a_kernel_that_disagrees_stops_the_run(monkeypatch):
    monkeypatch.setattr(self_check, "CASES", {"NMS": lambda device: [torch.tensor(device.type == "cpu")]})
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: (9, 0))
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda _: "this GPU")
    with pytest.raises(UserError, match="kernel for NMS disagrees with the CPU on this GPU"):
        self_check.check_kernels(torch.device("cuda"))
