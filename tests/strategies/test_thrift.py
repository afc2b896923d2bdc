from dataclasses import replace

import pytest

from pcdet.strategies.contract.rig import build_rig


@pytest.mark.parametrize("sees_nothing", [False, True])
def test_even_an_untrained_detector_buys_no_copies(sees_nothing):
    rig = build_rig("second_iou").with_strategy("thrift")
    for name in rig.config.data.classes if sees_nothing else ():
        rig = rig.blind_to(name).with_strategy("thrift", parts=["cost", "scarcity", "novelty", "weak"])
    originals = [*rig.pool_ids[:4], *rig.labelled]
    copies = {f"{name}_{copy}": rig.scans.points(name)[copy * 5 :] for name in originals for copy in range(3)}
    picked = replace(rig.with_clouds(copies), pool_ids=list(copies)).select(4).ids
    assert {name.split("_")[0] for name in picked} == set(rig.pool_ids[:4])
