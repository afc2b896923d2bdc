"""What to tell a user whose machine has let a command down."""

import errno
import re

# torch raises plain RuntimeErrors, so only their words tell.
_SHARED_MEMORY = re.compile(r"workers are out of shared memory|</torch_")
_LOST_WORKER = re.compile(r"DataLoader worker \(pid.* (is killed by signal: Killed|exited unexpectedly$)")
_GPU_MEMORY = re.compile(r"(CUDA|Triton).*out of memory|CUDA_ERROR_OUT_OF_MEMORY|CU(BLAS|DNN)_STATUS_\w*ALLOC")
_HOST_MEMORY = re.compile(r"DefaultCPUAllocator|bad_alloc|can't start new thread")
_NO_KERNEL_CACHE = re.compile(r"cannot cache function .* no locator available")

_KEYS = """
  train.batch_size       in training; a run takes the change until its first epoch is done
  inference_batch_size   in scoring and selecting; at any time
  workers                processes that load data; at any time
  active.memory_cap_gib  in selecting; until the first selection is done
  data.range             or raise model.voxels.size; either needs a new --output"""


def explain(error: Exception, has_settings: bool, resumes: bool) -> str | None:
    """None if the error may be ours, and so should keep its traceback."""
    text = str(error)
    if _SHARED_MEMORY.search(text):
        return (
            "the loader's workers have run out of shared memory. "
            "Lower `workers` with --set (0 needs none), or enlarge /dev/shm, as Docker's --shm-size does."
        )
    if _NO_KERNEL_CACHE.search(text):
        return (
            "compiled kernels cannot be saved, since neither pcdet's folder nor ~/.cache can be written. "
            "Set the environment variable NUMBA_CACHE_DIR to a folder that can."
        )
    if not (cause := _shortage(error)):
        return _about_file(error, resumes) if isinstance(error, OSError) else None
    if not has_settings:
        return f"{cause}. Close other programs, or work on fewer frames."
    return f"{cause}. Close other programs, or lower these with --set:{_KEYS}"


def _shortage(error: Exception) -> str | None:
    if isinstance(error, OSError):
        return "out of memory" if error.errno == errno.ENOMEM else None
    if _GPU_MEMORY.search(str(error)):
        return "the GPU is out of memory"
    if _LOST_WORKER.search(str(error)):
        return "a loader's worker has been killed, as happens when memory runs out"
    return "out of memory" if isinstance(error, MemoryError) or _HOST_MEMORY.search(str(error)) else None


def _about_file(error: OSError, resumes: bool) -> str:
    cause = f"{error.filename}: {error.strerror}" if error.filename else error.strerror or str(error)
    is_full = error.errno in (errno.ENOSPC, errno.EDQUOT)
    remedy = "Make room" if is_full else "Check the path, its permissions and the free space"
    return f"{cause}. {remedy}{', then run the same command to resume' if resumes else ''}."
