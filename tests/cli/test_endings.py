import errno
import signal
import time

import pytest
import torch

from pcdet.cli.main import main


@pytest.fixture
def ending(monkeypatch, capsys):
    """The status and message of a command whose work is `action`."""

    def run(action, arguments="train --cfg any"):
        monkeypatch.setattr(f"pcdet.cli.calls.{arguments.split()[0]}", lambda _: action())
        return main(arguments.split()), capsys.readouterr().err

    return run


def raising(error):
    def fail():
        raise error

    return fail


@pytest.mark.parametrize(
    ("error", "cause"),
    [
        (MemoryError(), "out of memory"),
        (OSError(errno.ENOMEM, "Cannot allocate memory"), "out of memory"),
        (RuntimeError("std::bad_alloc"), "out of memory"),
        (torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB."), "the GPU is out of memory"),
        (RuntimeError("CUDA error: out of memory"), "the GPU is out of memory"),
        (RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate`"), "the GPU is out"),
        (Exception("[2] Call to cuMemAlloc results in CUDA_ERROR_OUT_OF_MEMORY"), "the GPU is out of memory"),
    ],
)
def test_a_lack_of_memory_names_the_settings_to_lower(ending, error, cause):
    status, message = ending(raising(error))
    assert status == 2
    assert message.startswith(f"pcdet: error: {cause}")
    assert all(key in message for key in ("train.batch_size", "inference_batch_size", "active.memory_cap_gib"))
    assert "batch_size" not in ending(raising(error), "simulate")[1]


def test_our_own_faults_keep_their_traceback(ending):
    with pytest.raises(RuntimeError, match="shapes"):
        ending(raising(RuntimeError("shapes cannot be multiplied")))


def test_a_full_disk_is_named(ending):
    full = OSError(errno.ENOSPC, "No space left on device", "run/rounds.csv")
    message = "run/rounds.csv: No space left on device. Make room, then run the same command to resume."
    assert ending(raising(full)) == (2, f"pcdet: error: {message}\n")


def test_a_signal_that_a_library_turns_into_another_error_is_still_a_signal(ending):
    def convert():
        try:
            signal.raise_signal(signal.SIGTERM)
        except KeyboardInterrupt:
            raise ImportError from None

    before = signal.getsignal(signal.SIGTERM)
    assert ending(convert) == (143, "pcdet: terminated. Run the same command to resume.\n")
    assert signal.getsignal(signal.SIGTERM) == before


def test_a_signal_in_a_finaliser_is_not_lost(ending):
    class Finalised:
        def __del__(self):
            signal.raise_signal(signal.SIGTERM)

    def work():
        Finalised()
        for _ in range(3000):
            time.sleep(0.01)

    assert ending(work) == (143, "pcdet: terminated. Run the same command to resume.\n")
