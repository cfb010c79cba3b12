"""Networks that look plainer than they are get the right bound, or none."""

import copy
import random

import pytest
import torch
import torch.nn.functional as F
from torch import nn

from xlc_helpers import certificates, models, robustness
from xlc_helpers._device import generator, seeded

X = torch.rand(60, 4, generator=generator(0))
X[:8, 0] /= 2
X[0, 1] = 1.0
Y = torch.arange(60) % 2
MASK = torch.tensor([0, 0, -1e9])


class Net(nn.Module):
    def __init__(self, function=lambda net, x: net(x), outputs=3):
        super().__init__()
        with seeded(0):
            self.net = nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Linear(8, outputs))
        self.function = function

    def forward(self, x):
        return self.function(self.net, x)


def binarised(net, x):
    """Swaps other weights in for the pass, as BinaryConnect does."""
    kept = net[0].weight.data.clone()
    net[0].weight.data.sign_()
    logits = net(x)
    net[0].weight.data.copy_(kept)
    return logits


def hooked_outside():
    model = nn.DataParallel(Net())
    model.register_forward_pre_hook(lambda _, given: 9 * given[0])
    return model


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (Net(binarised), "do not give"),
        (Net(lambda net, x: net(x + 9 * copy.deepcopy(x.detach()))), "looks at its input"),
        (Net(lambda net, x: net(x + 9 * nn.Parameter(x))), "looks at its input"),
        (hooked_outside(), "do not give"),
        (Net(lambda net, x: net(9 * x if len(x) > 1 else x)), "batch"),
        (Net(lambda net, x: (h := net[0](x)[:, :4], net[0](h))), "features"),
        (Net().bfloat16(), r"model.float\(\)"),
    ],
)
def test_a_reading_that_is_not_the_model_gives_no_bound(model, message):
    for bound in (robustness.certified, robustness.linear_robust_risk):
        with pytest.raises(ValueError, match=message):
            bound(model, X, Y, eps=0.1)
    with pytest.raises(ValueError, match=message):
        robustness.lipschitz_bound(model)


def by_batch(x):
    return F.batch_norm(x, None, None, training=True)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (Net(lambda net, x: net(F.dropout(x)) + MASK), "random"),
        (Net(lambda net, x: net(by_batch(x)) + MASK), "batch"),
        (Net(lambda net, x: (net(by_batch(x)) + torch.tensor([15, 0, 0])).softmax(1)), "batch"),
        (Net(lambda net, x: net(x / x.max())), "batch"),
        (Net(lambda net, x: -net(x) if random.random() < 0.2 else net(x)), "random"),
        (Net(lambda net, x: -net(x) if torch.rand(()) < 0.05 else net(x)), "random"),
        (Net(lambda net, x: net(x + 0.01 * torch.randn_like(x))).bfloat16(), "random"),
        (Net(lambda net, x: 1 / (1 + (-net(x)).exp()), 1), "probability"),
        (Net(lambda net, x: 1 - net(x).sigmoid(), 1), "probability"),
        (Net(lambda net, x: net(x).softmax(1)[:, 1], 2), "probability"),
    ],
)
def test_no_holdout_bound_is_about_another_classifier(model, message):
    with pytest.raises(ValueError, match=message):
        certificates.holdout(model, X, Y)


@pytest.mark.filterwarnings("ignore:.*torch.jit")
def test_a_scripts_probability_is_not_taken_for_a_logit():
    with pytest.raises(ValueError, match="probability"):
        certificates.holdout(torch.jit.trace(Net(lambda n, x: n(x).sigmoid(), 1), X), X, Y)
    small = torch.jit.trace(Net(lambda net, x: net(x) / 9 + 0.5, 1), X)  # A logit in [0, 1].
    assert certificates.holdout(small, X, Y).errors == 30


def test_holdout_counts_the_models_own_answers():
    patched = models.MLP((4,), 3, width=8)
    patched.layers[1].forward = lambda h: -F.linear(h, patched.weights[1])
    for model in (
        patched,
        Net(lambda net, x: torch.where(x[:, :1] > 0.6, 1 - net(x).softmax(1), net(x).softmax(1))),
        Net(lambda net, x: net(x) + MASK + 0 * torch.rand(())),  # It draws, but to no effect.
    ):
        assert certificates.holdout(model, X, model(X).argmax(1)).errors == 0
    rule = Net(lambda net, x: torch.where(x[:, :1] > 0.6, 1.0, (net(x) - 2).sigmoid()), 1)
    assert certificates.holdout(rule, X, (X[:, 0] > 0.6).long()).errors == 0
