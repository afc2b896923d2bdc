import pytest
import torch

from pcdet.engine.runtime import Runtime
from pcdet.errors import UserError
from tests.fixtures.configs import tiny_config


def runtime_for(**settings):
    return Runtime.from_config(tiny_config("second", "unused").model_copy(update=settings))


@pytest.mark.parametrize(
    ("precision", "native", "dtype"),
    [
        ("auto", True, torch.bfloat16),
        ("auto", False, torch.float32),
        ("fp32", True, torch.float32),
        ("bf16", False, torch.bfloat16),
    ],
)
def test_auto_precision_follows_the_cpu(monkeypatch, precision, native, dtype):
    monkeypatch.setattr("pcdet.ops.cpu.tiles.NATIVE_BF16", native)
    assert runtime_for(device="cpu", precision=precision).dtype == dtype


def test_settings_override_the_devices_defaults():
    assert runtime_for(device="cpu", workers=None).workers == 0
    runtime = runtime_for(device="cpu", workers=2, inference_batch_size=5)
    assert (runtime.workers, runtime.batch_size) == (2, 5)


def test_without_a_gpu_auto_is_the_cpu_and_cuda_is_refused(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert runtime_for(device="auto").device == torch.device("cpu")
    with pytest.raises(UserError, match=r"'cuda:1' is not available.*--device cpu"):
        runtime_for(device="cuda:1")
    with pytest.raises(UserError, match="'gpu' is unknown"):
        runtime_for(device="gpu")


@pytest.fixture
def old_gpu(monkeypatch):
    """One GPU from before bf16. Yields the devices that were checked for support."""
    answers = {"is_available": True, "device_count": 1, "current_device": 0, "set_device": None}
    for name, answer in (answers | {"get_device_capability": (7, 0), "get_device_name": "V100"}).items():
        monkeypatch.setattr(torch.cuda, name, lambda *_, answer=answer: answer)
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", True)
    checked = []
    monkeypatch.setattr("pcdet.ops.cuda.require_gpu_support", checked.append)
    return checked


def test_an_old_gpu_runs_in_true_fp32(old_gpu):
    runtime = runtime_for(device="auto", precision="auto")
    assert (runtime.dtype, old_gpu) == (torch.float32, [torch.device("cuda", 0)])
    assert not torch.backends.cudnn.allow_tf32
    with pytest.raises(UserError, match="V100 has no bf16"):
        runtime_for(device="cuda", precision="bf16")
    with pytest.raises(UserError, match="no 'cuda:3'"):
        runtime_for(device="cuda:3")


def test_each_process_takes_the_gpu_of_its_local_rank(old_gpu, monkeypatch):
    for name, value in {"RANK": "5", "WORLD_SIZE": "8", "LOCAL_RANK": "1", "LOCAL_WORLD_SIZE": "4"}.items():
        monkeypatch.setenv(name, value)
    with pytest.raises(UserError, match=r"has 1 GPU.*--nproc-per-node 1"):
        runtime_for(device="auto")
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 4)
    assert runtime_for(device="auto").device == torch.device("cuda", 1)
    with pytest.raises(UserError, match="CUDA_VISIBLE_DEVICES"):
        runtime_for(device="cuda:0")
