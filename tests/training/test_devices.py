"""With a GPU, compare it with the CPU. Without one, check placement on fake CUDA tensors."""

import copy

import pytest
import torch
from torch._subclasses.fake_tensor import FakeTensorMode

from xlc_helpers import models, robustness, training
from xlc_helpers._device import resolve
from xlc_helpers.robustness import Attack
from xlc_helpers.training.epoch import make_optimiser, train_epoch

ATTACKS = [{}, {"norm": "linf", "eps": 0.1}, {"bounds": (0, 1), "loss": "margin"}]


def fake_problem(device, activation):
    """Fake tensors have no values: reading one on the host, or mixing two devices, raises."""
    net = models.MLP((3, 4, 4), 4, 3, 8, activation)
    for layer in net.layers:
        layer.weight = torch.nn.Parameter(torch.empty(layer.weight.shape, device=device))
    net.mean, net.std = torch.zeros(3, device=device), torch.ones(3, device=device)
    return net, torch.empty(6, 3, 4, 4, device=device), torch.zeros(6, dtype=int, device=device)


def test_auto_takes_cuda_where_there_is_one(monkeypatch):
    for available, expected in [(True, "cuda"), (False, "cpu")]:
        monkeypatch.setattr(torch.cuda, "is_available", lambda answer=available: answer)
        assert resolve("auto").type == expected
    with pytest.raises(ValueError, match="CUDA devices"):
        resolve("cuda:99")
    with pytest.raises(ValueError, match="Unknown device 'gpu'"):
        resolve("gpu")


def test_fake_tensors_catch_both_faults():
    with FakeTensorMode():
        for device in ("cuda", "meta"):
            x = torch.empty(3, device=device)
            with pytest.raises(RuntimeError, match=r"(?i)device"):
                x + torch.zeros(3)
            with pytest.raises(RuntimeError):
                bool(x.sum() > 0)


@pytest.mark.parametrize("activation", ["relu6", "linear"])
def test_row_space_attack_stays_on_cuda_and_never_waits(activation):
    with FakeTensorMode():
        net, x, y = fake_problem("cuda", activation)
        assert next(Attack(steps=2, restarts=2).batches(net, x, y))[1].device.type == "cuda"


# A backward pass needs a CUDA driver even for fake tensors, so "meta" is the second device here.
@pytest.mark.parametrize("options", ATTACKS[1:])
def test_general_attack_stays_on_the_device_and_never_waits(options):
    with FakeTensorMode():
        net, x, y = fake_problem("meta", "relu6")
        _, margin = next(Attack(steps=2, restarts=2, **options).batches(net, x, y))
        assert margin.device.type == "meta"


@pytest.mark.parametrize(
    "options",
    [{"tau_target": 0.01}, {"objective": "trades"}, {"objective": "trades", "clip": True}],
)
def test_an_epoch_stays_on_the_device_and_never_waits(options):
    protocol = training.Protocol(batch_size=3, attack_steps=2, **options)
    with FakeTensorMode():
        net, x, y = fake_problem("meta", "relu6")
        # Only the fused Adam of real devices keeps its step count off the host.
        loss = train_epoch(net, torch.optim.SGD(net.parameters()), x, y, protocol, 1)
        assert {loss.device.type, *(w.grad.device.type for w in net.weights)} == {"meta"}


@pytest.mark.cuda
@pytest.mark.parametrize("objective", ["natural", "trades"])
def test_cuda_training_matches_the_cpu(digits, objective):
    options = {"epochs": 2, "objective": objective, "attack_steps": 5, "progress": False}
    cpu, gpu = (
        training.fit(models.MLP(digits.shape, 10, 3, 32, "sigmoid"), digits, device=d, **options)
        for d in ("cpu", "cuda")
    )
    torch.testing.assert_close(gpu.selected_state, cpu.selected_state, atol=1e-4, rtol=0)
    assert list(gpu.history.test_loss) == pytest.approx(list(cpu.history.test_loss), rel=1e-4)


@pytest.mark.cuda
@pytest.mark.parametrize("options", ATTACKS)
def test_cuda_attack_matches_the_cpu(digits, options):
    net = models.MLP(digits.shape, 10, 3, 32, "sigmoid").double()
    x, y = digits.x_test.double(), digits.y_test
    cpu = robustness.pgd(net, x, y, restarts=2, **options)
    gpu = robustness.pgd(copy.deepcopy(net).cuda(), x.cuda(), y.cuda(), restarts=2, **options)
    torch.testing.assert_close(gpu.cpu(), cpu, atol=1e-6, rtol=0)


@pytest.mark.cuda
def test_cuda_optimiser_keeps_its_state_on_the_device(digits):
    net, protocol = models.MLP(digits.shape, 10).cuda(), training.Protocol()
    optimiser = make_optimiser(net, protocol)
    train_epoch(net, optimiser, digits.x_train.cuda(), digits.y_train.cuda(), protocol, 1)
    assert all(t.is_cuda for state in optimiser.state.values() for t in state.values())
