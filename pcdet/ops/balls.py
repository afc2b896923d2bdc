"""Ball pooling: the points around each query, as rows to transform and then to take the maximum of."""

from typing import Protocol

import torch
from torch import Tensor, nn

from pcdet.ops.ball_query import PointBuckets
from pcdet.ops.cpu.balls import CountedBalls


class Balls(Protocol):
    """Rows that pair a query with a point in its ball.

    A ball that is not full repeats its first point. An empty one has a point with zero offset and features.
    """

    @property
    def counts(self) -> Tensor | None:
        """How many times each row counts, where repeats are left out."""

    def enter(self, features: Tensor, offset_weight: Tensor, norm: nn.BatchNorm1d) -> Tensor:
        """The point's features plus a (width, 3) linear map of its offset, through BatchNorm and ReLU."""

    def maximum(self, rows: Tensor) -> Tensor:
        """(queries, width) from rows that are not negative."""


def find_balls(buckets: PointBuckets, queries: Tensor, radius: float, samples: int) -> Balls:
    """Around (frames, n, 3) queries."""
    flat = queries.flatten(0, 1).contiguous()
    members = flat.new_empty((len(flat), samples), dtype=torch.int32)
    search = queries, *buckets.search_arguments, float(radius)
    if not queries.is_cuda:
        return CountedBalls.find(members, search, buckets.points, flat)
    from pcdet.ops.cuda.balls import PaddedBalls, find_members

    find_members.for_each(len(members), members, *search)
    return PaddedBalls(members, buckets.points, flat)
