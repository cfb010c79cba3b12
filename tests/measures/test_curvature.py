import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn

from xlc_helpers import measures
from xlc_helpers.measures import curvature
from xlc_helpers.measures.names import CURVATURE

QUICK = ["features", "jacobian_norm", "sharpness"]


class Skipping(nn.Module):
    def __init__(self, classes=3):
        super().__init__()
        self.a, self.b = nn.Conv2d(1, 2, 3), nn.Conv2d(2, 2, 3, padding=1, groups=2)
        self.rows, self.out = nn.Linear(2, 2), nn.Linear(8, classes, bias=False)

    def forward(self, x):
        h = self.a(x).relu()
        return 8 * self.out(self.rows(F.max_pool2d(h + self.b(h).tanh(), 2)).flatten(1))


def made(classes=3):
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        return Skipping(classes).double(), torch.randn(20, 1, 6, 6).double()


def measured(net, x, **options):
    found = measures.evaluate(net, x, torch.zeros(len(x), dtype=torch.long), skip=QUICK, **options)
    return [found[name] for name in CURVATURE]


def dense(net, x, copies=1):
    """From a covariance over all the weights, with plain autograd."""
    weights = [each for each in net.parameters() if each.ndim > 1]
    rows = []
    for example in x:
        z = net(example[None])[0]
        z = z if len(z) > 1 else F.pad(z, (1, 0))
        hessian = torch.autograd.functional.hessian(lambda z: -z.log_softmax(0)[0], z.detach())
        values, vectors = torch.linalg.eigh(hessian)
        slopes = torch.autograd.grad(z @ vectors[:, -1] * values[-1].sqrt(), weights)
        whitened = zip(slopes, weights, strict=True)
        rows.append(
            torch.cat([g.flatten() * w.detach().square().mean().sqrt() for g, w in whitened])
        )
    j = torch.stack(rows)
    covariance = torch.linalg.inv(torch.eye(j.shape[1]) + copies * j.T @ j)
    own = torch.arange(j.shape[1]).split([w.numel() for w in weights])
    apart = sum(covariance[k][:, k].logdet() for k in own)
    return [float(apart - covariance.logdet()) / 2, copies * float(j.square().sum())]


@pytest.mark.parametrize("classes", [1, 3, 40])
def test_convolutions_and_skips_give_the_dense_posteriors_values(classes):
    net, x = made(classes)
    assert measured(net, x) == pytest.approx(dense(net, x), rel=1e-7)


def test_a_part_of_the_training_set_stands_for_the_whole():
    net, x = made()
    assert measured(net, x, n_train=60) == pytest.approx(dense(net, x, copies=3), rel=1e-7)
    with pytest.raises(ValueError, match="n_train"):
        measured(net, x, n_train=19)


def test_moving_scale_from_one_layer_to_the_next_changes_nothing():
    net, x = made()
    before = measured(net, x)
    for each in net.rows.parameters():
        each.data *= 7
    net.out.weight.data /= 7
    assert measured(net, x) == pytest.approx(before, rel=1e-9)


def test_a_sketch_is_near_the_exact_value(monkeypatch):
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        net = nn.Sequential(nn.Conv2d(40, 40, 3), nn.ReLU(), nn.Flatten(), nn.Linear(160, 3))
        x = torch.randn(30, 40, 4, 4)
    exact = measured(net, x)
    monkeypatch.setattr(curvature, "KEPT_VALUES", 30 * 2 * 2000)
    assert 1e-6 < abs(np.divide(measured(net, x), exact) - 1).max() < 0.03


def test_shared_weights_have_no_blocks_of_their_own():
    twice = nn.Linear(4, 4)
    net, x = nn.Sequential(twice, nn.ReLU(), twice), torch.ones(3, 4)
    found = measures.evaluate(net, x, torch.zeros(3, dtype=torch.long), skip=QUICK)
    assert "weights of their own" in found.left_out["layer_information"]
