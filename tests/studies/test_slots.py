"""GPUs are mocked here."""

import pytest
import torch

from pcdet import load_config
from pcdet.errors import UserError
from pcdet.studies.slots import Machine, Slot


@pytest.fixture(scope="module")
def config():
    return load_config("kitti/pv_rcnn_crb")


@pytest.fixture
def three_gpus(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 3)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)


@pytest.mark.parametrize(
    ("threads", "memory", "runs", "jobs", "expected"),
    [
        (2, 64, 9, None, [1, 1]),
        (8, 64, 2, None, [4, 4]),
        (8, 16, 9, None, [2, 2, 2]),
        (8, 2, 9, None, [8]),
        (8, 2, 9, 4, [2, 2, 2, 2]),
        (1, 64, 9, 2, [1, 1]),
    ],
)
def test_a_cpus_threads_are_divided(config, threads, memory, runs, jobs, expected):
    assert Machine(threads, memory).slots([config] * runs, jobs) == list(map(Slot, expected))


def test_omp_num_threads_is_the_total(config, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "6")
    slots = Machine.here("cpu").slots([config] * 9, 2)
    assert [slot.environment["OMP_NUM_THREADS"] for slot in slots] == ["3", "3"]
    assert "CUDA_VISIBLE_DEVICES" not in slots[0].environment


@pytest.mark.parametrize(
    ("device", "visible", "jobs", "expected"),
    [
        ("auto", None, None, ["0", "1", "2"]),
        ("cuda", None, 2, ["0", "1"]),
        ("cuda", None, 4, ["0", "1", "2", "0"]),
        ("cuda:1", None, None, ["1"]),
        ("auto", "5, GPU-ab,2", None, ["5", "GPU-ab", "2"]),
        ("cuda:2", "5,7,2", 2, ["2", "2"]),
    ],
)
def test_each_run_sees_one_gpu(config, three_gpus, monkeypatch, device, visible, jobs, expected):
    if visible:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    slots = Machine.here(device).slots([config] * 9, jobs)
    assert [slot.environment["CUDA_VISIBLE_DEVICES"] for slot in slots] == expected


def test_a_missing_gpu_is_refused(three_gpus):
    with pytest.raises(UserError, match=r"'cuda:3' is not available.*3 GPU"):
        Machine.here("cuda:3")
    assert not Machine.here("cpu").gpus
