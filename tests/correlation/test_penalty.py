import numpy as np
import pytest
import torch

from xlc_helpers import correlation, data, models, training
from xlc_helpers.correlation.penalty import centred_taus


def weights():
    net = models.MLP((5,), 3, depth=3, width=4).double()
    return [weight.detach().requires_grad_() for weight in net.weights]


def mean_pearson(w_prev, w_next):
    return np.corrcoef(w_next, w_prev.T)[: len(w_next), len(w_next) :].mean()


def test_value_is_the_mean_squared_miss_in_standard_deviations():
    w1, w2, w3 = (weight.detach().numpy() for weight in weights())
    first, second = mean_pearson(w1, w2), mean_pearson(w2, w3 - w3.mean(0))
    expected = (5 * 4 * 4 * (first - 0.1) ** 2 + 4 * 4 * 3 * (second - 0.1) ** 2) / 2
    assert correlation.tau_penalty(weights(), 0.1).item() == pytest.approx(expected)


def test_gradient_matches_finite_differences():
    assert torch.autograd.gradcheck(lambda *w: correlation.tau_penalty(w, 0.1), weights())


def test_shifting_the_logits_does_not_help():
    w = weights()
    shifted = [*w[:-1], w[-1] + w[-2].mean(1)]
    torch.testing.assert_close(
        correlation.tau_penalty(shifted, 0.1), correlation.tau_penalty(w, 0.1)
    )


def test_a_constant_column_leaves_the_gradient_finite():
    w = weights()
    w[0].data[:, 0] = 0
    gradients = torch.autograd.grad(correlation.tau_penalty(w, 0.1), w)
    assert all(gradient.isfinite().all() and gradient.any() for gradient in gradients)


@pytest.mark.parametrize("target", [-0.02, 0.02])
def test_training_holds_the_target_and_stops_at_the_loss(target):
    digits = data.load("digits", limit=(300, 10))
    net = models.MLP(digits.shape, 10, depth=3, width=32, activation="relu")
    options = {"lr": 3e-3, "batch_size": 64, "tau_weight": 0.3, "progress": False}
    loss = training.fit(net, digits, tau_target=target, stop_loss=0.1, **options).history.train_loss
    assert loss.iloc[-1] <= 0.1 < loss.iloc[:-1].min()
    np.testing.assert_allclose(centred_taus(net.weights).detach().cpu(), target, rtol=0.1)


def test_bad_arguments_are_named():
    with pytest.raises(ValueError, match="two weight matrices"):
        correlation.tau_penalty(weights()[:1], 0)
    with pytest.raises(ValueError, match=r"\[-1, 1\]"):
        correlation.tau_penalty(weights(), float("nan"))
    with pytest.raises(ValueError, match="consecutive layers"):
        correlation.tau_penalty(weights()[::-1], 0)
    with pytest.raises(TypeError, match=r"net\.weights"):
        correlation.tau_penalty(models.MLP((5,), 3), 0)


def test_with_two_outputs_the_last_pair_is_zero_and_left_out():
    w1, w2, w3 = weights()
    first, last = centred_taus([w1, w2, w3[:2]]).tolist()
    assert last == pytest.approx(0, abs=1e-12)
    penalty = correlation.tau_penalty([w1, w2, w3[:2]], 0.1)
    assert penalty.item() == pytest.approx(5 * 4 * 4 * (first - 0.1) ** 2)
    with pytest.raises(ValueError, match="always 0"):
        correlation.tau_penalty([w2, w3[:2]], 0.1)


def test_a_single_output_keeps_its_row():
    _, w2, w3 = weights()
    assert centred_taus([w2, w3[:1]]).item() == pytest.approx(correlation.tau_hat(w2, w3[:1]))
