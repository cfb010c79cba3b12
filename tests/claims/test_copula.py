import numpy as np
import pytest
import sympy as sp

from xlc_helpers.claims import copula_bases as bases
from xlc_helpers.claims import copula_estimation as estimation

CLAIMS = bases.CLAIMS + estimation.CLAIMS
REPAIRED = {"copula-cross-entropy"}


@pytest.mark.parametrize("claim", CLAIMS, ids=lambda claim: claim.name)
def test_verdicts(claim):
    expected = "holds once repaired" if claim.name in REPAIRED else "holds"
    if claim.name == "copula-overlap":
        expected = "fails; a weaker statement holds"
    assert claim.verify().verdict == expected


@pytest.mark.parametrize(
    ("check", "wrong"),
    [
        (bases.legendre_properties, lambda t: 1 / (2 * t + 1)),
        (bases.fourier_properties, sp.pi / 3),
        (bases.fourier_properties, sp.pi),
        (estimation.interval_coverage, 5),
        (estimation.disjoint_means_different, lambda a, b: sp.sqrt(a**2 + b**2)),
        (estimation.moments_give_the_density, lambda t: sp.Integer(2)),
        (estimation.floored_density, lambda copula, u: np.maximum(copula.series(u), 0.1)),
    ],
)
def test_a_wrong_variant_is_rejected(check, wrong):
    assert not check(wrong).holds


def test_counterexamples_vanish_where_the_statements_are_true():
    assert estimation.overlap_means_no_difference(distance=1).holds
    assert estimation.cross_entropy_exists(n_terms=1).holds


def test_reference_values():
    assert "94.6%" in estimation.interval_coverage().detail
