"""Taking annotators' labels into a run."""

import os
import shlex
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from pcdet.active.claiming import with_fitted_range
from pcdet.annotation.exchange import is_package, read_export
from pcdet.annotation.returns import ImportRules, Verdict, with_known_classes, with_known_ids
from pcdet.annotation.tool import ReturnedFrame
from pcdet.commands.run_configs import run_config
from pcdet.config.data import CustomConfig
from pcdet.config.layers import look_up
from pcdet.config.schema import Config
from pcdet.config.yaml_text import format_yaml, read_layer
from pcdet.datasets.custom import Custom
from pcdet.datasets.custom_format.boxes import packed
from pcdet.datasets.custom_format.conventions import require_fit
from pcdet.datasets.custom_format.store import Imports, packaged_clouds
from pcdet.errors import UserError, sample_of
from pcdet.files import write_text
from pcdet.run_files import CONFIG, IMPORTS, is_run, run_around
from pcdet.runs.folder import locked
from pcdet.runs.waiting import resume_command


@dataclass(frozen=True)
class Receipt:
    run: Path
    verdicts: Mapping[str, Verdict]
    """Each frame of the export has a verdict."""
    skipped: tuple[str, ...]
    """This import has given these frames up."""
    pending: tuple[str, ...]
    """The frames that the run has asked for, and still lacks."""
    folder: Path | None
    """Where the import is kept, if it changed anything."""
    resume: str
    """This command goes on with the run."""

    def table(self) -> str:
        groups = {kind.value: [one for one, verdict in self.verdicts.items() if verdict is kind] for kind in Verdict}
        groups |= {"skipped for good": list(self.skipped), "still pending": list(self.pending)}
        lines = [f"{len(ids):,} frame(s) ({sample_of(ids)}) {fate}." for fate, ids in groups.items() if ids]
        if self.folder is None:
            return "\n".join([*lines, "Nothing has changed."])
        go_on = "Import more, or go on without the pending frames" if self.pending else "Next"
        return "\n".join([*lines, f"Kept in {self.folder}. {go_on}: {self.resume}"])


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
    data: Path | str | None = None,
    dry_run: bool = False,
) -> Receipt:
    """Add a tool's export, or another run's imports, to `run`. All of it is checked before anything is written."""
    run = Path(run)
    if export is None and not skip:
        raise UserError("Nothing to import. Give the folder or zip that the tool exported, or frames to --skip.")
    config, dataset = _open_run(run, data, skip)
    store, imports = dataset.store, dataset.store.imports
    known = set(dataset.folder.names)
    if unknown := sorted(
        set(skip).difference(known, imports.asked, imports.files, imports.skipped, dataset.splits["val"])
    ):
        raise UserError(f"--skip: {run} has no frame {sample_of(unknown)}. Use the ids of its selection.csv files.")

    # What comes out of another run was drawn on that run's clouds, and its packages hold that run's pre-labels.
    sender = run_around(Path(export)) if export is not None else None
    theirs = Imports(sender / IMPORTS) if sender else imports
    frames, lists_untouched, skipped_there = _read(Path(export), run, theirs) if export is not None else ([], False, [])
    given_up = {*skip, *(known.intersection(skipped_there) - set(imports.files) if not only else ())}
    frames = [
        frame for frame in with_known_ids(frames, known, set(only), Path(export or run)) if frame.id not in given_up
    ]
    frames = with_known_classes(frames, config.data.classes, rename or {}, ignore)
    ids = [frame.id for frame in frames]
    for each in imports, theirs:
        store.require_same_clouds(ids, each.clouds, each)
    if export is not None and not sender and is_package(Path(export)):
        store.require_same_clouds(ids, packaged_clouds(Path(export)), f"the package {export}")
    rules = ImportRules(store, imports.prelabels | theirs.prelabels, accept_unchanged, accept_empty, overrule)
    verdicts = {frame.id: rules.verdict(frame, lists_untouched) for frame in frames}

    taken = {frame.id: frame.boxes for frame in frames if verdicts[frame.id].is_taken}
    if export is not None and not overrule:
        remedy = "Export them in a form that pcdet reads as meant, or add --overrule if they are right."
        require_fit(
            list(taken), dataset.scans.stored_points, lambda one: packed(taken[one]).geometry, (), export, remedy
        )
    skipped, folder = tuple(sorted(given_up - imports.skipped)), None
    if (taken or skipped) and not dry_run:
        for frame_id in taken:
            dataset.scans.digest(frame_id)  # A cloud that cannot be read must stop the import before it is written.
        folder = imports.append(os.fsencode(export or "").decode(errors="replace"), taken, skipped)
        store.remember(list(taken))
        _widen_range(run, config, dataset)
    resume = resume_command(run, config.plugins) + (f" --data {shlex.quote(str(data))}" if data else "")
    pending = tuple(frame_id for frame_id in store.pending() if frame_id not in taken and frame_id not in given_up)
    return Receipt(run, verdicts, skipped, pending, folder, resume)


def _open_run(run: Path, data: Path | str | None, skip: Sequence[str]) -> tuple[Config, Custom]:
    """The run may be in use."""
    if not is_run(run):
        raise UserError(f"{run} is not a pcdet run. Give the --output of `pcdet train-active`, then the export.")
    manifest, config = run_config(run, data)
    if not (manifest.asks_people and isinstance(config.data, CustomConfig)):
        raise UserError(
            f"{run} is a run that asks for no labels. Only `pcdet train-active` does, on data that `pcdet init` "
            "has set up, with data.labelled_by_people on."
        )
    return config, Custom(config.data, given_up=skip)


def _widen_range(run: Path, config: Config, dataset: Custom) -> None:
    """Show in config.yaml the range that the run will train with. If the run is in use, it sees to that itself."""
    settings = dict(read_layer(run / CONFIG).settings) if (run / CONFIG).exists() else {}
    fitted = with_fitted_range(config, dataset, run).data.range
    if fitted != config.data.range and look_up(settings, ("data", "range")) == list(config.data.range):
        with suppress(UserError), locked(run):
            settings["data"] |= {"range": list(fitted), "provisional_range": list(fitted)}
            write_text(run / CONFIG, format_yaml(settings))


def _read(export: Path, run: Path, theirs: Imports) -> tuple[list[ReturnedFrame], bool, list[str]]:
    """The frames, whether untouched ones are among them, and those that another run has skipped."""
    if not is_run(export):
        tool, frames = read_export(export)
        return frames, tool.lists_untouched_frames, []
    if export.samefile(run):
        raise UserError(f"{export} is the run itself. Give a tool's export, or a package such as round_0/for_text.")
    ids = [frame_id for frame_id in theirs.files if frame_id not in theirs.skipped]
    return [ReturnedFrame(one, theirs.versions(one)[-1], export) for one in ids], False, sorted(theirs.skipped)
