"""Noticing that frames have changed under a run, whose weights and scores would then be stale."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Self

import numpy as np

from pcdet.errors import UserError, sample_of
from pcdet.records import Record
from pcdet.runs.rounds import digest_of
from pcdet.structures.boxes import Labels

TRAINING, VALIDATION = "training_data.json", "validation_data.json"
MAX_SCANS = 256
"""Of a larger set, no more than these are read, at even steps."""


class Fingerprint(Record):
    label_digest: str
    scans: dict[str, tuple[float, ...]]
    """The number of points, and their mean x, y and z. No digest, since another machine may crop a point more."""

    @classmethod
    def of(cls, labelled: Mapping[str, Labels], read_points: Callable[[str], np.ndarray]) -> Self:
        ids = sorted(labelled)[:: len(labelled) // MAX_SCANS + 1]
        return cls(label_digest=digest_of(labelled), scans={one: _outline(read_points(one)) for one in ids})

    def change_since(self, earlier: Self) -> str | None:
        if self.label_digest != earlier.label_digest:
            return "labels"
        both = sorted(self.scans.keys() & earlier.scans.keys())
        changed = [one for one in both if not np.allclose(self.scans[one], earlier.scans[one], rtol=1e-3, atol=0.02)]
        return f"scans ({sample_of(changed)})" if changed else None


def require_unchanged(
    path: Path, labelled: Mapping[str, Labels], read_points: Callable[[str], np.ndarray], is_used: bool
) -> None:
    """Keep the frames' fingerprint in `path`. Once they are used in a result, they must stay true to it."""
    now = Fingerprint.of(labelled, read_points)
    if not (is_used and path.exists()):
        now.write(path)
    elif change := now.change_since(Fingerprint.read(path)):
        raise UserError(
            f"The {path.stem.removesuffix('_data')} frames of {path.parent} have other {change} than it used. "
            f"Restore them, or choose another --output. To keep the results so far all the same, delete {path}."
        )


def _outline(points: np.ndarray) -> tuple[float, ...]:
    centre = points[:, :3].sum(axis=0, dtype=float) / max(1, len(points))
    return len(points), *centre.round(3).tolist()
