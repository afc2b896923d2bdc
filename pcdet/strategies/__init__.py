"""Ways to choose the frames worth labelling next.

Configs are checked against the strategy classes, so their modules import torch and the like only once they run.
"""

from pcdet.strategies.base import BoxStrategy, Picks, RankingStrategy, Signal, Strategy, create_strategy

__all__ = ["BoxStrategy", "Picks", "RankingStrategy", "Signal", "Strategy", "create_strategy"]
