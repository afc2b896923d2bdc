"""The connections between the processes of one run, and the Python objects that they send, closures included.

What leaves a GPU lands on the receiver's.
"""

import atexit
import io
import pickle
from datetime import timedelta
from functools import cache
from typing import Any

import cloudpickle
import torch
import torch.distributed as dist
from torch import Tensor

from pcdet.errors import UserError

_TO_START = timedelta(minutes=10)
_TO_WORK = timedelta(days=365)
"""Work may take any time. When one process fails, torchrun stops the others."""


@cache
def join() -> dist.ProcessGroup:
    try:
        if not dist.is_initialized():
            dist.init_process_group("gloo", timeout=_TO_START)
            atexit.register(leave)
        return dist.new_group(timeout=_TO_WORK, backend="gloo")
    except (RuntimeError, ValueError) as error:
        raise UserError(
            f"The processes could not meet: {str(error).splitlines()[0]} Start them all with torchrun. On a machine "
            "with several networks, name the one to use in GLOO_SOCKET_IFNAME."
        ) from None


@cache
def training_group(device: torch.device) -> dist.ProcessGroup:
    return dist.new_group(timeout=_TO_WORK, backend="nccl" if device.type == "cuda" else "gloo")


def leave() -> None:
    if dist.is_initialized():
        dist.destroy_process_group()


def send(value: object, rank: int, group: dist.ProcessGroup) -> None:
    """Returns once `rank` has received it."""
    payload = _pack(value)
    dist.send(torch.tensor([len(payload)]), rank, group)
    dist.send(payload, rank, group)


def receive(rank: int, group: dist.ProcessGroup) -> Any:
    dist.recv(length := torch.tensor([0]), rank, group)
    dist.recv(payload := torch.empty(int(length), dtype=torch.uint8), rank, group)
    return pickle.loads(payload.numpy().data)


def announce(value: object, group: dist.ProcessGroup) -> None:
    """Send a value from process 0 to all the others, which `listen`."""
    payload = _pack(value)
    dist.broadcast(torch.tensor([len(payload)]), 0, group)
    dist.broadcast(payload, 0, group)


def listen(group: dist.ProcessGroup) -> Any:
    dist.broadcast(length := torch.tensor([0]), 0, group)
    dist.broadcast(payload := torch.empty(int(length), dtype=torch.uint8), 0, group)
    return pickle.loads(payload.numpy().data)


def _pack(value: object) -> Tensor:
    buffer = io.BytesIO()
    _Pickler(buffer).dump(value)
    return torch.frombuffer(buffer.getbuffer(), dtype=torch.uint8)


class _Pickler(cloudpickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        # A parameter is pickled as the plain tensor inside it, so it comes here too.
        if type(value) is Tensor and value.is_cuda:
            return _to_own_gpu, (value.detach().cpu(),)
        if isinstance(value, torch.device) and value.type == "cuda":
            return _own_gpu, ()
        if isinstance(value, type) and value.__module__ == "__main__" and "<locals>" not in value.__qualname__:
            return NotImplemented  # By name, since every process runs the same script.
        return super().reducer_override(value)


def _own_gpu() -> torch.device:
    return torch.device("cuda", torch.cuda.current_device())


def _to_own_gpu(tensor: Tensor) -> Tensor:
    return tensor.to(_own_gpu())
