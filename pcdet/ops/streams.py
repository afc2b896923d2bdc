"""Work that overlaps with other work on a GPU."""

from collections.abc import Callable
from functools import cache

import torch
from torch import Tensor

_side_stream = cache(torch.cuda.Stream)


def start_aside(work: Callable[[], Tensor], device: torch.device) -> Callable[[], Tensor]:
    """Returns a function that gives the result. On a GPU, the work starts now, in a stream of its own."""
    if device.type != "cuda":
        return work
    main, side = torch.cuda.current_stream(device), _side_stream(device)
    side.wait_stream(main)
    with torch.cuda.stream(side):
        result = work()

    def finish() -> Tensor:
        main.wait_stream(side)
        return result

    return finish
