"""Detectors on disk, ours and OpenPCDet's. Loading one never runs code from it."""

import io
import pickle
import warnings
import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from pydantic import ValidationError
from torch import Tensor

from pcdet.config.schema import Config
from pcdet.config.section import Role
from pcdet.config.settings import differences, settings_of
from pcdet.datasets.base import Scans
from pcdet.engine.inputs import InputRecord, require_alike
from pcdet.engine.runtime import Runtime
from pcdet.errors import UserError, judging
from pcdet.files import replacing
from pcdet.interop.openpcdet_weights import translate_weights
from pcdet.models.base import Detector, build_detector
from pcdet.runs.migration import upgrade_checkpoint

FORMAT_VERSION = 2
MAX_BYTES = 4 * 2**30


def snapshot(detector: Detector, trained_input: InputRecord) -> dict[str, Any]:
    """A checkpoint's contents, on the host and apart from the live weights."""
    return {
        "pcdet_format": FORMAT_VERSION,
        "classes": list(detector.classes),
        "model": detector.config.model_dump(mode="json"),
        "input": trained_input.model_dump(mode="json"),
        "weights": host_copy(detector.state_dict()),
    }


def host_copy(tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    copies = {name: tensor.detach().to("cpu", non_blocking=True, copy=True) for name, tensor in tensors.items()}
    for device in {tensor.device for tensor in tensors.values() if tensor.is_cuda}:
        torch.cuda.synchronize(device)
    return copies


def write_checkpoint(path: Path, contents: Mapping[str, Any]) -> None:
    # Through memory, since torch would report a full disk as an obscure RuntimeError.
    buffer = io.BytesIO()
    torch.save(contents, buffer)
    with replacing(path) as scratch:
        scratch.write_bytes(buffer.getbuffer())


def read_checkpoint(path: Path) -> dict[str, Any]:
    try:
        _require_intact(path)
        with path.open("rb") as file, torch.serialization.safe_globals(_numpy_scalars()), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            contents = torch.load(file, map_location="cpu", weights_only=True)
    except UserError:
        raise
    except (FileNotFoundError, IsADirectoryError, NotADirectoryError, PermissionError) as error:
        raise UserError(f"{path}: {error.strerror}. Give the path of a checkpoint (.pth) file.") from None
    except pickle.UnpicklingError:
        raise UserError(
            f"{path} is damaged, or holds more than tensors and numbers, so that loading it could run code. "
            "Use a checkpoint as pcdet or OpenPCDet wrote it."
        ) from None
    except Exception:  # Bad bytes can make an unpickler raise anything.
        raise UserError(f"{path} is cut short, damaged or not a checkpoint. Copy or download it again.") from None
    if not isinstance(contents, dict) or not contents.keys() & {"pcdet_format", "model_state"}:
        raise UserError(f"{path} was written by neither pcdet nor OpenPCDet (it has no 'model_state').")
    if (
        not isinstance(version := contents.get("pcdet_format", FORMAT_VERSION), int)
        or not 1 <= version <= FORMAT_VERSION
    ):
        raise UserError(
            f"{path}: its format is {version!r:.20}, but this pcdet reads up to {FORMAT_VERSION}. Upgrade pcdet."
        )
    return upgrade_checkpoint(contents) if version == 1 else contents


def load_detector(
    config: Config, path: Path, runtime: Runtime, scans: Scans | None = None, ids: Sequence[str] = ()
) -> Detector:
    """The detector of `config` with a checkpoint's weights, on the runtime's device and in eval mode.

    Given the frames that it is wanted for, it refuses those that are unlike its training's.
    """
    contents = read_checkpoint(Path(path))
    detector = build_detector(config)
    restore_weights(detector, contents, config, path)
    if scans is not None and config.data.judge:
        record = contents.get("input") if "pcdet_format" in contents else None
        with judging():
            require_alike(InputRecord.model_validate(record) if record else None, config, scans, ids, path)
    return detector.place(runtime.device, runtime.dtype).eval()


def restore_weights(detector: Detector, contents: Mapping[str, Any], config: Config, path: Path) -> None:
    expected = detector.state_dict()
    try:
        if "pcdet_format" in contents:
            _require_same_detector(contents, config)
            weights = checked_tensors(contents.get("weights"))
        elif "levelling.height" in expected:
            raise UserError("OpenPCDet's detectors do not level the ground. Set model.level_ground=false.")
        else:
            weights = translate_weights(
                checked_tensors(contents["model_state"]), expected=expected, config=detector.config
            )
        for name in sorted(expected.keys() | weights.keys()):
            found, wanted = (tuple(each[name].shape) if name in each else "absent" for each in (weights, expected))
            if found != wanted:
                raise UserError(f"'{name}' is {found} here, but {wanted} in the model. Use the config that trained it.")
        require_finite(weights)
    except UserError as error:
        raise UserError(f"{path}: {error}") from None
    detector.load_state_dict(weights)


def require_finite(weights: Mapping[str, Tensor]) -> None:
    for name in sorted(weights):
        if not weights[name].isfinite().all():
            raise UserError(f"'{name}' is not finite. The file is damaged, or its training diverged.")


def _require_same_detector(contents: Mapping[str, Any], config: Config) -> None:
    settings = config.model_dump()
    try:
        given = InputRecord.model_validate(contents["input"]) if contents.get("input") else None
        settings["data"] |= {"classes": contents.get("classes")} | (
            {"point_columns": given.point_columns} if given else {}
        )
        trained = Config.model_validate(settings | {"model": contents.get("model")})
        changes = [
            str(one) for one in differences(settings_of(trained), settings_of(config)) if Role.WEIGHTS in one.role
        ]
    except (ValidationError, AttributeError):
        raise UserError("its record of classes and model settings is damaged. Copy it again.") from None
    if given and given.heights != (heights := (config.data.range[2], config.data.range[5])):
        changes.append(f"the heights of data.range: {list(given.heights)} -> {list(heights)}")
    if listed := "".join(f"\n  {line}" for line in changes[:8]):
        raise UserError(f"it was trained with other settings:{listed}\nUse the config.yaml of the run that wrote it.")


def checked_tensors(state: object) -> dict[str, Tensor]:
    if not isinstance(state, dict) or not all(
        isinstance(name, str) and isinstance(value, Tensor) and value.layout == torch.strided and not value.is_meta
        for name, value in state.items()
    ):
        raise UserError("its weights are not a dictionary of tensors. Use a checkpoint as it was written.")
    # A stride of 0 lets a few bytes stand for a tensor of any size.
    if sum(tensor.nbytes for tensor in state.values()) > MAX_BYTES:
        raise UserError(f"its weights are more than {MAX_BYTES >> 30} GiB, the limit for a checkpoint.")
    return state


def _require_intact(path: Path) -> None:
    """torch checks neither what its archive unpacks to, nor its checksums. Its older format has no archive."""
    if not zipfile.is_zipfile(path):
        return
    with zipfile.ZipFile(path) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
            raise UserError(f"{path} holds more than {MAX_BYTES >> 30} GiB, the limit for a checkpoint.")
        # torch reads no other methods, and Python puts no bound on what they unpack at once.
        methods = {member.compress_type for member in archive.infolist()}
        if not methods <= {zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED} or archive.testzip():
            raise zipfile.BadZipFile


def _numpy_scalars() -> list[Any]:
    """OpenPCDet's optimiser state holds these, under the module names of NumPy 1 or 2."""
    scalar = np.float64(0).__reduce__()[0]
    names = [(scalar, f"numpy.{core}.multiarray.scalar") for core in ("core", "_core")]
    return [*names, np.dtype, *(type(np.dtype(kind)) for kind in ("f4", "f8", "i4", "i8"))]
