"""Learning curves."""

import io
import warnings

import matplotlib
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from pcdet.reports.summary import RunSummary

_STYLE = {
    "svg.fonttype": "none",
    "svg.hashsalt": "pcdet",
    "text.parse_math": False,  # A class's name is text, whatever it holds.
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "grid.color": "#e5e7eb",
    "legend.frameon": False,
    # Okabe and Ito's colours, which the colour-blind can tell apart.
    "axes.prop_cycle": "cycler(color=['#0072b2', '#d55e00', '#009e73', '#cc79a7', '#e69f00', '#56b4e9'])",
}


def learning_curves(summary: RunSummary) -> str:
    """An `<svg>` element of AP against boxes and against frames, per class and on average."""
    rounds, classes = summary.rounds, list(summary.last.class_ap)
    costs = {"Labelled boxes": [one.boxes for one in rounds], "Labelled frames": [one.frames for one in rounds]}
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph")  # The browser supplies the fonts.
        figure = Figure(figsize=(9.6, 3.9))
        panels = figure.subplots(1, 2, sharey=True)
        figure.subplots_adjust(left=0.06, right=0.99, bottom=0.13, top=0.87, wspace=0.07)
        for panel, (cost, spent) in zip(panels, costs.items(), strict=True):
            lines = panel.plot(spent, [one.mean_ap for one in rounds], "o-", color="#111827", linewidth=2.2, zorder=3)
            for name in classes:
                lines += panel.plot(spent, [one.class_ap[name] for one in rounds], "o-", linewidth=1.2, markersize=4)
            for line in lines:
                line.set_clip_on(False)
            panel.set_xlabel(f"{cost}, the initial set included")
            panel.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
        panels[0].set(ylabel="AP (%)", ylim=(0, max(1, panels[0].get_ylim()[1])))
        figure.legend(lines, ["Mean", *classes], loc="upper center", ncols=min(7, len(lines)))
        svg = io.StringIO()
        figure.savefig(svg, format="svg", metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"]))
    return "<svg" + svg.getvalue().partition("<svg")[2]
