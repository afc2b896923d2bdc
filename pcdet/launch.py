"""What this process was started with: its place among torchrun's processes, and its cores."""

import os
from typing import NamedTuple, Self

from pcdet.errors import UserError


class Place(NamedTuple):
    rank: int = 0
    """Process 0 leads, and the others follow."""
    size: int = 1
    local_rank: int = 0
    """This is the process's number on its own machine."""
    local_size: int = 1

    @classmethod
    def here(cls) -> Self:
        if "RANK" not in os.environ or "WORLD_SIZE" not in os.environ:
            return cls()
        names = "RANK", "WORLD_SIZE", "LOCAL_RANK", "LOCAL_WORLD_SIZE"
        values = [os.environ.get(name, str(default)) for name, default in zip(names, cls(), strict=True)]
        if all(map(str.isdecimal, values)):
            place = cls(*map(int, values))
            if place.rank < place.size and place.local_size:
                return place
        given = " ".join(map("{}={}".format, names, values))
        raise UserError(f"The environment's {given} describe no process. Unset them, or leave them to torchrun.")


def core_count() -> int:
    """Those that this process may use, which a scheduler can make fewer than the machine's."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
