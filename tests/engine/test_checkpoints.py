import pickle
import zipfile

import numpy as np
import pytest
import torch

from pcdet import load_config
from pcdet.engine import checkpoints
from pcdet.engine.checkpoints import load_detector, read_checkpoint, write_checkpoint
from pcdet.engine.runtime import Runtime
from pcdet.errors import UserError
from pcdet.models.base import build_detector
from tests.fixtures.configs import tiny_config, untrained_snapshot

CPU = Runtime(torch.device("cpu"), torch.float32, batch_size=1, workers=0)


def configure(*overrides, model="second_iou"):
    return tiny_config(model, "unused", *overrides)


@pytest.fixture
def saved(tmp_path):
    write_checkpoint(tmp_path / "saved.pth", untrained_snapshot(build_detector(configure("seed=5"))))
    return tmp_path / "saved.pth"


def test_weights_come_back_under_other_test_settings(saved):
    detector = load_detector(configure("model.min_score=0.4", "model.proposals.keep=7"), saved, CPU)
    torch.testing.assert_close(detector.state_dict(), build_detector(configure("seed=5")).state_dict(), rtol=0, atol=0)
    assert not detector.training


@pytest.mark.parametrize(
    ("model", "overrides", "named"),
    [
        ("second_iou", ["data.classes=[Cyclist, Pedestrian, Car]"], "data.classes"),
        ("second_iou", ["model.anchors.Car.size=[5, 2, 2]"], "model.anchors.Car.size"),
        ("second", [], "model.name: second_iou -> second"),
    ],
)
def test_another_detector_is_refused_by_setting(saved, model, overrides, named):
    with pytest.raises(UserError, match=f"(?s)saved.pth.*{named}"):
        load_detector(configure(*overrides, model=model), saved, CPU)


def first_weight(contents):
    return next(name for name in contents["weights"] if name.endswith("weight"))


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda contents: contents.update(pcdet_format=3), "format is 3"),
        (lambda contents: contents.update(pcdet_format=torch.ones(2)), "format"),
        (lambda contents: contents.pop("pcdet_format"), "neither pcdet nor OpenPCDet"),
        (lambda contents: contents.update(model=None), "damaged"),
        (lambda contents: contents.update(weights=[1]), "not a dictionary of tensors"),
        (lambda contents: contents["weights"].pop(first_weight(contents)), "weight' is absent here"),
        (lambda contents: contents["weights"].update({first_weight(contents): torch.ones(2)}), r"is \(2,\) here"),
        (lambda contents: contents["weights"][first_weight(contents)].fill_(torch.nan), "not finite"),
    ],
)
def test_wrong_contents_are_refused_by_name(saved, spoil, message):
    contents = read_checkpoint(saved)
    spoil(contents)
    write_checkpoint(saved, contents)
    with pytest.raises(UserError, match=f"saved.pth.*{message}"):
        load_detector(configure(), saved, CPU)


@pytest.mark.parametrize("share", [0, 0.001, 0.5, 0.999])
def test_a_cut_file_is_refused_by_name(saved, share):
    saved.write_bytes(saved.read_bytes()[: int(share * saved.stat().st_size)])
    with pytest.raises(UserError, match=r"saved\.pth.*damaged"):
        read_checkpoint(saved)


def test_a_changed_byte_in_a_tensor_is_noticed(tmp_path):
    path = tmp_path / "rotten.pth"
    torch.save({"model_state": {"weight": torch.full((64,), ord("A"), dtype=torch.uint8)}}, path)
    path.write_bytes(path.read_bytes().replace(b"A" * 64, b"A" * 63 + b"B"))
    with pytest.raises(UserError, match=r"rotten\.pth.*damaged"):
        read_checkpoint(path)


def test_a_missing_file_or_a_folder_is_named(tmp_path):
    with pytest.raises(UserError, match=r"nowhere\.pth: No such file"):
        read_checkpoint(tmp_path / "nowhere.pth")
    with pytest.raises(UserError, match="Is a directory"):
        read_checkpoint(tmp_path)


@pytest.mark.parametrize("save", [torch.save, lambda contents, path: path.write_bytes(pickle.dumps(contents, 2))])
def test_loading_runs_no_code(tmp_path, save):
    class Payload:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    save({"model_state": Payload()}, tmp_path / "code.pth")
    with pytest.raises(UserError, match=r"code\.pth.*could run code"):
        read_checkpoint(tmp_path / "code.pth")
    assert not (tmp_path / "ran").exists()


def test_the_size_limit_counts_unpacked_bytes(tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoints, "MAX_BYTES", 10_000)
    with zipfile.ZipFile(tmp_path / "large.pth", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("data", bytes(20_000))
    with pytest.raises(UserError, match="the limit for a checkpoint"):
        read_checkpoint(tmp_path / "large.pth")


@pytest.mark.parametrize("module", [b"numpy.core.multiarray", b"numpy._core.multiarray"])
def test_numpy_scalars_load_under_either_name(tmp_path, module):
    path = tmp_path / "old.pth"
    torch.save({"model_state": {}, "lr": np.float64(0.25)}, path, _use_new_zipfile_serialization=False)
    path.write_bytes(path.read_bytes().replace(b"numpy._core.multiarray", module))
    assert read_checkpoint(path)["lr"] == 0.25


def test_openpcdets_checkpoint_loads_only_into_its_own_detector(shared_data):
    folder = shared_data / "openpcdet"
    checkpoint = folder / "second_iou/checkpoint.pth"
    detector = load_detector(load_config(folder / "second_iou/config.yaml"), checkpoint, CPU)
    bias = read_checkpoint(checkpoint)["model_state"]["dense_head.conv_cls.bias"]
    assert any(torch.equal(parameter, bias) for parameter in detector.parameters())
    with pytest.raises(UserError, match=r"second_iou/checkpoint\.pth"):
        load_detector(load_config(folder / "pv_rcnn/config.yaml"), checkpoint, CPU)
