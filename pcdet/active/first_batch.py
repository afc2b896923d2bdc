"""Choosing unlike frames with no detector and no labels."""

from collections.abc import Sequence

import numpy as np

from pcdet.config.schema import Config
from pcdet.datasets.base import Scans
from pcdet.progress import track
from pcdet.seeding import derive_seed
from pcdet.selection.prototypes import choose_prototypes

_CANDIDATES_PER_PICK = 5
_CELLS = 24


def spread_out(ids: Sequence[str], scans: Scans, config: Config) -> list[str]:
    """Candidates at even steps through the recordings, then one from each cluster of their views from above.

    The steps cover every drive at a cost that does not grow with the pool. The clusters make a long stop count once.
    """
    count = config.active.initial
    steps = np.linspace(0, len(ids) - 1, min(len(ids), _CANDIDATES_PER_PICK * count)).round().astype(int)
    candidates = [ids[step] for step in steps]
    views = np.array(
        [_view(scans.points(one), config.data.range) for one in track(candidates, "Surveying", unit="frame")]
    )
    seen = np.flatnonzero(views.any(axis=1))
    if len(seen) > count:
        rng = np.random.default_rng(derive_seed(config.seed, "initial"))
        picks = seen[choose_prototypes(views[seen], count, "kmedoids", rng)]
    else:
        picks = np.argsort(~views.any(axis=1), kind="stable")[:count]
    return [candidates[pick] for pick in np.sort(picks)]


def _view(points: np.ndarray, limits: Sequence[float]) -> np.ndarray:
    counts, _, _ = np.histogram2d(points[:, 0], points[:, 1], _CELLS, [limits[0::3], limits[1::3]])
    return np.log1p(counts, dtype=np.float32).ravel()
