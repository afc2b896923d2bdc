"""Taking annotators' labels into a run."""

import os
import shlex
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from pydantic import ValidationError

from pcdet.active.claiming import with_fitted_range
from pcdet.annotation.answers import judge
from pcdet.annotation.classes import ClassMap, names_in_packages, tool_names, with_known_classes
from pcdet.annotation.exchange import read_export
from pcdet.annotation.package import PackageRecord, is_package, package_records
from pcdet.annotation.returns import FrameFinder, ImportRules, Verdict, require_upright, with_known_ids
from pcdet.annotation.tool import BoxesByFrame, ReturnedFrame, Tool
from pcdet.commands.run_configs import run_config
from pcdet.config.data import CustomConfig
from pcdet.config.layers import look_up
from pcdet.config.problems import refuse, type_problems
from pcdet.config.schema import ActiveConfig, Config
from pcdet.config.yaml_text import format_yaml, read_layer
from pcdet.datasets.conventions import require_fit
from pcdet.datasets.custom import Custom
from pcdet.datasets.custom_format.boxes import REGION, packed
from pcdet.datasets.custom_format.regions import open_regions
from pcdet.datasets.custom_format.store import Imports, packaged_clouds
from pcdet.datasets.readings import parse_reading
from pcdet.errors import UserError, judging, sample_of
from pcdet.files import write_text
from pcdet.run_files import CONFIG, IMPORTS, is_run, run_around
from pcdet.runs.folder import locked
from pcdet.runs.waiting import resume_command

_OVER_PAID_LABELS = [
    kind.value for kind in (Verdict.CORRECTED, Verdict.DIFFERENT, Verdict.UNTOUCHED, Verdict.EMPTIED, Verdict.OUTDATED)
]


@dataclass(frozen=True)
class Receipt:
    run: Path
    verdicts: Mapping[str, Verdict]
    """Each frame of the export has a verdict."""
    box_counts: Mapping[str, tuple[int, int]]
    """Each frame that had other labels has the number of their boxes, and then that of the export's."""
    skipped: tuple[str, ...]
    """This import has given these frames up."""
    pending: tuple[str, ...]
    """The frames that the run has asked for, and still lacks."""
    folder: Path | None
    """Where the import is kept, if it changed anything."""
    resume: str
    """This command goes on with the run."""
    is_dry_run: bool = False

    def table(self) -> str:
        groups = {kind.value: [one for one, verdict in self.verdicts.items() if verdict is kind] for kind in Verdict}
        groups |= {"skipped for good": list(self.skipped), "still pending": list(self.pending)}
        lines = [
            f"{len(ids):,} frame(s) ({sample_of(ids)}) {fate}."
            + (self._exchange(ids) if fate in _OVER_PAID_LABELS else "")
            for fate, ids in groups.items()
            if ids
        ]
        if self.is_dry_run:
            return "\n".join(["This is what the import would do:", *lines, "Nothing has changed."])
        if self.folder is None:
            return "\n".join([*lines, "Nothing has changed."])
        go_on = "Import more, or go on without the pending frames" if self.pending else "Next"
        return "\n".join([*lines, f"Kept in {self.folder}. {go_on}: {self.resume}"])

    def _exchange(self, ids: Sequence[str]) -> str:
        old, new = map(sum, zip(*(self.box_counts[one] for one in ids), strict=True))
        return f" The export has {new:,} box(es) in place of their {old:,}."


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
    replace: bool = False,
    overrule: bool = False,
    data: Path | str | None = None,
    dry_run: bool = False,
    label_conventions: str = "",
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
    path = Path(export or run)
    records = package_records(run, *([sender] if sender else []), path)
    tool, frames, skipped_there = _read(path, run, theirs, known, only) if export is not None else (None, [], [])
    given_up = {*skip, *(known.intersection(skipped_there) - set(imports.files) if not only else ())}
    frames = [frame for frame in with_known_ids(frames, known, set(only), path) if frame.id not in given_up]
    ids = [frame.id for frame in frames]
    meanings = _meanings(ids, tool, records, names_in_packages(config), _class_map(run, config))
    frames = with_known_classes(frames, (*config.data.classes, REGION), meanings, rename or {}, ignore)
    for each in imports, theirs:
        store.require_same_clouds(ids, each.clouds, each)
    if tool and not sender and is_package(path):
        clouds = packaged_clouds(path)
        sent = {one: clouds[stem] for one in ids for stem in (one, tool.file_stem(one)) if stem in clouds}
        store.require_same_clouds(ids, sent, f"the package {export}")

    prelabels: list[BoxesByFrame] = [imports.prelabels, theirs.prelabels]
    prelabels += [record.prelabels for record in records]
    rules = ImportRules(store, prelabels, accept_unchanged, accept_empty, replace, overrule)
    frames = [rules.converted(frame, parse_reading(label_conventions)) for frame in frames]
    judged = [
        judge(rules.with_kept_attributes(one), rules, bool(tool and tool.lists_untouched_frames)) for one in frames
    ]
    frames, verdicts = [frame for frame, _ in judged], {frame.id: verdict for frame, verdict in judged}
    box_counts = {
        frame.id: (len(rules.paid(frame.id) or ()), len(frame.boxes))
        for frame in frames
        if verdicts[frame.id].value in _OVER_PAID_LABELS
    }

    taken = {frame.id: frame.boxes for frame in frames if verdicts[frame.id].is_taken}
    if export is not None and not overrule:
        require_upright(frame for frame in frames if frame.id in taken)
        remedy = "Say so with --label-conventions '{}'." if not label_conventions else "Check --label-conventions."
        with judging("add --overrule") if config.data.judge else suppress(UserError):
            require_fit(
                list(taken), dataset.scans.stored_points, lambda one: packed(taken[one]).objects, (), export, remedy
            )
    skipped, folder = tuple(sorted(given_up - imports.skipped)), None
    if (taken or skipped) and not dry_run:
        for frame_id in taken:
            dataset.scans.digest(frame_id)  # A cloud that cannot be read must stop the import before it is written.
        folder = imports.append(os.fsencode(export or "").decode(errors="replace"), taken, skipped, overrule)
        store.remember(list(taken))
        _widen_range(run, config, dataset)
    resume = resume_command(run, config.plugins) + (f" --data {shlex.quote(str(data))}" if data else "")
    answered = {one for one, boxes in taken.items() if not open_regions(imports.prelabels.get(one, ()), boxes)}
    pending = tuple(frame_id for frame_id in store.pending() if frame_id not in answered and frame_id not in given_up)
    return Receipt(run, verdicts, box_counts, skipped, pending, folder, resume, dry_run)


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


def _read(
    export: Path, run: Path, theirs: Imports, known: Collection[str], only: Collection[str]
) -> tuple[Tool | None, list[ReturnedFrame], list[str]]:
    """The tool that wrote the export, unless it is another run; its frames; and those that such a run has skipped."""
    if not is_run(export):
        find, wanted = FrameFinder(known, export), set(only or known)
        return *read_export(export, lambda frame: find(frame) in wanted), []
    if export.samefile(run):
        raise UserError(f"{export} is the run itself. Give a tool's export, or a package such as round_0/for_text.")
    ids = [frame_id for frame_id in theirs.files if frame_id not in theirs.skipped]
    return None, [ReturnedFrame(one, theirs.versions(one)[-1], export) for one in ids], sorted(theirs.skipped)


def _class_map(run: Path, config: Config) -> ClassMap:
    """An import is where a missing name shows, so an edit to the run's config.yaml counts at once."""
    layers = [read_layer(run / CONFIG)] if (run / CONFIG).exists() else []
    if not layers or (written := look_up(layers[0].settings, ("active", "tool_classes"))) is None:
        return config.active.tool_classes
    try:
        active = ActiveConfig.model_validate({"tool_classes": written})
    except ValidationError as error:
        refuse(type_problems(error, [], ("active",)), layers)
    refuse(active.problems(config.data), layers)
    return active.tool_classes


def _meanings(
    ids: Sequence[str], tool: Tool | None, records: Sequence[PackageRecord], classes: Sequence[str], given: ClassMap
) -> dict[str, dict[str, str]]:
    """For each frame, the class that each name stands for. The names that the frame went out under come first."""
    usual = {other: name for name, others in given.items() for other in others}
    if tool is None:
        return dict.fromkeys(ids, usual)
    usual |= {other: name for name, other in tool_names(tool, classes, given).items()}
    sent = {one: record.classes for record in records if record.tool == tool.name for one in record.prelabels}
    return {one: usual | sent.get(one, {}) for one in ids}
