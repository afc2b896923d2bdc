"""Opening what any release has stored. All that is known of earlier formats is here.

Nothing is written: a run takes on today's format when it next resumes, and imported labels stay as they are.
"""

import re
from collections.abc import Mapping
from pathlib import Path
from statistics import fmean
from typing import Any

from pydantic import ValidationError

from pcdet.config.loading import without_foreign_keys
from pcdet.config.schema import Config
from pcdet.config.yaml_text import read_layer
from pcdet.errors import UserError
from pcdet.records import Version, format_of
from pcdet.run_files import CONFIG, MANIFEST
from pcdet.runs.manifest import FORMAT_VERSION, Command, Manifest, SplitRecord, file_digests, simulation_in
from pcdet.runs.rounds import RESULT, Outcome, Purchase, Result, Round, read_metrics

_WEIGHT_NAMES = {
    "sparse.": "encoder.sparse.",
    "bev.": "backbone.",
    "anchor_head.": "dense_head.",
    "keypoints.": "roi_head.pooling.keypoints.",
    "roi_pooling.": "roi_head.pooling.grid.",
}
_HEADLINES = ("_3d/moderate_R40", "_L2/AP", "_3d/all")


class _Manifest1(Version):
    command: Command
    train_ids: str
    val_ids: str


def read_manifest(run: Path) -> Manifest:
    """This imports no plugin."""
    if format_of(run / MANIFEST, FORMAT_VERSION) == FORMAT_VERSION:
        return Manifest.read(run / MANIFEST)
    old = _Manifest1.read(run / MANIFEST)
    try:
        config = Config.model_validate(without_foreign_keys(read_layer(run / CONFIG).settings))
    except ValidationError:
        raise UserError(f"{run / CONFIG} is damaged. Restore it, or choose another --output.") from None
    simulation = simulation_in(config.data.root)
    simulated = (config.data.name == "simulated" or None) if simulation is None else bool(simulation)
    if outcome := _first_outcome(run):  # What the run saw outranks what its data folder holds today.
        simulated = "The data is simulated." in outcome.notes
    return Manifest(
        format_version=FORMAT_VERSION,
        command=old.command,
        config=config,
        train=_split(old.train_ids),
        validation=_split(old.val_ids) or SplitRecord.of([]),
        simulated=simulated,
        simulation=simulation,
        digests=file_digests(config),
    )


def has_every_key(run: Path) -> bool:
    """In format 1, a run's config.yaml had the keys of every data set and detector."""
    return format_of(run / MANIFEST, FORMAT_VERSION) == 1


def read_result(run: Path, manifest: Manifest) -> Result:
    """The result of a finished run of `train`. Release 0.1.0 kept its metrics alone, and no count of its boxes."""
    if (run / RESULT).exists():
        return Result.read(run / RESULT)
    metrics = {key.lower(): value for key, value in read_metrics(run).items()}
    keys = ((name, f"{name}{headline}".lower()) for name in manifest.config.data.classes for headline in _HEADLINES)
    class_ap = {name: metrics[key] for name, key in keys if key in metrics}
    mean_ap = fmean(class_ap.values()) if class_ap else None
    frames = manifest.train.frames if manifest.train else 0
    return Result(
        purchase=Purchase(ids=(), frames=frames, boxes=(), frames_with=(), label_digest=""),
        outcome=Outcome(mean_ap=mean_ap, class_ap=class_ap, notes=(), validation_digest=""),
    )


def upgrade_study(contents: Mapping[str, Any]) -> dict[str, Any]:
    """The contents of a study.json, given those of format 1."""
    common = Config.model_validate(without_foreign_keys(contents["common"]))
    return {"format_version": 2, "common": common, "digests": file_digests(common)}


def upgrade_checkpoint(contents: Mapping[str, Any]) -> dict[str, Any]:
    """From format 1, whose detectors were not made of parts, and which kept no record of their input."""
    upgraded = {**contents, "pcdet_format": 2, "input": None}
    upgraded["model"] = without_foreign_keys({"model": contents.get("model")})["model"]
    for key in "weights", "optimiser":
        if isinstance(tensors := contents.get(key), dict):
            upgraded[key] = {_weight_name(name): tensor for name, tensor in tensors.items()}
    return upgraded


def _weight_name(name: Any) -> Any:
    old = next((prefix for prefix in _WEIGHT_NAMES if isinstance(name, str) and name.startswith(prefix)), None)
    return _WEIGHT_NAMES[old] + name.removeprefix(old) if old else name


def _split(sentence: str) -> SplitRecord | None:
    found = re.fullmatch(r"(\d{1,12}) ids with digest (\w+)", sentence)
    return SplitRecord(frames=int(found[1]), digest=found[2]) if found else None


def _first_outcome(run: Path) -> Outcome | None:
    if (run / RESULT).exists():
        return Result.read(run / RESULT).outcome
    return Outcome.read(path) if (path := Round(run, 0).outcome).exists() else None
