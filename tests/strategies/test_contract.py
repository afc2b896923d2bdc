import pytest
import torch

from pcdet.registry import STRATEGIES, STRATEGY_NAMES
from pcdet.strategies.contract import COUNT, StrategyContract
from pcdet.strategies.contract.rig import build_rig

QUICKER = {"ddfh": {"instalments": 2, "components": 2, "tsne_sample": 20}}


for name in STRATEGY_NAMES:
    suite = f"Test{STRATEGIES[name].__name__}"
    globals()[suite] = type(
        suite, (StrategyContract,), {"strategy": STRATEGIES[name], "options": QUICKER.get(name, {})}
    )


def relative_to_its_batch(self, view):
    return (view.confidence - view.confidence.mean(0)).abs().mean(1)


def unseeded(self, view):
    return torch.rand(len(view.valid))


def meddling(self, view):
    view._source.roi_head.box_output.bias.add_(1e-6)
    return view.confidence.mean(1)


@pytest.mark.parametrize("score", [relative_to_its_batch, unseeded, meddling])
def test_the_contract_catches_a_faulty_strategy(monkeypatch, score):
    rig = build_rig("pv_rcnn").blind_to("Cyclist").with_strategy("entropy")  # A copy, which may be spoilt.
    monkeypatch.setattr(STRATEGIES["entropy"], "score", score)
    usual = rig.select(COUNT)
    with pytest.raises(AssertionError):
        StrategyContract().test_batch_size_and_pool_order_change_nothing(rig)
        StrategyContract().test_leaves_the_detector_as_it_was(rig, usual)
