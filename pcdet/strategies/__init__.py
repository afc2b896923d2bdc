"""Ways to choose the frames worth labelling next.

Configs are checked against the strategy classes, so their modules import torch and the like only once they run.
"""

from pcdet.strategies.base import Picks, RankingStrategy, Signal, Strategy, create_strategy

__all__ = ["Picks", "RankingStrategy", "Signal", "Strategy", "create_strategy"]
