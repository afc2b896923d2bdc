"""What a strategy is: a name, typed options and a way to pick. Subclassing registers it."""

from __future__ import annotations

import logging
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import numpy as np
from pydantic import Field

from pcdet.config.section import Section
from pcdet.errors import UserError
from pcdet.registry import Registry
from pcdet.selection.ranking import top_k

if TYPE_CHECKING:
    from torch import Tensor

    from pcdet.config.schema import Config
    from pcdet.strategies.pool import LabelledSet, Pool
    from pcdet.strategies.view import View

log = logging.getLogger(__name__)

BUILT_IN = (
    *("random", "entropy", "llal", "coreset", "badge", "mc_mi", "mc_reg", "ltc", "consensus"),
    *("crb", "stone", "bait", "kecor", "ddfh", "thrift"),
)
STRATEGIES: Registry[Strategy] = Registry("strategy", __package__, BUILT_IN)


class Stage(NamedTuple):
    name: str
    survivors: np.ndarray


@dataclass(frozen=True, eq=False)
class Picks:
    """A strategy's answer. Frames are given by their positions in the pool."""

    positions: np.ndarray | Sequence[int]
    """Best first. If there are too few, random frames make up the number."""
    scores: np.ndarray | Sequence[float] | None = None
    """One for each pick, for `selection.csv`. NaN stands for no score."""
    stages: tuple[Stage, ...] = ()


class Strategy(Section):
    """Picks a batch of frames. Its fields are its options, set under `active.strategy`."""

    name: ClassVar[str] = "unnamed"

    @classmethod
    def __pydantic_init_subclass__(cls, **kwargs: Any) -> None:
        if "name" in cls.model_fields:
            raise UserError(f"{cls.__name__}: write name = '...' without an annotation, which would make it an option.")
        if "name" in vars(cls):
            STRATEGIES.add(cls.name, cls)

    @property
    def needs_detector(self) -> bool:
        return True

    def check(self, config: Config) -> None:
        """Raise `UserError` if the options cannot work with the rest of the config."""

    def fit(self, labelled: LabelledSet, rng: np.random.Generator) -> None:
        """Learn from the labelled frames, of which there may be none. Keep the result in an attribute `_like_this`."""

    @abstractmethod
    def select(self, pool: Pool, labelled: LabelledSet, count: int, rng: np.random.Generator) -> Picks: ...


class RankingStrategy(Strategy):
    """Scores each frame on its own, and picks the best."""

    lowest_first: ClassVar[bool] = False

    @abstractmethod
    def score(self, view: View) -> Tensor:
        """(frames,). A frame that scores NaN goes last."""

    def select(self, pool: Pool, labelled: LabelledSet, count: int, rng: np.random.Generator) -> Picks:
        scores = pool.map(self.score).astype(float)
        if scores.ndim != 1:
            raise UserError(f"Strategy '{self.name}' must score each frame with one number, not {scores.shape[1:]}.")
        best = top_k(-scores if self.lowest_first else scores, count)
        if unscored := np.isnan(scores[best]).sum():
            log.warning("%s fell back to random order for %d frames that it could not score.", self.name, unscored)
        return Picks(best, scores[best])


class DropoutStrategy(Strategy):
    """Compares several passes of the detector's head."""

    passes: int = Field(5, ge=2)
    """Of the head, with dropout on."""

    @property
    def needs_dropout(self) -> bool:
        return True

    def check(self, config: Config) -> None:
        if self.needs_dropout and config.model.dropout == 0:
            raise UserError(
                f"Strategy '{self.name}' compares dropout passes, which are all alike when model.dropout is 0. "
                "Set model.dropout, for example to 0.3."
            )
