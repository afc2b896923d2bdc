"""A whole report, from top to bottom."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from matplotlib.figure import Figure

from pcdet.config.loading import dump_config
from pcdet.reports.comparison import bought, provenance, sheets, standings
from pcdet.reports.comparison.learning import MAX_CLASSES, MAX_LEVELS, plot_classes, plot_headline
from pcdet.reports.comparison.provenance import metric_notes
from pcdet.reports.comparison.published import PaperProtocol, nearest_protocol
from pcdet.reports.comparison.runs import Group, Variant
from pcdet.reports.comparison.savings import savings_blocks
from pcdet.reports.figures import as_pdf, as_png, as_svg, styled
from pcdet.reports.measures import COST, FRAMES, Budget
from pcdet.reports.page import Block, Listing, Note, PagePart, PageSection, Picture, render
from pcdet.reports.tables import Table, as_latex, as_markdown

PAGE = "report.html"

_POINTS = (
    "A point is one round's mean over seeds, with ± one standard deviation of AP around it. "
    "A hollow one lacks some seeds."
)


@dataclass(frozen=True)
class Chapter:
    """One group's part of a report."""

    group: Group
    warnings: Sequence[Note]
    samples: Mapping[Variant, bought.Purchases | str]
    """Or why there is none."""
    boxes: int | None

    @cached_property
    def protocol(self) -> PaperProtocol | None:
        return nearest_protocol(self.group)

    @cached_property
    def budgets(self) -> tuple[Budget, Budget]:
        boxes = (
            standings.default_budget(self.group, self.protocol)
            if self.boxes is None
            else Budget(self.group.cost.unit, self.boxes)
        )
        return boxes, standings.last_common_frames(self.group)

    def sections(self) -> list[PageSection]:
        group = self.group
        blocks: dict[str, Iterator[Block] | Sequence[Block]] = {"Results": self._results()}
        if group.variants and group.scored_classes:
            blocks |= {"Boxes saved": savings_blocks(group), "Classes": self._classes()}
        if group.variants:
            blocks |= {"What was bought": self._bought(), "Time": [provenance.time_table(group)]}
        blocks["Protocol"] = provenance.departure_blocks(group, self.protocol)
        tables = provenance.differences_table(group), provenance.versions_table(group)
        settings = Listing(f"All settings of {group.runs[0].folder}", dump_config(group.config))
        blocks["Runs"] = [*filter(None, tables), provenance.run_listing(group), settings]
        return [PageSection(title, list(content)) for title, content in blocks.items()]

    def _results(self) -> Iterator[Block]:
        group, (boxes, frames) = self.group, self.budgets
        if not group.scored_classes:
            yield Note("No round is scored, since the validation frames have no labelled boxes.")
            return
        if group.variants:
            figure = plot_headline(group)
            picture = self._picture(
                "map", figure, f"The class mean of {group.metric.description}. {_POINTS} {group.cost.method}"
            )
            yield replace(picture, files={**picture.files, self._name("map", "png"): as_png(figure)})
        for budget in (boxes, frames) if group.variants else (boxes,):
            yield standings.main_table(group, budget, self.protocol)
        if not group.variants and group.metric.levels:
            yield standings.level_table(group, boxes)
        yield from standings.published_tables(group, self.protocol)
        yield from metric_notes(group)

    def _classes(self) -> Iterator[Block]:
        for cost in self.group.cost, FRAMES:
            caption = (
                f"AP by class and {self.group.metric.aspect}, against {cost.label.lower()}. {_POINTS} {cost.method}"
            )
            yield self._picture(f"ap_by_{cost.unit}", plot_classes(self.group, cost), caption)
        if len(self.group.scored_classes) > MAX_CLASSES or len(self.group.metric.plotted) > MAX_LEVELS:
            yield Note(f"The figures have room for {MAX_CLASSES} classes and {MAX_LEVELS} ranges. The table has all.")
        if self.group.metric.levels:
            yield standings.level_table(self.group, self.budgets[0])

    def _bought(self) -> Iterator[Block]:
        group = self.group
        yield self._picture("class_balance", bought.plot_balance(group), "Each strategy's queried boxes, by class.")
        yield bought.balance_table(group)
        if group.cost is COST:
            yield bought.regions_table(group)
        if reasons := dict.fromkeys(reason for reason in self.samples.values() if isinstance(reason, str)):
            yield Note("Point densities and pictures need the data, and some could not be read:", list(reasons), True)
        if samples := {variant: one for variant, one in self.samples.items() if isinstance(one, bought.Purchases)}:
            most = max(len(sample.frames) for sample in samples.values())
            caption = (
                f"Point density in the true boxes of up to {most} queried frames for each strategy: the median, the "
                "quartiles, and the 5th and 95th percentiles. The number of boxes is on the right."
            )
            yield self._picture("point_density", bought.plot_densities(group, samples), caption)
            caption = "One seed's first picks, from above and with their true boxes. Each has its round and its id."
            yield self._picture("picked_frames", bought.plot_thumbnails(group, samples), caption)

    def _picture(self, stem: str, figure: Figure, caption: str) -> Picture:
        return Picture(as_svg(figure), caption, {self._name(stem, "pdf"): as_pdf(figure)})

    def _name(self, stem: str, suffix: str) -> str:
        return f"{stem}{f'_group_{self.group.number}' * (self.group.number > 1)}.{suffix}"


def compose(chapters: Sequence[Chapter]) -> dict[str, bytes]:
    """Every file of the report, by name."""
    groups = [chapter.group for chapter in chapters]
    parts = []
    with styled():
        for chapter in chapters:
            group = chapter.group
            lead = [Note(group.description), *chapter.warnings]
            title = f"Group {group.number}: " * (len(groups) > 1) + group.title
            parts.append(PagePart(title, lead, chapter.sections(), group.simulated))
    texts = sheets.csv_files(groups, [chapter.budgets for chapter in chapters])
    tables = [_on_its_own(table, part) for part in parts for table in part.blocks(Table)]
    texts["tables.md"] = "\n".join(map(as_markdown, tables))
    texts["tables.tex"] = "\n".join(
        ["% These need \\usepackage{booktabs}.", *(as_latex(one) for one in tables if not one.prose)]
    )
    files = {name: text.encode() for name, text in texts.items()}
    files |= {name: data for part in parts for picture in part.blocks(Picture) for name, data in picture.files.items()}
    return files | {PAGE: render(parts, list(files)).encode()}


def _on_its_own(table: Table, part: PagePart) -> Table:
    """Away from the page, its title must say what it is of."""
    return replace(table, title=f"{table.title} ({part.title})")
