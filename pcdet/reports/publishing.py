"""The files in which a run shows its results."""

from contextlib import closing
from dataclasses import replace
from itertools import starmap
from pathlib import Path

from pcdet.config.loading import dump_config
from pcdet.files import write_text
from pcdet.reports.figures import INK, Line, Look, Panel, Point, as_svg, nth_look, plot_curves, styled
from pcdet.reports.measures import COST, FRAMES, Measure, box_cost, class_ap, mean_ap, metric_of
from pcdet.reports.page import Listing, Note, PagePart, PageSection, Picture, render
from pcdet.reports.summary import RunSummary
from pcdet.reports.tables import as_csv
from pcdet.runs.events import EventLog


def publish(summary: RunSummary, folder: Path) -> None:
    """Write `rounds.csv`, `report.html` and the rounds' TensorBoard curves, each whole."""
    rows = list(map(summary.figures, summary.rounds))
    write_text(folder / "rounds.csv", as_csv(rows))
    write_text(folder / "report.html", render_page(summary))
    with closing(EventLog(folder / "tensorboard", history=())) as events:
        for index, row in enumerate(rows):
            figures = {name: value for name, value in row.items() if name != "round" and value is not None}
            events.add(index, {f"rounds/{name}": value for name, value in figures.items()})


def render_page(summary: RunSummary) -> str:
    config = summary.config
    note = COST.method if summary.buys_boxes else "Queried frames and boxes leave out the initial set."
    rounds = replace(summary.rounds_table(), title="", note=note)
    sections = [
        PageSection("Learning curve", [_learning_curve(summary)]),
        PageSection("Rounds", [rounds, *(Note(f"Note: {note}") for note in summary.notes)]),
        PageSection("Budget", [Note("", summary.budget_notes()), summary.labels_table()]),
        PageSection("Time", [replace(summary.time_table(), title=""), Listing("Settings", dump_config(config))]),
    ]
    lead = Note(f"Data set {config.data.name}, seed {config.seed}. {summary.latest_line()}")
    return render(
        [PagePart(f"{config.active.strategy.name} on {config.model.name}", [lead], sections, summary.simulated)]
    )


def _learning_curve(summary: RunSummary) -> Picture | Note:
    if not summary.last.class_ap:
        return Note("No round is scored, since the validation frames have no labelled boxes.")
    measures: list[tuple[str, Look, Measure]] = [("Mean", Look(INK, "o", width=1.8), mean_ap)]
    measures += [(name, nth_look(index), class_ap(name)) for index, name in enumerate(summary.last.class_ap)]
    panels = []
    for cost in box_cost([summary]), FRAMES:
        lines = [
            Line(name, look, list(starmap(Point, cost.curve(summary, measure).points)))
            for name, look, measure in measures
        ]
        panels.append(Panel(lines, cost.label, "AP (%)"))
    with styled():
        svg = as_svg(plot_curves([panels], row_height=2, simulated=summary.simulated))
    start = "a pretrained checkpoint" if summary.config.train.pretrained else "scratch"
    metric = metric_of(summary.last.metrics, summary.config.data.classes).description
    return Picture(
        svg, f"Each detector is trained from {start}. Its score is {metric} on {summary.val_frames:,} frames."
    )
