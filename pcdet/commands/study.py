"""Strategies, or variants of one, over several seeds."""

import logging
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from pcdet.commands.configs import read_with_overrides
from pcdet.config.inheritance import find_config
from pcdet.config.loading import resolve
from pcdet.errors import UserError
from pcdet.launch import Place
from pcdet.studies.planning import plan_study

if TYPE_CHECKING:
    from pcdet.studies.result import StudyResult

logger = logging.getLogger(__name__)


def study(
    source: str | Path,
    output: Path | str,
    strategies: Sequence[str] = (),
    seeds: Sequence[int] = (),
    overrides: Sequence[str] = (),
    jobs: int | None = None,
    dry_run: bool = False,
) -> "StudyResult":
    """Run what the config's `study` section lists, or the given strategies and seeds, then write the report.

    Called again, it resumes. A run that fails stops no other, and is named in the result's `failures`.
    """
    if Place.here().size > 1:
        raise UserError("A study gives each GPU a run of its own. Start it without torchrun.")
    if jobs is not None and jobs < 1:
        raise UserError(f"jobs is {jobs}, but should be at least 1.")
    output, path = Path(output), find_config(source)
    files, parsed = read_with_overrides(path, overrides)
    plan = plan_study(files, parsed, partial(resolve, files), strategies, seeds, output)

    from pcdet.studies.result import StudyResult

    if dry_run:
        return StudyResult(output, plan.runs, dry_run=True)
    from pcdet.studies.scheduling import running

    with running(plan, output, jobs) as failures:
        return StudyResult(output, plan.runs, failures=failures, report=_report(output, failures))


def _report(output: Path, failures: Mapping[str, str]) -> Path | None:
    from pcdet.commands.report import report

    try:
        return report([output], output)
    except UserError as error:
        if not failures:
            raise
        logger.warning("No report was written: %s", error)
        return None
