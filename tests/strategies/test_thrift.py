from dataclasses import replace

import numpy as np
import pytest

from pcdet.strategies.contract.rig import build_rig
from pcdet.strategies.thrift import _kinds
from pcdet.structures.boxes import Boxes


@pytest.mark.parametrize("sees_nothing", [False, True])
def test_even_an_untrained_detector_buys_no_copies(sees_nothing):
    rig = build_rig("second_iou").with_strategy("thrift")
    for name in rig.config.data.classes if sees_nothing else ():
        rig = rig.blind_to(name).with_strategy("thrift", parts=["cost", "scarcity", "novelty", "weak"])
    originals = [*rig.pool_ids[:4], *rig.labelled]
    copies = {f"{name}_{copy}": rig.scans.points(name)[copy * 5 :] for name in originals for copy in range(3)}
    picked = replace(rig.with_clouds(copies), pool_ids=list(copies)).select(4).ids
    assert {name.split("_")[0] for name in picked} == set(rig.pool_ids[:4])


def test_a_kind_is_a_class_at_a_distance_seen_from_its_side_or_its_end():
    def kind(x, y, heading, class_index=0):
        return _kinds(Boxes(np.float32([[x, y, 0, 4, 2, 1, heading]]), np.array([class_index])), np.array([10, 20]))[0]

    assert kind(5, 0, 0) == kind(5, 0, np.pi) == kind(0, -5, np.pi / 2)
    every = {kind(x, 0, heading, index) for x in (5, 15, 25) for heading in (0, np.pi / 2) for index in (0, 1)}
    assert every == set(range(12))
