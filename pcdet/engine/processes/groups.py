"""The connections between the processes. They are made once, and last until the process ends."""

import atexit
from datetime import timedelta
from functools import cache
from typing import NamedTuple

import torch
import torch.distributed as dist

from pcdet.errors import UserError

_TO_START = timedelta(minutes=10)
_TO_ANSWER = timedelta(minutes=30)
_TO_WORK = timedelta(days=365)
"""Work may take any time. It is the roll call that notices a failure."""


class Groups(NamedTuple):
    jobs: dist.ProcessGroup
    roll_call: dist.ProcessGroup


@cache
def join() -> Groups:
    try:
        if not dist.is_initialized():
            dist.init_process_group("gloo", timeout=_TO_START)
            atexit.register(leave)
        return Groups(dist.new_group(timeout=_TO_WORK, backend="gloo"), dist.new_group(None, _TO_ANSWER, "gloo"))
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
