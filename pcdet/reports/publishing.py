"""The files in which a run shows its results."""

import csv
import io
from contextlib import closing
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from pcdet.config.loading import dump_config
from pcdet.files import write_text
from pcdet.reports.curves import learning_curves
from pcdet.reports.events import EventLog
from pcdet.reports.summary import RoundSummary, RunSummary


def publish(summary: RunSummary, folder: Path) -> None:
    """Write `rounds.csv`, `report.html` and the rounds' TensorBoard curves, each whole."""
    rows = [_figures(summary, one) for one in summary.rounds]
    write_text(folder / "rounds.csv", _as_csv(rows))
    write_text(folder / "report.html", render_page(summary))
    with closing(EventLog(folder / "tensorboard", history=())) as events:
        for index, row in enumerate(rows):
            figures = {name: value for name, value in row.items() if name != "round" and value is not None}
            events.add(index, {f"rounds/{name}": value for name, value in figures.items()})


def render_page(summary: RunSummary) -> str:
    """One page that needs no other file and no network."""
    templates = Environment(loader=PackageLoader("pcdet", "reports"), autoescape=True, undefined=StrictUndefined)
    page = templates.get_template("report.html.jinja")
    curves = learning_curves(summary) if summary.last.class_ap else None
    return page.render(run=summary, curves=curves, settings=dump_config(summary.config))


def _figures(summary: RunSummary, one: RoundSummary) -> dict[str, float | None]:
    classes = summary.config.data.classes
    return {
        "round": one.index,
        "frames": one.frames,
        "boxes": one.boxes,
        "map": None if one.mean_ap is None else round(one.mean_ap, 4),
        "queried_frames": summary.queried_frames(one),
        "queried_boxes": summary.queried_boxes(one),
        "overshoot": summary.overshoot(one),
        **{f"boxes_{name}": count for name, count in zip(classes, one.class_boxes, strict=True)},
        **{f"queried_boxes_{name}": n for name, n in zip(classes, summary.queried_class_boxes(one), strict=True)},
        **{f"ap_{name}": round(ap, 4) for name, ap in one.class_ap.items()},
    }


def _as_csv(rows: list[dict[str, float | None]]) -> str:
    text = io.StringIO()
    writer = csv.DictWriter(text, rows[0], lineterminator="\n")
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()
