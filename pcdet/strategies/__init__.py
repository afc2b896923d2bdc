"""Ways to choose the frames worth labelling next.

Configs are checked against the strategy classes, so their modules import torch and the like only once they run.
"""

from pcdet.strategies.base import STRATEGIES, Picks, RankingStrategy, Strategy
from pcdet.strategies.loading import create_strategy

__all__ = ["STRATEGIES", "Picks", "RankingStrategy", "Strategy", "create_strategy"]
