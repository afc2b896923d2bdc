import json

import pytest
import torch

from pcdet import load_config, train_active
from pcdet.engine.checkpoints import load_detector, write_checkpoint
from pcdet.engine.pretrained import starting_detector
from pcdet.engine.runtime import Runtime
from pcdet.errors import UserError
from pcdet.models.base import build_detector
from tests.fixtures.configs import tiny_config, untrained_snapshot
from tests.fixtures.runs import every_file

BUS = "model.anchors.Bus={size: [10, 2.5, 3], bottom: -1.7}"


def starting_at(path):
    return f"train.pretrained={json.dumps(str(path))}"


def saved(path, model="second_iou", *overrides):
    """A checkpoint for Car, Pedestrian and Cyclist whose every weight differs from an untrained one's."""
    detector = build_detector(tiny_config(model, "unused", "seed=5", *overrides))
    with torch.no_grad():
        for weight in detector.parameters():
            weight += 0.01 * torch.rand(weight.shape, generator=torch.Generator().manual_seed(0)) + 0.001
    write_checkpoint(path, untrained_snapshot(detector))
    return detector.state_dict()


def test_the_same_classes_take_every_weight(tmp_path):
    theirs = saved(tmp_path / "a.pth", "pv_rcnn")
    ours = starting_detector(tiny_config("pv_rcnn", "unused", starting_at(tmp_path / "a.pth"))).state_dict()
    assert all(torch.equal(ours[name], theirs[name]) for name in theirs)


def test_shared_classes_keep_their_rows_of_the_head_and_new_ones_start_untrained(tmp_path):
    theirs = saved(tmp_path / "a.pth")
    classes = ("data.classes=[Bus, Cyclist]", BUS)
    fresh = build_detector(tiny_config("second_iou", "unused", *classes)).state_dict()
    ours = starting_detector(
        tiny_config("second_iou", "unused", *classes, starting_at(tmp_path / "a.pth"))
    ).state_dict()
    assert all(torch.equal(ours[name], theirs[name]) for name in ours if not name.startswith("dense_head"))
    box = "dense_head.box.weight"
    assert torch.equal(ours[box], torch.cat([fresh[box][:14], theirs[box][28:]]))
    # Rows are (anchor's class, heading, scored class).
    scores = "dense_head.classifier.weight"
    wanted = fresh[scores].clone()
    wanted[[5, 7]] = theirs[scores][[14, 17]]
    assert torch.equal(ours[scores], wanted)


def test_another_kind_of_detector_gives_its_trunk(tmp_path):
    theirs = saved(tmp_path / "a.pth", "second", "data.point_columns=5")
    ours = starting_detector(tiny_config("pv_rcnn", "unused", starting_at(tmp_path / "a.pth"))).state_dict()
    assert torch.equal(ours["encoder.sparse.exit.weight"], theirs["encoder.sparse.exit.weight"])


@pytest.mark.parametrize("model", ["second_iou", "pv_rcnn"])
def test_openpcdets_checkpoint_gives_all_but_its_class_head(shared_data, model):
    folder = shared_data / "openpcdet" / model
    config = load_config(folder / "config.yaml", ["device=cpu"])
    theirs = load_detector(config, folder / "checkpoint.pth", Runtime.from_config(config)).state_dict()
    other = load_config(folder / "config.yaml", ["data.classes=[Bus]", BUS, starting_at(folder / "checkpoint.pth")])
    fresh = build_detector(other).state_dict()
    for name, tensor in starting_detector(other).state_dict().items():
        assert torch.equal(tensor, (fresh if name.startswith("dense_head") else theirs)[name])


def test_every_round_starts_from_it(tiny_root, tmp_path):
    theirs = saved(tmp_path / "a.pth")
    still = ("train.learning_rate=1e-9", "active.rounds=1", "active.strategy.name=random", "data.classes=[Car]")
    train_active(tiny_config("second_iou", tiny_root, *still, starting_at(tmp_path / "a.pth")), tmp_path / "run")
    for index in (0, 1):
        ours = torch.load(tmp_path / f"run/round_{index}/checkpoint.pth")["weights"]
        assert torch.allclose(ours["encoder.sparse.exit.weight"], theirs["encoder.sparse.exit.weight"], atol=1e-6)


def test_another_network_is_refused_before_any_label_is_bought(tiny_root, tmp_path):
    saved(tmp_path / "a.pth", "second", "model.sparse.widths=[8, 16, 16, 16]")
    with pytest.raises(UserError, match=r"train\.pretrained, .*a\.pth: it has no 'encoder.*model\.sparse"):
        train_active(tiny_config("second", tiny_root, starting_at(tmp_path / "a.pth")), tmp_path / "run")
    assert not every_file(tmp_path / "run")


def test_openpcdets_checkpoint_can_start_the_recipe_but_not_stand_in_for_it(shared_data):
    checkpoint = shared_data / "openpcdet/second_iou/checkpoint.pth"
    plain, ours = (
        load_config(checkpoint.with_name("config.yaml"), ["device=cpu", starting_at(checkpoint), *recipe])
        for recipe in ([], ["base=recipes/efficient"])
    )
    torch.testing.assert_close(
        starting_detector(ours).backbone.state_dict(), starting_detector(plain).backbone.state_dict()
    )
    with pytest.raises(UserError, match=r"Set model\.level_ground=false"):
        load_detector(ours, checkpoint, Runtime.from_config(ours))
