import math

import numpy as np
import pytest
import torch
from scipy import optimize, stats
from sklearn.datasets import load_breast_cancer

from xlc_helpers import certificates, data, theory
from xlc_helpers.certificates.leakage import digests
from xlc_helpers.certificates.learning import kl_price, learn_posterior
from xlc_helpers.certificates.plan import Plan
from xlc_helpers.runs import certify

CELLS = 30
CHANCE_OF_ONE = torch.linspace(0.1, 0.9, CELLS, dtype=torch.float64)


def cells(n, seed):
    """One-hot inputs with noisy labels."""
    random = torch.Generator().manual_seed(seed)
    cell = torch.randint(CELLS, (n,), generator=random)
    return torch.eye(CELLS)[cell], (torch.rand(n, generator=random) < CHANCE_OF_ONE[cell]).long()


def true_risk(network):
    """A one-layer network's lead for class 1 is Gaussian in each cell."""
    features = network.encoding(torch.eye(CELLS).double())
    mean = network.mean(0).detach().cpu().double() @ features.T
    spread = math.sqrt(2) * network.sd(0).item() * features.norm(dim=1)
    says_one = torch.special.ndtr((mean[1] - mean[0]) / spread)
    return 100 * (says_one * (1 - CHANCE_OF_ONE) + (1 - says_one) * CHANCE_OF_ONE).mean().item()


def test_coverage_of_the_whole_procedure_where_the_true_risk_is_known():
    options = {"depth": 1, "prior_epochs": 8, "prior_lr": 0.3, "posterior_epochs": 8}
    options |= {"posterior_lr": 0.1, "prior_scales": (0.5, 5), "passes": 5}
    slack, naive = [], []
    for seed in range(40):
        found = certificates.search(*cells(400, seed), 2, **options, seed=seed, split_seed=seed)
        slack.append(found.certificate.certified_risk - true_risk(found.network))
        naive.append(found.certificate.empirical_risk - true_risk(found.network))
    assert np.mean(np.array(slack) < 0) <= 0.035
    assert np.mean(slack) < 25
    # The problem is hard enough: the empirical risk alone does not cover.
    assert np.mean(np.array(naive) < 0) > 0.035


@pytest.mark.parametrize("prior_fraction", [0, 0.5])
def test_random_labels_are_never_certified_below_chance(prior_fraction):
    random = torch.Generator().manual_seed(0)
    x, y = torch.randn(200, 100, generator=random), torch.randint(2, (200,), generator=random)
    found = certificates.search(
        x, y, 2, width=32, prior_fraction=prior_fraction, prior_epochs=40, prior_lr=0.02,
        prior_scales=0.1, posterior_epochs=40, posterior_lr=0.2, tau_fractions=0.9, ranks=2,
    )  # fmt: skip
    assert found.n == 200 * (1 - prior_fraction)
    assert list(found.candidates.posterior) == ["prior", "independent", "all_ones", "low_rank"]
    assert found.candidates.certified_risk.min() > 50
    assert found.candidates.empirical_risk[1] < found.candidates.empirical_risk[0]
    uncoupled = found.candidates.kl - found.candidates.coupling_kl
    assert uncoupled[2] == pytest.approx(uncoupled[3]) and found.candidates.coupling_kl[3] > 0


def test_the_monte_carlo_bound_covers_the_exact_empirical_risk():
    network = certificates.StochasticMLP([torch.tensor([[1.0], [0.0]])], 1.0)
    x, y = torch.ones(50, 1), torch.zeros(50, dtype=torch.int64)
    exact = 100 * stats.norm.cdf(-1 / math.sqrt(2))
    found = [
        certificates.certify(network, x, y, passes=4, delta=0.5, monte_carlo_delta=0.1, seed=seed)
        for seed in range(200)
    ]
    observed = np.array([each.empirical_risk for each in found])
    assert observed.mean() == pytest.approx(exact, abs=0.7)
    # A binomial spread shows that no two examples or passes share a draw.
    assert observed.std() == pytest.approx(math.sqrt(exact * (100 - exact) / 200), rel=0.15)
    assert np.mean([each.empirical_bound < exact for each in found]) <= 0.1


def test_every_search_is_paid_for():
    def invert(q, budget):
        return optimize.brentq(
            lambda p: stats.entropy([q, 1 - q], [p, 1 - p]) - budget, q, 1 - 1e-9
        )

    found = certificates.search(
        *cells(300, 0), 2, depth=2, width=4, prior_epochs=1, tau_fractions="-0.5,0.5", ranks=[1],
        searches=3, passes=7,
    )  # fmt: skip
    for row in found.candidates.itertuples():
        empirical = invert(row.empirical_risk / 100, math.log(3 * 2 * 5 / 0.01) / (7 * 150))
        certified = invert(empirical, (row.kl + math.log(2 * math.sqrt(150) * 6 / 0.025)) / 150)
        assert row.certified_risk == pytest.approx(100 * certified)
    assert found.certificate.certified_risk == found.candidates.certified_risk.min()


@pytest.mark.parametrize(
    ("risk", "kl", "n"), [(0.1, 50, 1000), (0.002, 0.01, 60_000), (0.6, 900, 1000)]
)
def test_the_price_of_a_nat_keeps_the_bound_level(risk, kl, n):
    def bound(risk, kl):
        return theory.inverted_kl_bound(risk, kl, n=n, delta=0.025)

    price = float(kl_price(*torch.tensor([risk, kl], dtype=torch.float64), n))
    rise = bound(risk, kl + 1e-3) - bound(risk, kl)
    assert bound(risk + 1e-3 * price, kl) - bound(risk, kl) == pytest.approx(rise, rel=1e-3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"monte_carlo_delta": 0.05}, "part of delta"),
        ({"depth": 1, "ranks": [1]}, "depth >= 2"),
        ({"ranks": [3]}, "at most 2"),
        ({"tau_fractions": [1.0]}, "less than 1"),
        ({"prior_scales": []}, "at least 1 item"),
        ({"prior_fraction": 1}, "less than 1"),
        ({"augment": True}, "turns and shifts images"),
        ({"covariances": "full", "features": "cosine"}, "need images"),
        ({"target": "y"}, "without y"),
        ({"pases": 3}, "Did you mean 'passes'"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(ValueError, match=message):
        certificates.search(*cells(20, 0), 2, **options)


def test_a_learnt_coupling_finds_a_correlation_that_helps():
    # With zero means the network is right when w_1 > 0 and class 0's weight is the larger. That
    # has probability 1/4 for independent layers, and approaches 1/2 as the two are correlated.
    network = certificates.StochasticMLP([torch.zeros(1, 1), torch.zeros(2, 1)], 1.0)
    network.requires_grad_(False).coupling = certificates.Coupling(network.widths, 1)
    x, y = torch.ones(2000, 1), torch.zeros(2000, dtype=torch.int64)
    before = certificates.certify(network, x, y)
    learn_posterior(network, x, y, epochs=10, lr=0.2, seed=0)
    after = certificates.certify(network, x, y)
    coupling = network.coupling.requires_grad_(False)
    first, second = (torch.outer(*(v[:, 0] for v in coupling.directions(k))) for k in (0, 1))
    along = first[0, 0] * (second[0, 0] - second[1, 0]) / math.sqrt(2)
    correlation = float(coupling.strength.tanh() * along)
    assert before.empirical_risk == pytest.approx(75, abs=0.7)
    assert after.empirical_risk == pytest.approx(
        75 - 50 * math.asin(correlation) / math.pi, abs=0.7
    )
    assert after.certified_risk < before.certified_risk - 15


def test_what_is_left_out_suits_the_prior_and_the_number_of_examples(digits):
    def suited(n, shape=(1, 28, 28), **options):
        return Plan(**options).suited(n, shape, 10)

    assert suited(60_000) == suited(60_000, prior_scales=None) == Plan()
    assert suited(1000).prior_epochs == 150
    images, wide = suited(1000, eps=0.5), suited(1000, (784,), eps=0.5)
    assert (images.prior_fraction, images.features, images.covariances) == (0, "cosine", ("full",))
    assert (wide.prior_fraction, wide.features, wide.covariances) == (0, "pixels", ("diagonal",))
    curved = suited(1000, prior_fraction=0, covariances="full", width=256)
    assert (curved.width, curved.prior_scales) == (256, (3,))
    # The options that suit a learnt prior leave the training risk above 80.
    found = certificates.search(digits, prior_fraction=0, posterior_epochs=20, passes=1)
    assert found.certificate.empirical_risk < 35


def test_a_table_is_standardised_by_the_priors_examples_alone(tmp_path):
    frame = load_breast_cancer(as_frame=True).frame
    table, options = data.load(frame, target="target"), {"width": 8, "prior_epochs": 40}
    found = certificates.search(frame, target="target", prior_lr=0.02, passes=3, **options)
    assert found.holdout.empirical_risk < 8 and found.certificate.certified_risk < 25
    seen = torch.isin(digests(table.x_train), found.network.seen)
    assert found.network.encoding.mean == pytest.approx(table.x_train[seen].double().mean(0))
    found.network.save(tmp_path / "p.safetensors")
    own, stored = (
        certificates.certify(each, table.x_test.numpy(), table.y_test.numpy(), passes=1)
        for each in (found.network, certificates.StochasticMLP.load(tmp_path / "p.safetensors"))
    )
    assert own == stored and own.empirical_risk < 12


def test_a_limit_draws_a_random_sample(tmp_path):
    """Nine in ten have class 0, and nothing tells them apart. A balanced subset has one in two."""
    y = (np.arange(2000) % 10 == 0).astype(int)
    np.savez(tmp_path / "skewed.npz", x=np.ones((2000, 1)), y=y)
    options = {"depth": 1, "prior_epochs": 20, "prior_lr": 0.1, "passes": 1, "limit": 200}
    settings = certify.CertifySettings(dataset=tmp_path / "skewed.npz", out=tmp_path, **options)
    assert 2 < certify.run(settings, progress=False).results["holdout_risk"] < 20
