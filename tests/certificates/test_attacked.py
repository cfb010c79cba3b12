"""Certificates under attack, against problems whose true adversarial risk is known."""

import numpy as np
import pytest
import torch
from scipy import stats
from torch import nn

from xlc_helpers import certificates, robustness
from xlc_helpers._device import generator
from xlc_helpers.certificates import GaussianMLP, bound, curvature, draws
from xlc_helpers.certificates.encoding import Encoding
from xlc_helpers.certificates.gaussian import plain_network
from xlc_helpers.runs import certify

TURNS = torch.linspace(0, 2 * torch.pi, 60)
CIRCLE = torch.stack([TURNS.cos(), TURNS.sin()], 1)
ANGLES = 2 * torch.pi * torch.arange(16) / 16
# Sixteen equally likely points. Opposite quadrants share a class, so no line divides them.
POINTS = torch.stack([(ANGLES + 0.2).cos(), (ANGLES + 0.2).sin()], 1)
LABELS = (POINTS.prod(1) > 0).long()


@pytest.fixture(autouse=True)
def few_steps(monkeypatch):
    for name, value in {"_STEPS": 8, "_ROWS": 128, "_PROBES": 64, "_CURVATURE_DRAWS": 8}.items():
        monkeypatch.setattr(curvature, name, value)
    for name, value in {"DRAW_EXAMPLES": 16, "PASS_DRAWS": 500, "PROVED_DRAWS": 1}.items():
        monkeypatch.setattr(draws, name, value)


def on_points(n, seed):
    chosen = torch.randint(len(POINTS), (n,), generator=generator(seed))
    return POINTS[chosen], LABELS[chosen]


def breakable(logits, x, y, eps):
    """With no biases a label depends on the direction alone, so the ball's rim is all to search."""
    found = logits((x[:, None] + eps * CIRCLE).flatten(0, 1)).unflatten(-2, (len(x), -1))
    return ((found[..., 1] - found[..., 0]) * (2 * y[:, None] - 1) <= 0).any(-1)


def true_risk(network, eps):
    offsets = network.shift.detach() + network.noise(1000, generator(99))
    lost = breakable(lambda x: network.logits(x.expand(1000, -1, -1), offsets), POINTS, LABELS, eps)
    return 100 * float(lost.double().mean())


def test_it_covers_the_true_risk_closely_and_a_broken_proof_does_not(monkeypatch):
    x, y = on_points(20_000, 0)
    options = {"width": 8, "curvature_rounds": 12, "curvature_lr": 0.3, "passes": 1}
    found = certificates.search(x, y, eps=0.3, **options)
    truth = true_risk(found.network, 0.3)
    # Half of the points are within 0.3 of an axis, and of those the half on one side can be saved.
    assert 25 <= truth < found.certificate.certified_risk < truth + 20 < 80
    assert found.n == len(y) and found.certificate.eps == 0.3

    real = draws.relaxed_proofs
    monkeypatch.setattr(draws, "relaxed_proofs", lambda w, x, y, eps: real(w, x, y, eps / 4))
    broken = certificates.certify(found.network, x, y, eps=0.3, passes=1, prior_saw=x[:0])
    assert broken.certified_risk < truth


def test_the_full_proofs_share_is_bounded_from_the_safe_side(monkeypatch):
    """Exact searches stand for the full proof and, at twice the radius, for the relaxation."""
    means = [torch.tensor([[1.0, 1], [-1, -1], [1, -1], [-1, 1]]), torch.eye(2)[[1, 1, 0, 0]].T]
    network, seen = GaussianMLP(means, 0.1, "diagonal", Encoding("pixels", (2,), 2)), []

    def relaxed(weights, x, y, eps):
        drawn = map(plain_network, zip(*weights, strict=True))
        return ~torch.stack([breakable(*each, 2 * eps) for each in zip(drawn, x, y, strict=True)])

    def recorded(*arguments):
        seen.append(draws.draw_proofs(*arguments))
        return seen[-1]

    monkeypatch.setattr(draws, "relaxed_proofs", relaxed)
    monkeypatch.setattr(robustness, "certified", lambda m, x, y, eps: ~breakable(m, x, y, eps))
    monkeypatch.setattr(bound, "draw_proofs", recorded)
    monkeypatch.setattr(draws, "PASS_DRAWS", 40)
    monkeypatch.setattr(draws, "PROVED_DRAWS", 20)
    options = {"eps": 0.2, "passes": 2, "monte_carlo_delta": 0.03, "prior_saw": POINTS[:0]}
    found = [certificates.certify(network, POINTS, LABELS, seed=k, **options) for k in range(8)]
    truth, risks = true_risk(network, 0.2), np.array([each.empirical_risk for each in found])
    assert risks.mean() == pytest.approx(truth, abs=2) and risks.min() < truth
    assert all(truth < each.empirical_bound < truth + 14 for each in found)
    left, rescued = seen[0]
    assert truth + 10 < 100 * left.mean() < 90 and not left[0].equal(left[1])
    halves = draws.mean_bound(left, 0.015) - draws.mean_floor(rescued, 0.015)
    assert found[0].empirical_bound == pytest.approx(100 * halves)


def test_a_learnt_priors_hold_out_bound_is_under_attack_too():
    """A line divides the classes, and half of the points are within the radius of it."""
    x, _ = on_points(400, 5)
    options = {"depth": 1, "prior_fraction": 0.5, "prior_lr": 0.1, "prior_epochs": 30}
    options |= {"curvature_rounds": 1, "passes": 1}
    found = certificates.search(x, (x[:, 0] > 0).long(), eps=0.7, **options).holdout
    assert found.eps == 0.7 and 35 < found.empirical_risk < 65


def test_a_broken_kl_would_not_cover_a_posterior_that_has_learnt_noise(monkeypatch):
    """The labels are random, so the true risk is at least 50% at any radius."""
    random = generator(1)
    x, y = torch.randn(300, 400, generator=random), torch.randint(2, (300,), generator=random)
    network = GaussianMLP([torch.zeros(2, 400)], 1, "diagonal", Encoding("pixels", (400,), 400))
    network.shift.detach().copy_(torch.stack([x[y == k].sum(0) for k in (0, 1)]).flatten() / 4)
    assert certificates.certify(network, x, y, eps=0.1, passes=1).certified_risk > 50
    real = GaussianMLP.kl
    monkeypatch.setattr(GaussianMLP, "kl", lambda self: real(self) - self.mean_kl())
    assert certificates.certify(network, x, y, eps=0.1, passes=1).certified_risk < 40


@pytest.mark.parametrize(
    "encoding",
    [
        Encoding("pixels", (2, 3, 4), 24),
        Encoding("cosine", (2, 3, 4), 7),
        Encoding("pixels", (24,), 25, (1.0,) * 24, tuple(np.linspace(0.1, 2, 24))),
    ],
)
def test_a_ball_of_features_is_the_smallest_that_holds_the_attacked_ones(encoding):
    x = torch.rand(1, 24, generator=generator(2)).double()
    centre, radius = encoding.balls(x, 0.5)
    slopes = encoding.balls(x + torch.eye(24), 0.5)[0] - centre
    assert 0.5 * torch.linalg.matrix_norm(slopes, 2) == pytest.approx(radius)
    assert torch.cosine_similarity(centre, encoding(x)) == pytest.approx(1)


def test_what_cannot_be_proved_is_refused(digits):
    x, y = digits.x_train, digits.y_train
    edges = GaussianMLP([torch.zeros(10, 9)], 1, "full", Encoding("edges", digits.shape, 9))
    with pytest.raises(ValueError, match="Lipschitz"):
        certificates.certify(edges, x, y, eps=0.1)
    with pytest.raises(TypeError, match="needs a GaussianMLP"):
        certificates.certify(certificates.StochasticMLP([torch.zeros(10, 64)], 1), x, y, eps=0.1)
    for options, message in [
        ({"features": "edges"}, "Lipschitz"),
        ({"ranks": 1}, "no effect with eps"),
        ({"eps": -1}, "eps"),
        ({"width": 257}, "at most 256"),
        ({"eps": 1e30, "depth": 1, "n_features": 4}, "not finite"),
    ]:
        with pytest.raises(ValueError, match=message):
            certificates.search(x, y, **{"eps": 0.1} | options)


def test_holdout_counts_the_examples_within_the_radius_of_a_line():
    line, x = nn.Linear(2, 2, bias=False), torch.randn(400, 2, generator=generator(3))
    line.weight.data = torch.tensor([[0.0, 0], [3, 0]])
    found = certificates.holdout(line, x, (x[:, 0] > 0).long(), eps=0.4)
    assert found.errors == (x[:, 0].abs() <= 0.4).sum() and found.eps == 0.4
    assert stats.binom.cdf(found.errors, 400, found.certified_risk / 100) == pytest.approx(0.05)
    assert found.certified_risk > 100 * (2 * stats.norm.cdf(0.4) - 1)


def test_a_run_resumes_within_its_proofs(tmp_path, monkeypatch):
    options = {"eps": 0.1, "depth": 1, "n_features": 16, "curvature_rounds": 8, "passes": 2}
    options |= {"curvature_lr": 0.3}

    def run(out):
        return certify.run(certify.CertifySettings(**options, out=tmp_path / out), progress=False)

    record, real, calls = run("whole"), draws._proofs, []

    def killed_once(*arguments):
        calls.append(1)
        if len(calls) == 2:
            raise KeyboardInterrupt
        return real(*arguments)

    monkeypatch.setattr(draws, "_proofs", killed_once)
    with pytest.raises(KeyboardInterrupt):
        run("killed")
    monkeypatch.setattr(curvature, "_set_precision", None)
    assert run("killed").results == record.results and len(calls) == 4  # The last is the test's.
    results, table = record.results, record.table("theorem").dropna()
    assert results["clean_test_risk"] < results["test_risk"] < results["certified_risk"] < 90
    assert len(table) and (table.attacked <= table.not_proved).all()
    assert (table.not_proved <= table.theorem).all()


@pytest.mark.parametrize("prior_fraction", [0, 0.5])
def test_a_head_is_certified_on_features_of_any_range(prior_fraction):
    x = torch.randn(2000, 5, generator=generator(4))
    y = (x[:, 0] > 0).long()
    options = {"depth": 1, "prior_fraction": prior_fraction, "covariances": "full", "passes": 1}
    options |= {"curvature_rounds": 6, "curvature_lr": 0.3, "prior_epochs": 5, "prior_lr": 0.1}
    small, large = (certificates.search(k * x, y, **options).certificate for k in (1e-4, 1e4))
    assert small.certified_risk == pytest.approx(large.certified_risk, abs=1)
    assert large.certified_risk < 30
