import csv
import json
from collections import defaultdict

import numpy as np
import pytest
import torch

import pcdet
from pcdet.errors import UserError
from pcdet.interop.openpcdet_weights import translate_weights
from pcdet.models.base import build_detector


def full_size(shared_data, name):
    with (shared_data / "openpcdet/full_size_tensors.tsv").open() as table:
        rows = [row for row in csv.DictReader(table, delimiter="\t") if row["model"] == name]
    state = {row["tensor"]: torch.rand([int(n) for n in row["shape"].split("x") if n]) for row in rows}
    return state, build_detector(pcdet.load_config(f"kitti/{name}"))


@pytest.mark.parametrize(
    ("name", "count"), [("second", 5_325_576), ("second_iou", 11_947_017), ("pv_rcnn", 13_115_697)]
)
def test_full_size_models_have_openpcdets_tensors(shared_data, name, count):
    state, detector = full_size(shared_data, name)
    translated = translate_weights(state, detector.state_dict(), detector.config)
    detector.load_state_dict(translated)
    assert len(translated) == len(state) - 1  # All but global_step.
    assert sum(weight.numel() for weight in detector.parameters()) == count


@pytest.mark.parametrize("axes", [(1, 2, 3, 4, 0), (1, 2, 3, 0, 4)])
def test_older_spconv_layouts_give_the_same_weights(shared_data, axes):
    state, detector = full_size(shared_data, "second")
    older = {name: tensor.permute(axes) if tensor.dim() == 5 else tensor for name, tensor in state.items()}
    torch.testing.assert_close(
        *(translate_weights(each, detector.state_dict(), detector.config) for each in (older, state))
    )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"dense_head.conv_cls.bias": None}, "dense_head.conv_cls.bias is missing"),
        ({"dense_head.conv_cls.bias": torch.zeros(2)}, r"dense_head.conv_cls.bias has the shape \[2\]"),
        ({"pfe.extra": torch.zeros(1), "roi_head.loss_net.0.weight": torch.zeros(1)}, "pfe.extra and 0 more"),
    ],
)
def test_a_tensor_that_does_not_fit_is_named(shared_data, change, message):
    state, detector = full_size(shared_data, "second")
    with pytest.raises(UserError, match=message):
        translate_weights(state | change, detector.state_dict(), detector.config)


def by_frame_and_class(lines):
    found = defaultdict(list)
    for frame, name, *values in map(str.split, lines):
        found[frame, name].append(np.array(values[7:], float))
    return found


def share_with_twins(some, others, tolerance):
    def distance(a, b):
        gap = np.abs(a - b)
        gap[6] = abs((gap[6] + np.pi) % (2 * np.pi) - np.pi)
        return gap.max()

    confident = [(key, box) for key, boxes in some.items() for box in boxes if box[7] >= 0.3]
    return np.mean([any(distance(box, other) <= tolerance for other in others.get(key, [])) for key, box in confident])


@pytest.mark.parametrize(("name", "tolerance", "share"), [("second_iou", 0.02, 0.97), ("pv_rcnn", 0.15, 0.9)])
def test_their_checkpoints_give_their_boxes(shared_data, kitti_sample, tmp_path, device, name, tolerance, share):
    folder, boxes, ap = shared_data / "openpcdet" / name, {}, {}
    for precision in "fp32", "bf16":
        settings = [f"data.root={json.dumps(str(kitti_sample))}", f"precision={precision}", f"device={device}"]
        scores = pcdet.test(
            pcdet.load_config(folder / "config.yaml", settings), folder / "checkpoint.pth", tmp_path / precision
        )
        files = (tmp_path / precision / "predictions").glob("*.txt")
        boxes[precision] = by_frame_and_class(f"{f.stem} {line}" for f in files for line in f.read_text().splitlines())
        ap[precision] = scores.metrics["Car_3d/moderate_R40"]
    theirs = by_frame_and_class((folder / "val_predictions.txt").read_text().splitlines())
    assert share_with_twins(boxes["fp32"], theirs, tolerance) >= share
    assert share_with_twins(theirs, boxes["fp32"], tolerance) >= share
    assert share_with_twins(boxes["fp32"], boxes["bf16"], 0.1) >= 0.9
    assert share_with_twins(boxes["bf16"], boxes["fp32"], 0.1) >= 0.9
    assert ap["bf16"] == pytest.approx(ap["fp32"], abs=2)
