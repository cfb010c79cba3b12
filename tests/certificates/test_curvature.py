"""Posteriors fitted to the curvature, against dense formulas and a known true risk."""

import math

import numpy as np
import pytest
import torch
from scipy import fft, stats
from torch.distributions import MultivariateNormal, kl_divergence

from xlc_helpers import certificates, models, theory
from xlc_helpers._device import generator
from xlc_helpers.certificates import GaussianMLP, blocks, curvature, draws, plan
from xlc_helpers.certificates.encoding import Encoding
from xlc_helpers.certificates.gaussian import COVARIANCES
from xlc_helpers.runs import certify

UNSEEN = {"prior_fraction": 0, "prior_scales": 3, "passes": 1}


def posterior(covariance, depth=3):
    means = models.MLP((3,), 3, depth, 2, "relu").weights
    network, random = GaussianMLP(means, 0.7, covariance, Encoding("pixels", (3,), 3)), generator(1)
    network.shift.detach().normal_(generator=random)
    for factor in network.factors:
        own = 0.3 + torch.rand(len(factor), generator=random)
        above = 0.2 * torch.randn(len(own), len(own), generator=random).triu(1)
        factor.copy_(own if factor.ndim == 1 else own.diag() + above)
    return network


@pytest.mark.parametrize("covariance", COVARIANCES)
def test_the_kl_and_the_sampler_match_the_dense_gaussian(covariance, tmp_path):
    posterior(covariance).save(tmp_path / "a.safetensors")
    network = GaussianMLP.load(tmp_path / "a.safetensors")
    target, size = network.covariance_matrix(), len(network.shift)
    prior = MultivariateNormal(torch.zeros(size).double(), torch.eye(size).double())
    exact = kl_divergence(MultivariateNormal(network.shift.double(), target), prior)
    assert network.kl().item() == pytest.approx(exact.item(), rel=1e-12)
    assert network.kl() == posterior(covariance).kl()
    drawn = network.noise(200_000, generator(2)).double()
    torch.testing.assert_close(drawn.T.cov(), target, atol=0.025, rtol=0)


def test_the_logits_are_those_of_the_weights_that_the_kl_is_about():
    network, x = posterior("full"), torch.randn(5, 3, generator=generator(3))
    plain = models.MLP((3,), 3, 3, 2, "relu")
    for weight, shift in zip(plain.weights, network.shift.split(network.sizes), strict=True):
        weight.detach().add_(0.7 / math.sqrt(weight.shape[1]) * shift.detach().view_as(weight))
    torch.testing.assert_close(network.logits(x[None], network.shift[None])[0], plain(x))


def test_the_layers_shares_are_the_papers_recursion_and_sum_to_the_cost_of_the_blocks():
    random = np.random.default_rng(0)
    first, second = 0.15 * random.normal(size=(4, 3)), 0.15 * random.normal(size=(3, 5))
    banded = np.eye(12)
    banded[:4, 4:7], banded[4:7, 7:] = first, second
    shares = blocks.layer_shares(torch.tensor(np.triu(banded) + np.triu(banded, 1).T), [4, 3, 5])
    zeros = [np.zeros(size) for size in (4, 3, 5)]
    assert shares[1] == pytest.approx(theory.gaussian_kl(zeros[:2], [first]))
    assert sum(shares) == pytest.approx(theory.gaussian_kl(zeros, [first, second]))
    assert math.isnan(blocks.layer_shares(torch.tensor([[1.0, 2.0], [2.0, 1.0]]), [1, 1])[1])

    network = posterior("full")
    cost = (network.kl() - blocks.uncoupled(network).kl()).item()
    assert blocks.layer_table(network).kl.sum() == pytest.approx(cost, rel=1e-5)


def test_a_unit_wise_covariance_is_recognised():
    network, target = posterior("full", depth=2), torch.eye(12)
    for unit in range(2):
        target[3 * unit : 3 * unit + 3, 6 + unit :: 2] = 0.1
    target = target.triu() + target.triu(1).T
    network.factors[0].copy_(torch.linalg.cholesky(target.flip(0, 1)).flip(0, 1))
    row = blocks.layer_table(network).iloc[0]
    expected = [0.1, 1, 1, 0.5, theory.correlation_kl([3, 2, 3], 0.1, structure="unit")]
    found = row[["tau", "unit_share", "same_unit_share", "all_ones_share", "kl"]]
    assert found.tolist() == pytest.approx(expected, rel=1e-5)
    corner = blocks.corner(network)
    assert ((corner.correlation > 0.09) == (corner.into_unit == corner.from_unit)).all()


@pytest.mark.parametrize(("covariance", "eps"), [("diagonal", 0), ("full", 0), ("full", 2)])
def test_the_gauss_newton_matrix_of_a_linear_model_is_its_hessian(covariance, eps):
    network, x = posterior(covariance, depth=1), torch.randn(6, 3, generator=generator(4))
    network.factors[0].mul_(1e-6)
    y, random = torch.arange(6) % 3, generator(5)

    def loss(shift):
        w = network.weights(shift[None])[0][0]
        apart = ((w[y, None] - w).square().sum(2) + 1e-12).sqrt()
        return (1.5 * (x @ w.T + eps * apart)).logsumexp(1).mean()

    exact = torch.autograd.functional.hessian(loss, network.shift.detach())
    objective = curvature.Objective(network, x, y, eps)
    found = sum(curvature.gauss_newton(objective, torch.tensor(1.5), random)[0] for _ in range(10))
    exact = exact if covariance == "full" else exact.diagonal()
    torch.testing.assert_close(found / 10, exact, atol=0.04 * float(exact.max()), rtol=0)


@pytest.mark.parametrize("law", [stats.bernoulli(0.1), stats.beta(2, 30)])
def test_the_bounds_on_a_mean_cover_it(law):
    samples = torch.tensor(law.rvs((1000, 30), random_state=0), dtype=torch.float64)
    found = np.array([draws.mean_bound(each, 0.2) for each in samples])
    assert np.mean(found < law.mean()) <= 0.2 and np.median(found) < law.mean() + 0.2
    floors = np.array([draws.mean_floor(each, 0.2) for each in samples[:200]])
    assert np.mean(floors > law.mean()) <= 0.2 < np.mean(samples.numpy().mean(1) > law.mean())
    assert draws.mean_bound(torch.ones(5), 0.01) == 1 and draws.mean_floor(samples * 0, 0.01) == 0
    even = torch.full((30,), 0.1, dtype=torch.float64)
    assert draws.mean_floor(even, 0.01) == pytest.approx(0.09 / (100 ** (1 / 30) - 0.1))


def test_the_bound_covers_a_known_risk_and_a_planted_error_in_the_kl_does_not(monkeypatch):
    """Each cell has its own chance of the label 1. The error averages the KL over the weights."""
    for name, value in {"_STEPS": 3, "_ROWS": 128, "_CURVATURE_DRAWS": 8}.items():
        monkeypatch.setattr(curvature, name, value)
    monkeypatch.setattr(draws, "DRAW_EXAMPLES", 16)

    def slack(seed, chance, n, boldness):
        cells, random = len(chance), generator(seed)
        cell = torch.randint(cells, (n,), generator=random)
        x, y = torch.eye(cells)[cell], (torch.rand(n, generator=random) < chance[cell]).long()
        means = models.MLP((cells,), 2, 1, seed=seed).weights
        network = GaussianMLP(means, 3, "full", Encoding("pixels", (cells,), cells))
        curvature.fit_to_curvature(network, x, y, rounds=12, lr=0.3, seed=seed)
        network.shift.detach().mul_(boldness)
        found = certificates.certify(network, x, y, passes=1, prior_saw=x[:0], seed=seed)

        # The lead of class 1 is Gaussian in each cell.
        lead = torch.cat([-torch.eye(cells), torch.eye(cells)], 1).double()
        mean = (means[0].flatten() * math.sqrt(cells) / 3 + network.shift).detach().double()
        sd = (lead @ network.covariance_matrix() @ lead.T).diagonal().sqrt()
        says_one = torch.special.ndtr(lead @ mean / sd)
        truth = 100 * float((says_one * (1 - chance) + (1 - says_one) * chance).mean())
        planted = found.kl / (2 * cells)
        wrong = theory.inverted_kl_bound(found.empirical_bound / 100, planted, n=n, delta=0.025)
        return found.certified_risk - truth, 100 * wrong - truth

    learnable = np.array([slack(k, torch.tensor([0.1, 0.9] * 3), 1000, 1) for k in range(25)])
    assert learnable[:, 0].min() > 0 and learnable[:, 0].mean() < 15
    # Labels near to noise, and a posterior that trusts them too much.
    right, wrong = np.array([slack(k, torch.linspace(0.4, 0.6, 60), 80, 4) for k in range(10)]).T
    assert right.min() > 0 and np.mean(wrong < 0) > 0.2


def test_cosine_features_are_the_lowest_of_scipys_transform_and_edges_see_direction():
    x = torch.rand(2, 1, 6, 5, generator=generator(6))
    spectrum = fft.dctn(x.numpy()[:, 0], axes=(1, 2), norm="ortho")[:, :2, :2].reshape(2, 4)
    expected = spectrum / np.linalg.norm(spectrum, axis=1, keepdims=True)
    np.testing.assert_allclose(Encoding("cosine", (1, 6, 5), 4)(x), expected, atol=1e-6)
    ramp, edges = torch.linspace(0, 1, 6).expand(1, 1, 6, 6), Encoding("edges", (1, 6, 6), 9)
    turned = [edges(ramp.rot90(k, (2, 3)))[0, 1:] for k in range(4)]
    assert sorted(int(each.argmax()) for each in turned) == [0, 2, 4, 6]
    assert all((each > 1e-2).sum() == 1 for each in turned)


def test_a_run_pays_for_the_grid_and_richer_covariances_certify_less(tmp_path):
    options = {"features": "cosine", "n_features": 16, "depth": 2, "width": 12}
    settings = certify.CertifySettings(
        **UNSEEN, **options, covariances="diagonal,full", curvature_rounds=12, out=tmp_path
    )
    record = certify.run(settings, progress=False)
    (_, diagonal), (_, full) = record.table("candidates").iterrows()
    assert record.results["test_risk"] < full.certified_risk < diagonal.certified_risk < 90
    assert record.results["coupled_risk"] < record.results["uncoupled_risk"]
    assert record.table("layers").kl.sum() == pytest.approx(full.coupling_kl, rel=1e-5)
    assert plan.GRID_SIZE == 3 * 360 * 4097 * 9 * 4097 * 128
    paid = theory.inverted_kl_bound(
        full.empirical_bound / 100,
        full.kl,
        n=record.results["n_bound"],
        delta=0.025 / plan.GRID_SIZE,
    )
    assert full.certified_risk == pytest.approx(100 * paid, rel=1e-5)
    stored = GaussianMLP.load(record.folder / certify.POSTERIOR_FILE)
    assert stored.kl().item() == pytest.approx(full.kl, rel=1e-6)
    with pytest.raises(ValueError, match=r"GaussianMLP\.load"):
        certificates.StochasticMLP.load(record.folder / certify.POSTERIOR_FILE)


def test_a_search_resumes_and_shows_the_hold_out_bound_of_a_learnt_prior(
    digits, tmp_path, monkeypatch
):
    options = {"covariances": "layer", "depth": 2, "width": 4, "prior_scales": 0.5, "passes": 1}
    options |= {"curvature_rounds": 1, "prior_epochs": 5, "checkpoint": tmp_path}
    first = certificates.search(digits.x_train, digits.y_train, 10, **options)
    monkeypatch.setattr(curvature, "_set_precision", None)
    again = certificates.search(digits.x_train, digits.y_train, 10, **options)
    assert again.certificate == first.certificate and first.holdout.n == first.n
    chance = stats.binom.cdf(first.holdout.errors, first.n, first.holdout.certified_risk / 100)
    assert chance == pytest.approx(0.035)
    with pytest.raises(ValueError, match="prior has seen"):
        certificates.certify(first.network, digits.x_train, digits.y_train)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"covariances": "full", "width": 256}, "dense block of 84,480 weights"),
        ({"covariances": "dense"}, "diagonal"),
        ({"covariances": "layer", "prior_scales": 1.234}, "two significant"),
        ({"covariances": "layer", "seed": 500}, "seed up to 127"),
        ({"covariances": "layer", "ranks": 1}, "ranks has no effect"),
        ({"features": "edges"}, "no effect without"),
        ({"covariances": "layer", "n_features": 5}, "n_features has no effect"),
        ({"covariances": "layer", "features": "cosine", "n_features": 65}, "have 64 cosine"),
    ],
)
def test_bad_options(digits, options, message):
    with pytest.raises(ValueError, match=message):
        certificates.search(digits.x_train, digits.y_train, 10, **options)


def test_the_prior_cannot_be_trained_and_a_factor_must_be_triangular():
    network = posterior("full").requires_grad_(True)
    network(torch.randn(4, 3, generator=generator(0)), generator(1)).sum().backward()
    assert network.shift.grad.any() and all(w.grad is None for w in network.prior_means)
    network.factors[0].detach()[1, 0] = 0.5
    with pytest.raises(ValueError, match="triangular"):
        network.kl()
