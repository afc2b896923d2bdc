"""Taking annotators' labels into a run."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from pcdet.active.holdings import Holdings
from pcdet.active.ledger import Ledger
from pcdet.active.requests import read_prelabels, read_requests
from pcdet.active.returns import Judge, Verdict, with_known_classes, with_known_ids
from pcdet.active.run_folder import read_people_run
from pcdet.datasets import open_dataset
from pcdet.datasets.ids import sample_of
from pcdet.errors import UserError
from pcdet.interop.annotations.base import ReturnedFrame
from pcdet.interop.annotations.exchange import read_export
from pcdet.reports.waiting import resume_command
from pcdet.run_files import is_run


@dataclass(frozen=True)
class Receipt:
    run: Path
    verdicts: Mapping[str, Verdict]
    """Of each frame in the export."""
    skipped: tuple[str, ...]
    """By this import."""
    pending: tuple[str, ...]
    """The frames that the run has asked for, and still lacks."""
    folder: Path | None
    """Where the import is kept, if it changed anything."""

    def table(self) -> str:
        groups = {kind.value: [one for one, verdict in self.verdicts.items() if verdict is kind] for kind in Verdict}
        groups |= {"skipped for good": list(self.skipped), "still pending": list(self.pending)}
        lines = [f"{len(ids):,} frame(s) ({sample_of(ids)}) {fate}." for fate, ids in groups.items() if ids]
        if self.folder is None:
            return "\n".join([*lines, "Nothing has changed."])
        go_on = "Import more, or go on without the pending frames" if self.pending else "Next"
        return "\n".join([*lines, f"Kept in {self.folder}. {go_on}: {resume_command(self.run)}"])


def import_labels(
    run: Path | str,
    export: Path | str | None = None,
    *,
    only: Sequence[str] = (),
    skip: Sequence[str] = (),
    rename: Mapping[str, str] | None = None,
    ignore: Sequence[str] = (),
    accept_unchanged: bool = False,
    accept_empty: bool = False,
    overrule: bool = False,
) -> Receipt:
    """Add a tool's export, or another run's imports, to `run`. All of it is checked before anything is written."""
    run = Path(run)
    if export is None and not skip:
        raise UserError("Nothing to import. Give the folder or zip that the tool exported, or frames to --skip.")
    data = read_people_run(run).data
    dataset, ledger = open_dataset(data), Ledger.read(run)
    asked = [frame_id for request in read_requests(run) for frame_id in request.ids]
    known = {*dataset.ids("train"), *dataset.ids("val")}
    if unknown := sorted(set(skip).difference(known, asked, ledger.versions, ledger.skipped)):
        raise UserError(f"--skip: {run} has no frame {sample_of(unknown)}. Use the ids of its selection.csv files.")

    frames, lists_untouched, skipped_there = _read(Path(export), run) if export is not None else ([], False, [])
    given_up = {*skip, *(known.intersection(skipped_there) - set(ledger.versions) if not only else ())}
    frames = [frame for frame in with_known_ids(frames, known, set(only)) if frame.id not in given_up]
    frames = with_known_classes(frames, data.classes, rename or {}, ignore)
    # Another run's package holds that run's pre-labels.
    senders = [run, *filter(is_run, Path(export or run).resolve().parents)]
    prelabels = {frame_id: boxes for sender in senders for frame_id, boxes in read_prelabels(sender).items()}
    judge = Judge(dataset, ledger, prelabels, accept_unchanged, accept_empty, overrule)
    verdicts = {frame.id: judge.verdict(frame, lists_untouched) for frame in frames}

    taken = {frame.id: frame.boxes for frame in frames if verdicts[frame.id].is_taken}
    skipped = tuple(sorted(given_up - ledger.skipped))
    holdings, settled = Holdings(dataset, ledger), {*taken, *skipped, *ledger.skipped}
    pending = tuple(frame_id for frame_id in asked if frame_id not in settled and not holdings.has_labels(frame_id))
    folder = ledger.append(str(export or ""), taken, skipped) if taken or skipped else None
    return Receipt(run, verdicts, skipped, pending, folder)


def _read(export: Path, run: Path) -> tuple[list[ReturnedFrame], bool, list[str]]:
    """The frames, whether untouched ones are among them, and those that another run has skipped."""
    if not is_run(export):
        tool, frames = read_export(export)
        return frames, tool.lists_untouched_frames, []
    if export.samefile(run):
        raise UserError(f"{export} is the run itself. Give a tool's export, or a package such as round_0/for_text.")
    other = Ledger.read(export)
    frames = [ReturnedFrame(frame_id, boxes, export) for frame_id, boxes in other.current().items()]
    return frames, False, sorted(other.skipped)
