import pytest
import torch

from pcdet.strategies import STRATEGIES
from pcdet.strategies.base import BUILT_IN
from pcdet.strategies.contract import COUNT, StrategyContract
from pcdet.strategies.contract.rig import build_rig

QUICKER = {"ddfh": {"instalments": 2, "components": 2, "tsne_sample": 20}}


class Contract(StrategyContract):
    @pytest.mark.case(row=1)
    def test_survives_a_detector_that_misses_a_class_or_all(self, rig, caplog):
        super().test_survives_a_detector_that_misses_a_class_or_all(rig, caplog)

    @pytest.mark.case(row=3)
    def test_batch_size_and_pool_order_change_nothing(self, rig):
        super().test_batch_size_and_pool_order_change_nothing(rig)


for name in BUILT_IN:
    suite = f"Test{STRATEGIES[name].__name__}"
    globals()[suite] = type(suite, (Contract,), {"strategy": STRATEGIES[name], "options": QUICKER.get(name, {})})


def relative_to_its_batch(self, view):
    return (view.confidence - view.confidence.mean(0)).abs().mean(1)


def unseeded(self, view):
    return torch.rand(len(view.valid))


def meddling(self, view):
    view._detector.roi_head.box_output.bias.add_(1e-6)
    return view.confidence.mean(1)


@pytest.mark.parametrize("score", [relative_to_its_batch, unseeded, meddling])
def test_the_contract_catches_a_faulty_strategy(monkeypatch, score):
    rig = build_rig("pv_rcnn").blind_to("Cyclist").with_strategy("entropy")  # A copy, which may be spoilt.
    monkeypatch.setattr(STRATEGIES["entropy"], "score", score)
    usual = rig.select(COUNT)
    with pytest.raises(AssertionError):
        StrategyContract().test_batch_size_and_pool_order_change_nothing(rig)
        StrategyContract().test_leaves_the_detector_as_it_was(rig, usual)
