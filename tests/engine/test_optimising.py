import pytest
import torch

from pcdet.config.schema import TrainConfig
from pcdet.engine.optimising import Diverged, LossMonitor, Optimiser
from pcdet.engine.schedule import Step
from pcdet.structures.outputs import Losses, LossTerm


def as_losses(value):
    return Losses({"fit": LossTerm(value.reshape(1), torch.ones(1))})


@pytest.fixture
def model():
    return torch.nn.ParameterList([torch.tensor([1.0, -2.0, 30.0])])


def test_steps_equal_clipped_adam_with_decoupled_decay(model):
    optimiser = Optimiser(model, TrainConfig(weight_decay=0.01))
    weight, mean, square = model[0].detach().double(), 0, 0
    for count, (rate, beta1) in enumerate([(0.1, 0.95), (9.0, 0.85), (20.0, 0.87), (0.5, 0.9)], start=1):
        optimiser.step(as_losses(model[0].square().sum() / 2), rate, beta1)
        gradient = weight * min(1, 10 / weight.norm())
        mean, square = beta1 * mean + (1 - beta1) * gradient, 0.99 * square + 0.01 * gradient**2
        weight = weight * (1 - 0.01 * rate) - rate * mean / (1 - beta1**count) / (square / (1 - 0.99**count)).sqrt()
        assert model[0].tolist() == pytest.approx(weight.tolist(), rel=1e-4)


@pytest.mark.parametrize(
    ("loss", "named"),
    [(lambda weight: weight.sum() + torch.inf, "loss/fit"), (lambda weight: (weight[0] - 1).sqrt(), "gradient_norm")],
)
def test_a_bad_step_leaves_the_weights_and_names_its_frames(model, loss, named):
    figures = Optimiser(model, TrainConfig()).step(as_losses(loss(model[0])), 0.1, 0.9)
    assert model[0].tolist() == [1, -2, 30]
    with pytest.raises(Diverged, match=f"{named} is not finite in epoch 3, on frames a, b"):
        LossMonitor().add(Step(7, 2, ("a", "b")), figures)


def test_a_late_check_names_the_first_bad_step(monkeypatch):
    monkeypatch.setattr(torch.Tensor, "is_cuda", True)
    watch = LossMonitor()
    for number, value in enumerate([1.0, torch.nan, 2.0, torch.inf]):
        watch.add(Step(number, 0, (f"frame{number}",)), {"loss": torch.tensor(value)})
    with pytest.raises(Diverged, match=r"on frames frame1$"):
        watch.means()


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_muon_steps_the_hidden_layers_as_torch_does_and_leaves_the_rest_to_adam(dtype):
    def network():
        generator = torch.Generator().manual_seed(0)
        shapes = (4, 27, 3), (8, 9, 4), (40, 1, 6), (8, 9, 4), (5, 8)
        return torch.nn.ParameterList(torch.randn(shape, generator=generator) / 100 for shape in shapes)

    def loss(weights):
        return sum(weight.sin().square().sum() for weight in weights)

    mixed, plain = network(), network()
    hidden = [torch.nn.Parameter(weight.detach().flatten(1)) for weight in network()[1:4]]
    reference = torch.optim.Muon(hidden, lr=0.005, weight_decay=0.01, momentum=0.9, adjust_lr_fn="match_rms_adamw")
    optimisers = Optimiser(mixed, TrainConfig(muon_rate=0.5), dtype), Optimiser(plain, TrainConfig())
    for _ in range(3):
        for optimiser, weights in zip(optimisers, (mixed, plain), strict=True):
            optimiser.step(as_losses(loss(weights)), 0.01, 0.9)
        reference.zero_grad()
        loss(hidden).backward()
        reference.step()
    for ours, theirs, start in zip(mixed[1:4], hidden, network()[1:4], strict=True):
        # torch always multiplies in bfloat16.
        tolerance = 1e-5 if dtype == torch.bfloat16 else 0.03 * (ours - start).norm()
        assert (ours.flatten(1) - theirs).norm() < tolerance
    assert [torch.equal(*pair) for pair in zip(mixed, plain, strict=True)] == [True, False, False, False, True]
