"""Comparing runs."""

import logging
from collections.abc import Sequence
from pathlib import Path

from pcdet.active.gathering import gather
from pcdet.active.run_folder import is_run
from pcdet.errors import UserError
from pcdet.reports.comparison.grouping import group_runs
from pcdet.reports.comparison.learning import plot_headline
from pcdet.reports.comparison.sheets import race_rows, result_rows, saving_rows
from pcdet.reports.comparison.writing import save
from pcdet.reports.exports import as_csv
from pcdet.reports.figures import as_pdf, as_png, as_svg, styled
from pcdet.reports.page import Part, Picture, Section, render

logger = logging.getLogger(__name__)


def report(runs: Sequence[Path | str], output: Path | str | None = None, boxes: int | None = None) -> Path:
    """Write report.html and the files beside it, and return the page's path."""
    paths = list(map(Path, runs))
    folder = Path(output) if output else Path("output/report")
    if is_run(folder):
        raise UserError(f"{folder} is a run, which has a report.html of its own. Choose another --output.")
    found, left_out = gather(paths)
    groups, repeats = group_runs(found)
    for one in left_out + repeats:
        logger.warning("Left out %s. %s", one.folder, one.reason)
    if not groups:
        raise UserError("No run has a result yet.")
    texts = {
        "results.csv": as_csv(list(result_rows(groups)), ["strategy", "seed", "round", "frames", "boxes", "map"]),
        "savings.csv": as_csv([row for group in groups for row in saving_rows(group)], ["strategy", "reference"]),
        "savings_by_seed.csv": as_csv([row for group in groups for row in race_rows(group)], ["strategy", "reference"]),
    }
    files, parts = {}, []
    with styled():
        for group in groups:
            figure, stem = plot_headline(group), "map" if group.number == 1 else f"map_group{group.number}"
            files |= {f"{stem}.pdf": as_pdf(figure), f"{stem}.png": as_png(figure)}
            curves = Picture(as_svg(figure), "Mean and standard deviation over seeds.", f"{stem}.pdf")
            parts.append(Part(group.title, [], [Section("Learning curves", [curves])], group.simulated))
    texts["report.html"] = render(parts, [*texts, *files])
    save(files | {name: text.encode() for name, text in texts.items()}, folder)
    return folder / "report.html"
