"""What a study has done, or would do."""

import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from pcdet.config.yaml_text import format_yaml
from pcdet.studies.progress import describe_round
from pcdet.studies.runs import StudyRun


@dataclass(frozen=True)
class StudyResult:
    folder: Path
    runs: Sequence[StudyRun]
    dry_run: bool = False
    failures: Mapping[str, str] = field(default_factory=dict)
    """The cause of each, by the run's name."""
    report: Path | None = None

    def table(self) -> str:
        width = max(len(run.name) for run in self.runs)
        lines = [f"{run.name:{width}}  {_planned(run) if self.dry_run else self._reached(run)}" for run in self.runs]
        if self.dry_run:
            return "\n".join([*lines, "", f"{len(self.runs)} run(s), in {self.folder}"])
        for run in self.runs:
            if cause := self.failures.get(run.name):
                lines += ["", f"{run.name} failed. Its log is {run.log}", textwrap.indent(cause, "  ")]
        ending = f"The report is {self.report}" if self.report else f"Results are in {self.folder}"
        return "\n".join([*lines, "", ending])

    def _reached(self, run: StudyRun) -> str:
        if run.name in self.failures:
            return "failed"
        if not run.results():
            return "deleted"
        return f"finished at {describe_round(run, run.results() - 1)}" if run.has_rounds else "finished"


def _planned(run: StudyRun) -> str:
    config, active = run.config, run.config.active
    length = f"{config.train.epochs} epochs" + (f" or {steps} steps" if (steps := config.train.max_steps) else "")
    length = f"{config.train.steps} steps" if config.train.steps else length
    work = f"{config.model.name}, all labels, {length}"
    if run.has_rounds:
        options = (format_yaml({name: value}).strip() for name, value in active.strategy.options.items())
        frames = f"{active.initial} + {active.rounds} × {active.per_round} {active.unit}"
        frames += f" up to {active.box_budget} boxes" if active.box_budget else ""
        work = ", ".join([config.model.name, frames, length, active.strategy.name, *options])
    return work + (" (finished)" if run.is_finished() else " (begun)" if run.folder.exists() else "")
