"""What a strategy is: a name, typed options and a way to pick. Subclassing registers it."""

from __future__ import annotations

import inspect
import logging
import math
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import Flag, auto
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

import numpy as np
from pydantic import Field, ValidationError

from pcdet.config.layers import STRATEGY
from pcdet.config.problems import Problems, type_problems
from pcdet.config.section import Section, keys_of, register
from pcdet.errors import UserError
from pcdet.plugins import load_plugins
from pcdet.registry import STRATEGIES
from pcdet.selection.ranking import top_k

if TYPE_CHECKING:
    from torch import Tensor

    from pcdet.config.schema import Config
    from pcdet.strategies.box_pool import BoxPool
    from pcdet.strategies.pool import LabelledSet, Pool
    from pcdet.strategies.view import View

logger = logging.getLogger(__name__)

_SPARE_FRAMES = 2
"""The best frames may hold fewer boxes than most, so this many times as many are chosen."""


class Signal(Flag):
    """What a view can offer. A detector gives all of these, and a folder of predictions only the first."""

    NONE = 0
    DETECTIONS = auto()
    CLASS_LOGITS = auto()
    EMBEDDINGS = auto()
    DROPOUT_PASSES = auto()
    GRADIENTS = auto()
    LOSSES = auto()


class Stage(NamedTuple):
    name: str
    survivors: np.ndarray


@dataclass(frozen=True, eq=False)
class Picks:
    """A strategy's answer. Frames are given by their positions in the pool, and boxes by theirs in `pool.boxes`."""

    positions: np.ndarray | Sequence[int]
    """The best comes first. If there are too few, random frames make up the number."""
    scores: np.ndarray | Sequence[float] | None = None
    """One for each pick, for `selection.csv`. NaN stands for no score."""
    stages: tuple[Stage, ...] = ()


class Strategy(Section):
    """Picks a batch of frames. Its fields are its options, set under `active.strategy`."""

    name: ClassVar[str] = "unnamed"

    @classmethod
    def __pydantic_init_subclass__(cls, **kwargs: Any) -> None:
        register(cls, STRATEGIES)

    @classmethod
    def from_config(cls, config: Config) -> Self:
        """A new instance, with its options checked."""
        if inspect.isabstract(cls):
            missing = " and ".join(sorted(cls.__abstractmethods__))
            raise UserError(f"Strategy '{cls.name}' is incomplete. Give {cls.__name__} the method {missing}.")
        try:
            strategy = cls.model_validate(config.active.strategy.options)
        except ValidationError as error:
            problems = type_problems(error, keys_of(cls, STRATEGY), STRATEGY)
            raise Problems(replace(found, text=f"for '{cls.name}', {found.text}") for found in problems) from None
        strategy.check(config)
        return strategy

    @property
    def needs(self) -> Signal:
        """The signals that it reads. A source that lacks one is refused before any frame is scanned."""
        return Signal.DETECTIONS

    def check(self, config: Config) -> None:
        """Raise `UserError` if the options cannot work with the rest of the config."""

    def fit(self, labelled: LabelledSet, rng: np.random.Generator) -> None:
        """Learn from the labelled frames, of which there may be none. Keep the result in an attribute `_like_this`."""

    @abstractmethod
    def select(self, pool: Pool, labelled: LabelledSet, count: int, rng: np.random.Generator) -> Picks: ...

    def select_boxes(self, pool: BoxPool, labelled: LabelledSet, count: int, rng: np.random.Generator) -> Picks:
        """With `active.unit: boxes`, pick positions in `pool.boxes`. By default, they are those of the best frames."""
        frames = np.unique(pool.boxes.frames)
        wanted = min(len(frames), math.ceil(_SPARE_FRAMES * count * len(frames) / len(pool.boxes.frames)))
        best = frames[np.asarray(self.select(pool.subset(frames), labelled, wanted, rng).positions, int)]
        return Picks([row for frame in best for row in np.flatnonzero(pool.boxes.frames == frame).tolist()])


class RankingStrategy(Strategy):
    """Scores each frame on its own, and picks the best."""

    lowest_first: ClassVar[bool] = False

    @abstractmethod
    def score(self, view: View) -> Tensor:
        """(frames,). A frame that scores NaN goes last."""

    def select(self, pool: Pool, labelled: LabelledSet, count: int, rng: np.random.Generator) -> Picks:
        return self._best(pool.map(self.score), count)

    def _best(self, scores: np.ndarray, count: int) -> Picks:
        scores = scores.astype(float)
        if scores.ndim != 1:
            raise UserError(f"Strategy '{self.name}' must score each frame with one number, not {scores.shape[1:]}.")
        best = top_k(-scores if self.lowest_first else scores, count)
        if unscored := np.isnan(scores[best]).sum():
            logger.warning("%s fell back to random order for %d frames that it could not score.", self.name, unscored)
        return Picks(best, scores[best])


class BoxStrategy(RankingStrategy):
    """Scores each detection on its own. Where frames are bought, a frame has the mean score of its detections."""

    @abstractmethod
    def score_boxes(self, view: View) -> Tensor:
        """(frames, R). Only the rows that are detections count."""

    def score(self, view: View) -> Tensor:
        return view.mean_over_detections(self.score_boxes(view))

    def select_boxes(self, pool: BoxPool, labelled: LabelledSet, count: int, rng: np.random.Generator) -> Picks:
        return self._best(pool.map_boxes(self.score_boxes), count)


class DropoutStrategy(Strategy):
    """Compares several passes of the detector's head."""

    passes: int = Field(5, ge=2)
    """The head runs so many times with dropout on."""

    @property
    def needs(self) -> Signal:
        return Signal.DETECTIONS | Signal.DROPOUT_PASSES

    def check(self, config: Config) -> None:
        if Signal.DROPOUT_PASSES in self.needs and config.model.dropout == 0:
            raise UserError(
                f"Strategy '{self.name}' compares dropout passes, which are all alike when model.dropout is 0. "
                "Set model.dropout, for example to 0.3."
            )


def create_strategy(config: Config) -> Strategy:
    load_plugins(config.plugins)
    return STRATEGIES[config.active.strategy.name].from_config(config)


def signals_needed(strategy: Strategy, config: Config) -> Signal:
    """Regions lie around detections, whoever picks among them."""
    return strategy.needs | (Signal.DETECTIONS if config.active.unit == "boxes" else Signal.NONE)
