"""Each check gives its verdict, and gives the opposite outcome on a changed statement."""

import numpy as np
import pandas as pd
import pytest
import sympy as sp

from xlc_helpers import claims
from xlc_helpers.claims import Verdict, adversarial, pac_bayes
from xlc_helpers.claims._algebra import vanishes
from xlc_helpers.claims.derivation import run_steps

OURS = {name: c for name, c in claims.registry().items() if c.paper != "copula appendix"}
VERDICTS = {
    Verdict.OTHER_ARGUMENT: ["lemma-a5", "theorem-a1", "theorem-3.1"],
    Verdict.REPAIRED: [
        "theorem-4.2", "pivot-inverse", "positive-definite", "theorem-5.2",
        "dropped-conditioning", "first-order", "tau-hat-estimates-tau",
    ],
    Verdict.WEAKER: [
        "gap-rises", "trade-off", "lemma-5.3", "constant-product", "tau-hat-invariance",
    ],
}  # fmt: skip


def edit(old, new):
    """A variant made by changing the code of the chapter's cells."""
    return {"edit": (old, new)}


FALLING = edit("return 1 - t / a", "return 1 + t / a")
VARIANTS = [
    ("table-1-order", "printed", {"pick": pd.Series.idxmin}),
    ("lemma-a2", "printed", {"weight": lambda x, bit: 1 - x if bit else x}),
    ("lemma-a3", "printed", {"sign": -1}),
    ("lemma-a4", "printed", {"endpoints": 3}),
    ("lemma-a4", "printed", {"factor": 1.9}),
    ("lemma-a5", "printed", {"constant": sp.Rational(201, 100)}),
    ("lemma-a5", "step", {"at": ("1/4", "3/4")}),
    ("theorem-a1", "printed", {"first_n": 2}),
    ("theorem-a1", "printed", {"factor": 0.9}),
    ("theorem-a1", "step", {"factor": 2}),
    ("theorem-3.1", "printed", {"factor": 3}),
    ("theorem-3.1", "printed", {"radius": "1/3"}),
    ("theorem-3.1", "step", {"factor": 8}),
    ("block-elimination", "printed", {"power": 1}),
    (
        "block-elimination",
        "printed",
        edit("Identity(n) - C.T * A.I * C", "Identity(n) - C.T * A * C"),
    ),
    ("determinant-chain", "printed", edit("G + G * A.I * G", "G + G * G")),
    ("determinant-chain", "printed", edit("(1 - lam) - lam", "(1 - lam) - 2 * lam")),
    ("theorem-4.1", "printed", edit("sp.log(1 - c**2) / 2", "sp.log(1 - c**2)")),
    ("lemma-a6", "printed", edit("r - 1 - sp.log(r)", "r - 1 - 2 * sp.log(r)")),
    ("determinant-chain", "printed", {"trace_weight": "101/100"}),
    ("theorem-4.1", "printed", {"trace_weight": "101/100"}),
    ("theorem-4.1", "printed", {"mean_power": 1}),
    ("lemma-a6", "printed", {"trace_weight": "101/100"}),
    ("lemma-a6", "printed", {"mean_power": 4}),
    (
        "theorem-4.2",
        "printed",
        edit("lambda n0, n1, n2: n1 * n2).subs(at))", "lambda *n: 16).subs(at)) / 2"),
    ),
    ("theorem-4.2", "repair", edit("step(a, d * e * tau**2), e)", "step(a, e * e * tau**2), e)")),
    ("theorem-4.2", "repair", edit("(n0 * n1) * (n1 * n2)", "n1 * n2")),
    ("theorem-4.2", "conclusion", FALLING),
    ("monotone-kl", "printed", FALLING),
    ("monotone-kl", "printed", edit("return 1 - t / a", "return 1 - t * a")),
    ("pivot-inverse", "printed", {"size": 1}),
    ("pivot-inverse", "repair", edit("pivot(1 / a, d)", "mean(d) / a")),
    ("pivot-inverse", "conclusion", edit("d / a * One(1, 1)", "d * a * One(1, 1)")),
    ("positive-definite", "printed", edit("Rational(3, 5)", "Rational(49, 100)")),
    ("positive-definite", "repair", edit("sp.pi / (l + 1)", "sp.pi / (l + 2)")),
    ("positive-definite", "repair", edit("(4 * sp.cos(phi) ** 2)", "(2 * sp.cos(phi) ** 2)")),
    ("positive-definite", "conclusion", edit("Rational(1, 4)", "Rational(26, 100)")),
    ("tau-hat-estimates-tau", "printed", {"scale": 0}),
    ("tau-hat-estimates-tau", "repair", {"scale": 1.02}),
    ("tau-hat-estimates-tau", "conclusion", edit("-others * sp.log", "others * sp.log")),
    ("gap-rises", "printed", edit("gap[-0.9] <", "gap[0.9] <")),
    ("gap-rises", "repair", edit("2 * kl + confidence", "2 / kl + confidence")),
    ("gap-rises", "conclusion", edit("p.diff(r) - p.diff(u, v)", "p.diff(r) + p.diff(u, v)")),
    ("unit-covariance", "printed", edit("1 - t_unit))", "1 - t_unit / b))")),
    ("unit-covariance", "printed", edit("= before * after", "= before * hidden * after")),
    ("unit-covariance", "printed", edit("(widths[l - 1] - 1)", "widths[l - 1]")),
    ("lemma-5.1", "printed", {"sign": 1}),
    ("trade-off", "printed", {"thresholds": (2.5, 1.5)}),
    ("trade-off", "repair", {"sign": 1}),
    ("nested-events", "printed", {"sign": -1}),
    ("lemma-a10", "printed", {"constant": "51/100"}),
    ("theorem-5.2", "printed", {"r": 0.001}),
    ("theorem-5.2", "repair", {"strong": False}),
    ("theorem-5.2", "repair", {"scale": 0.25}),
    ("dropped-conditioning", "printed", {"restore": True}),
    ("dropped-conditioning", "repair", {"conditional": False}),
    ("first-order", "printed", {"restore": True}),
    ("first-order", "repair", {"supremum": False}),
    ("dirichlet-energy", "printed", {"power": 1}),
    ("lemma-5.3", "printed", {"corner": 1}),
    ("lemma-5.3", "repair", {"sign": -1}),
    ("constant-product", "printed", {"second": ((2, 2), (2, 2))}),
    ("constant-product", "repair", {"lag": 1}),
    ("tau-hat-invariance", "printed", {"change": lambda a, b: (2 * a, b / 2)}),
    ("tau-hat-invariance", "repair", {"change": lambda a, b: (np.roll(a, 1, axis=0), b)}),
    ("layer-sums", "printed", {"power": "1"}),
    ("last-correlation", "printed", {"shifted": "some"}),
]


@pytest.mark.parametrize("name", OURS)
def test_verdict(name):
    expected = next((v for v, names in VERDICTS.items() if name in names), Verdict.HOLDS)
    assert claims.verify(name).verdict is expected


@pytest.mark.parametrize(("name", "part", "change"), VARIANTS)
def test_a_variant_flips_the_outcome(name, part, change):
    changed = getattr(OURS[name], part).check(**change)
    usual = getattr(claims.verify(name), part)
    assert (changed.holds, changed.refutes) != (usual.holds, usual.refutes)


def test_every_check_has_a_variant():
    parts = ("printed", "step", "repair", "conclusion")
    checks = {(name, part) for name, c in OURS.items() for part in parts if getattr(c, part)}
    assert checks == {variant[:2] for variant in VARIANTS}


def test_the_zero_test_tells_symbolic_matrices_apart():
    d = sp.Symbol("d", positive=True, integer=True)
    ones = sp.OneMatrix(d, d)
    assert vanishes(ones * ones - d * ones)
    assert not vanishes(ones * ones - ones)
    assert not vanishes(ones - sp.Identity(d))


@pytest.mark.parametrize("n", [3, 10, 99])
def test_the_enclosure_covers_risks_between_its_grid_points(n):
    mu, k = np.random.default_rng(n).uniform(size=(2000, 1)), np.arange(n + 1)
    chances = [float(sp.binomial(n, i)) for i in k] * mu**k * (1 - mu) ** (n - k)
    moment = (chances * np.exp(2 * n * np.maximum(mu - k / n, 0) ** 2)).sum(1).max()
    assert moment <= pac_bayes.one_sided_moment(n) <= 1.5 * moment


@pytest.mark.parametrize("label", [-1, 1])
def test_the_gap_of_two_weights_matches_simulation_for_either_label(label):
    for r, gap in run_steps("09_determinant_recursion", "gap").gap.items():
        covariance = [[1, r * label], [r * label, 1]]
        weights = np.random.default_rng(0).multivariate_normal([1, label], covariance, 400_000)
        assert float(gap) == pytest.approx((weights.prod(1) * label > 0).mean() - 0.5, abs=0.003)


def test_the_librarys_estimator_recovers_a_unit_tau_at_the_papers_widths():
    from xlc_helpers.correlation import tau_hat

    rng, tau, found = np.random.default_rng(0), 0.004, []
    eq31 = run_steps("09_determinant_recursion", "simulation").eq31
    for _ in range(16):
        first, noise = rng.normal(size=(256, 3072)), rng.normal(size=(10, 256))
        # The columns' means give up the variance that the first layer brings.
        second = tau * first.sum(1) + noise + (np.sqrt(1 - 30720 * tau**2) - 1) * noise.mean(0)
        found.append(tau_hat(first, second))
    assert eq31(first, second) == pytest.approx(found[-1])
    assert np.mean(found) == pytest.approx(tau, rel=0.1)


@pytest.mark.parametrize(
    ("repair", "mean_norm"), [("strong", 1), ("conditional", 0.01), ("supremum", 1)]
)
def test_each_counterexample_has_its_closed_form(repair, mean_norm):
    toy = adversarial.COUNTEREXAMPLES[repair]
    bound = 2 * toy.r * mean_norm / np.log(1.4 / 0.6)
    assert toy.sides(**adversarial.REPAIRS | {repair: False}) == pytest.approx((1, bound))


def test_a_misspelt_name_gets_a_suggestion():
    with pytest.raises(ValueError, match=r"Did you mean 'theorem-4\.2'"):
        claims.verify("theorem 4.2")
