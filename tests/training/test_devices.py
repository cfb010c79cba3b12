"""Choosing a device, and CUDA against the CPU. ``tests/devices`` checks placement without it."""

import copy

import pytest
import torch

from xlc_helpers import models, robustness, training
from xlc_helpers._device import resolve
from xlc_helpers.training.epoch import make_optimiser, train_epoch

ATTACKS = [{}, {"norm": "linf", "eps": 0.1}, {"bounds": (0, 1), "loss": "margin"}]


def test_auto_takes_cuda_where_there_is_one(monkeypatch):
    for available, expected in [(True, "cuda"), (False, "cpu")]:
        monkeypatch.setattr(torch.cuda, "is_available", lambda answer=available: answer)
        assert resolve("auto").type == expected
    with pytest.raises(ValueError, match="CUDA devices"):
        resolve("cuda:99")
    with pytest.raises(ValueError, match="Unknown device 'gpu'"):
        resolve("gpu")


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
