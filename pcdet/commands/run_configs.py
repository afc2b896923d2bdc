"""Giving a command the data as a run sees it: with its labels, and with the validation frames that it set aside."""

from contextlib import suppress
from pathlib import Path

from pcdet.config.data import CustomConfig
from pcdet.config.layers import look_up
from pcdet.config.schema import Config
from pcdet.config.yaml_text import read_layer
from pcdet.datasets.base import Dataset
from pcdet.datasets.custom import Custom, CustomScans
from pcdet.datasets.custom_format.folder import CloudFolder
from pcdet.datasets.custom_format.store import Imports
from pcdet.errors import UserError
from pcdet.run_files import CONFIG, IMPORTS, VAL_IDS
from pcdet.runs.manifest import Manifest, SplitRecord
from pcdet.runs.migration import read_manifest, read_result
from pcdet.runs.rounds import Purchase, Round, finished_rounds

_CLOUDS_TO_RECOGNISE = 16


def run_config(run: Path, data: Path | str | None = None) -> tuple[Manifest, Config]:
    """A run's settings, with no plugin imported. Its clouds are in `data`, or else where its config.yaml says."""
    manifest = read_manifest(run)
    written = look_up(read_layer(run / CONFIG).settings, ("data", "root")) if (run / CONFIG).exists() else None
    config = manifest.config.changed("data", root=Path(str(data or written or manifest.config.data.root)).expanduser())
    if manifest.asks_people:
        config = config.changed("data", imports=run / IMPORTS)
    return manifest, with_recorded_validation(config, run)


def as_run_sees_it(config: Config, run: Path) -> Config:
    """With the run's labels and its validation frames, if the config is for the run's clouds, wherever they lie."""
    if not isinstance(data := config.data, CustomConfig):
        return config
    manifest = read_manifest(run)
    is_same_place = data.root.resolve() == manifest.config.data.root.resolve()
    if manifest.asks_people and not data.imports and (is_same_place or _holds_clouds_of(run, data)):
        config = config.changed("data", imports=(run / IMPORTS).resolve())
    return with_recorded_validation(config, run)


def with_recorded_validation(config: Config, run: Path) -> Config:
    """The list of validation frames that a run began with may have been written anew since. The run has a copy."""
    listed, recorded = (getattr(one.data, "val_ids", None) for one in (config, read_manifest(run).config))
    if listed and recorded and listed.resolve() == recorded.resolve() and (run / VAL_IDS).is_file():
        return config.changed("data", val_ids=(run / VAL_IDS).resolve())
    return config


def require_recorded_validation(dataset: Dataset, run: Path) -> None:
    """Refuse a validation split that has changed under the run's own settings, and may hold its training frames."""
    manifest = read_manifest(run)
    keys = {"name", "root", "val_ids", "val_last", "split_lists", "val_split", "val_frames", "waymo"}
    if dataset.config.model_dump(include=keys) == manifest.config.data.model_dump(include=keys):
        splits = [dataset.ids("val"), *([dataset.splits["val"]] if isinstance(dataset, Custom) else [])]
        if manifest.validation not in map(SplitRecord.of, splits):
            raise UserError(
                f"The validation frames are no longer those that the run {run} set aside, so it may have trained on "
                "them. Restore the split, or name the frames to score with data.val_ids or data.val_split."
            )


def trained_on(run: Path, config: Config) -> set[str]:
    """The frames of the config's data set that a run has trained on."""
    manifest = read_manifest(run)
    if manifest.config.data.root.resolve() != config.data.root.resolve():
        return set()
    if manifest.command == "train":
        return set(read_result(run, manifest).purchase.ids)
    return {name for index in range(finished_rounds(run)) for name in Purchase.read(Round(run, index).purchase).ids}


def _holds_clouds_of(run: Path, data: CustomConfig) -> bool:
    """Whether the run's clouds have moved there. Other clouds may have the same names."""
    recorded = Imports(run / IMPORTS).clouds
    with suppress(UserError):
        folder = CloudFolder.scan(data.root, data.cloud_folder)
        scans, ids = CustomScans(folder, data), [one for one in recorded if recorded[one] and one in folder.names]
        return any(scans.digest(one) == recorded[one] for one in ids[:: len(ids) // _CLOUDS_TO_RECOGNISE + 1])
    return False
