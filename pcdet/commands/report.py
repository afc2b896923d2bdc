"""Comparing runs."""

import logging
from collections.abc import Sequence
from pathlib import Path

from pcdet.errors import UserError
from pcdet.reports.comparison.document import PAGE, Chapter, compose
from pcdet.reports.comparison.gathering import gather
from pcdet.reports.comparison.grouping import group_runs
from pcdet.reports.comparison.provenance import cautions
from pcdet.reports.comparison.purchases import sample_purchases
from pcdet.runs.outputs import require_outside_runs, writing_into

logger = logging.getLogger(__name__)


def report(runs: Sequence[Path | str], output: Path | str | None = None, boxes: int | None = None) -> Path:
    """Compare runs, or the runs that folders hold, in one page with tables and figures beside it. Returns the page.

    `boxes` is the budget of the main table, in queried boxes. By default it is one that every finished run reaches.
    """
    paths = [Path(runs)] if isinstance(runs, str | Path) else list(map(Path, runs))
    folder = _default_output(paths) if output is None else Path(output)
    require_outside_runs(folder)
    found, left_out = gather(paths)
    groups, repeats = group_runs(found)
    if not groups:
        raise UserError("No run has a result yet." + "".join(f"\n  {one}" for one in left_out))
    chapters = []
    for group in groups:
        warnings = list(cautions(group, groups, [*left_out, *repeats]))
        for warning in warnings:
            logger.warning("%s", warning)
        chapters.append(Chapter(group, warnings, sample_purchases(group), boxes))
    with writing_into(folder, "report") as draft:
        for name, contents in compose(chapters).items():
            (draft / name).write_bytes(contents)
    return folder / PAGE


def _default_output(paths: Sequence[Path]) -> Path:
    """Never among the runs, which may be read-only or in use."""
    return Path("output", "reports", paths[0].resolve().name if len(paths) == 1 else "comparison")
