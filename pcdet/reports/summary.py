"""What a run has bought and reached, round by round."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from pcdet.config.schema import Config
from pcdet.files import read_text
from pcdet.reports.tables import Table, duration, share
from pcdet.runs.manifest import Manifest
from pcdet.runs.migration import read_result
from pcdet.runs.rounds import Outcome, Purchase, Round, Rows, read_metrics
from pcdet.runs.selection import NOTES
from pcdet.runs.waiting import Waiting

_HALF_SCORED = "The validation labels have changed, and some rounds are not scored on them yet. Resume the run."


@dataclass(frozen=True)
class RoundSummary:
    """Counts are running totals, the initial set included. AP is in percent."""

    index: int
    frames: int
    class_boxes: tuple[int, ...]
    class_frames: tuple[int, ...]
    """The frames that hold each class."""
    mean_ap: float | None
    """It is None if there was nothing to score."""
    class_ap: Mapping[str, float]
    """Only the classes that the data set's metric scores have an AP."""
    seconds: Mapping[str, float]
    """Each stage took so long, in this round alone."""
    metrics: Mapping[str, float] = field(default_factory=dict)
    """Every AP figure, by its key in metrics.json."""
    ids: tuple[str, ...] = ()
    """The frames that this round added, in selection order."""
    label_digest: str = ""
    validation_digest: str = ""
    selection_notes: tuple[str, ...] = ()
    """The strategy gave these warnings as it chose the round's frames."""
    regions: int = 0
    empty_regions: int = 0
    asked: Mapping[str, Rows] = field(default_factory=dict)
    """Each frame that this round bought only parts of has those regions."""

    @classmethod
    def read(cls, folder: Path, index: int, purchase: Purchase, outcome: Outcome, seconds: Mapping[str, float]) -> Self:
        notes = read_text(folder / NOTES).splitlines() if (folder / NOTES).exists() else []
        return cls(
            *(index, purchase.frames, purchase.boxes, purchase.frames_with, outcome.mean_ap, outcome.class_ap, seconds),
            metrics=read_metrics(folder) if outcome.class_ap else {},
            ids=purchase.ids,
            label_digest=purchase.label_digest,
            validation_digest=outcome.validation_digest,
            selection_notes=tuple(notes),
            regions=purchase.regions,
            empty_regions=purchase.empty_regions,
            asked=purchase.asked,
        )

    @property
    def boxes(self) -> int:
        return sum(self.class_boxes)


@dataclass(frozen=True)
class RunSummary:
    """Here, "queried" means bought after the initial set."""

    config: Config
    rounds: tuple[RoundSummary, ...]
    train_frames: int
    val_frames: int
    simulated: bool
    ap_notes: tuple[str, ...] = ()
    """What the metric says of its own figures."""
    waiting: Waiting | None = None
    """The frames that people have yet to label. If round 0 waits for them, there are no rounds."""

    @property
    def last(self) -> RoundSummary:
        return self.rounds[-1]

    @property
    def notes(self) -> list[str]:
        """What the metric says of its figures, and the strategy of its picks."""
        rounds: dict[str, list[str]] = {}
        for one in self.rounds:
            for note in one.selection_notes:
                rounds.setdefault(note, []).append(str(one.index))
        return [*self.ap_notes, *(f"In round {', '.join(indices)}: {note}" for note, indices in rounds.items())]

    @property
    def finished(self) -> bool:
        return self._spent_boxes or self._emptied_pool or self.last.index >= self.config.active.rounds

    @property
    def buys_boxes(self) -> bool:
        return self.config.active.unit == "boxes"

    @property
    def _emptied_pool(self) -> bool:
        return self.last.frames == self.train_frames and not self.last.regions

    @property
    def _spent_boxes(self) -> bool:
        return 0 < (self.config.active.box_budget or 0) <= self._charged(self.last)

    def cost(self, upto: RoundSummary) -> float:
        """The initial boxes count too."""
        cost = self.config.active.cost(upto.boxes, upto.empty_regions)
        return cost if cost % 1 else int(cost)

    def _charged(self, upto: RoundSummary) -> float:
        return self.config.active.charged(self.cost(self.rounds[0]), self.cost(upto))

    def queried_frames(self, upto: RoundSummary) -> int:
        return upto.frames - self.rounds[0].frames

    def queried_boxes(self, upto: RoundSummary) -> int:
        return sum(self.queried_class_boxes(upto))

    def queried_class_boxes(self, upto: RoundSummary) -> list[int]:
        return [now - initial for now, initial in zip(upto.class_boxes, self.rounds[0].class_boxes, strict=True)]

    def overshoot(self, upto: RoundSummary) -> float:
        budget = self.config.active.box_budget
        return max(0, self._charged(upto) - budget) if budget else 0

    def figures(self, one: RoundSummary) -> dict[str, float | None]:
        """A row of rounds.csv."""
        classes = self.config.data.classes
        return {
            "round": one.index,
            "frames": one.frames,
            "boxes": one.boxes if one.class_boxes else None,
            "map": None if one.mean_ap is None else round(one.mean_ap, 4),
            "queried_frames": self.queried_frames(one),
            "queried_boxes": self.queried_boxes(one),
            "overshoot": self.overshoot(one),
            **{f"boxes_{name}": count for name, count in zip(classes, one.class_boxes, strict=False)},
            **{f"queried_boxes_{name}": n for name, n in zip(classes, self.queried_class_boxes(one), strict=False)},
            **{f"ap_{name}": round(ap, 4) for name, ap in one.class_ap.items()},
            "cost": self.cost(one) if one.class_boxes else None,
            "regions": one.regions,
            "empty_regions": one.empty_regions,
        }

    def latest_line(self) -> str:
        last = self.last
        score = "not scored" if last.mean_ap is None else f"mAP {last.mean_ap:.2f}"
        regions = f" and {last.regions:,} regions, a cost of {self.cost(last):,}" * bool(last.regions)
        return f"Round {last.index}: {last.frames:,} frames, {last.boxes:,} boxes{regions}, {score}."

    def table(self) -> str:
        """The rounds, the labels, the budget and what to do next, as text."""
        next_steps = [str(self.waiting)] if self.waiting else []
        if not self.rounds:
            return "".join(next_steps)
        notes = [*self.budget_notes(), *(f"Note: {note}" for note in self.notes)]
        return "\n\n".join([str(self.rounds_table()), str(self.labels_table()), "\n".join(notes), *next_steps])

    def rounds_table(self) -> Table:
        scored = list(self.last.class_ap)
        header = ["Round", "Frames", "Boxes", "Queried frames", "Queried boxes"]
        if self.buys_boxes:
            header = ["Round", "Frames opened", "Boxes", "Regions", "Empty regions", "Cost"]
        rows = []
        for one in self.rounds:
            queried, regions = (self.queried_frames(one), self.queried_boxes(one)), (one.regions, one.empty_regions)
            counts = [one.index, one.frames, one.boxes, *((*regions, self.cost(one)) if self.buys_boxes else queried)]
            aps = [*(one.class_ap.get(name) for name in scored), one.mean_ap]
            rows.append([*(f"{count:,}" for count in counts), *("-" if ap is None else f"{ap:.2f}" for ap in aps)])
        return Table("Rounds", [*header, *(f"{name} AP" for name in scored), "mAP"], rows)

    def labels_table(self) -> Table:
        last, queried = self.last, self.queried_class_boxes(self.last)
        columns = (self.config.data.classes, last.class_frames, self.rounds[0].class_boxes, queried, last.class_boxes)
        rows = [
            [name, share(frames, last.frames), f"{initial:,}", share(added, sum(queried)), share(total, last.boxes)]
            for name, frames, initial, added, total in zip(*columns, strict=True)
        ]
        return Table("Labels bought", ["Class", "Frames with it", "Initial boxes", "Queried boxes", "All boxes"], rows)

    def time_table(self) -> Table:
        stages = list(self.last.seconds)
        seconds = {str(one.index): list(one.seconds.values()) for one in self.rounds}
        seconds["All"] = [sum(one.seconds[stage] for one in self.rounds) for stage in stages]
        rows = [[name, *map(duration, [*spent, sum(spent)])] for name, spent in seconds.items()]
        return Table("Time", ["Round", *map(str.capitalize, stages), "Total"], rows)

    def budget_notes(self) -> list[str]:
        active, last = self.config.active, self.last
        frames, boxes = self.queried_frames(last), self.queried_boxes(last)
        notes = [
            f"Labelled {share(last.frames, self.train_frames)} training frames, which hold {last.boxes:,} boxes.",
            f"Queried after the initial set: {frames:,} frames, {boxes:,} boxes.",
        ]
        if self.buys_boxes:
            notes[0] = (
                f"Opened {share(last.frames, self.train_frames)} training frames. They gave {last.boxes:,} boxes, and "
                f"{share(last.empty_regions, last.regions)} regions were empty, so the cost is {self.cost(last):,}."
            )
        elif active.rounds:
            notes.append(f"Frame budget: used {share(frames, active.rounds * active.per_round)}.")
        if active.box_budget:
            used = share(math.ceil(self._charged(last)), active.box_budget)
            notes.append(f"Box budget: used {used}; overshoot {self.overshoot(last):,}.")
        if self._spent_boxes:
            pick = "region" if self.buys_boxes else "frame"
            notes.append(f"Stopped because the box budget is reached. The {pick} that crossed it is kept.")
        elif self._emptied_pool:
            notes.append("Stopped because the pool is empty.")
        elif not self.finished:
            notes.append(f"Unfinished: round {last.index} of {active.rounds} is done.")
        return notes


def summarise(run: Path, manifest: Manifest, rounds: int) -> RunSummary:
    """The first `rounds` rounds, which are finished. A run of `train` counts as one round."""
    summaries = []
    notes: tuple[str, ...] = ()
    if manifest.command == "train":
        result = read_result(run, manifest)
        summaries, notes = [RoundSummary.read(run, 0, result.purchase, result.outcome, {})], result.outcome.notes
    else:
        outcomes = [Outcome.read(Round(run, index).outcome) for index in range(rounds)]
        for index, outcome in enumerate(outcomes):
            # Rounds are scored again from the first on, so one that differs from it is on an earlier validation set.
            if outcome.validation_digest == outcomes[0].validation_digest:
                notes = outcome.notes
            else:
                outcome, notes = Outcome.unscored(), (*dict.fromkeys([*notes, _HALF_SCORED]),)
            this = Round(run, index)
            purchase, seconds = Purchase.read(this.purchase), this.seconds().model_dump()
            summaries.append(RoundSummary.read(this.folder, index, purchase, outcome, seconds))
    frames = manifest.train.frames if manifest.train else 0, manifest.validation.frames
    return RunSummary(manifest.config, tuple(summaries), *frames, bool(manifest.simulated), notes)
