import pytest
from scipy import stats

from xlc_helpers.claims import archimedean, transform

REPAIRED = {"copula-pit", "copula-frank-tau", "copula-amh-rho"}


@pytest.mark.parametrize("claim", transform.CLAIMS + archimedean.CLAIMS, ids=lambda c: c.name)
def test_verdicts(claim):
    assert claim.verify().verdict == ("holds once repaired" if claim.name in REPAIRED else "holds")


def stable_ranks(x):
    return stats.rankdata(x, method="ordinal", axis=0) / (len(x) + 1)


@pytest.mark.parametrize(
    ("check", "wrong"),
    [
        (transform.spread_transform, stable_ranks),
        (archimedean.generators_give_copulas, lambda a, b: a + b + a * b),
        (archimedean.closed_form_taus, lambda tau: 1 / (1 + tau)),
        (archimedean.joe_tau, 1),
        (archimedean.frank_tau, lambda theta: abs(theta)),
        (archimedean.amh_theta, lambda rho: 3 * rho),
    ],
)
def test_a_wrong_variant_is_rejected(check, wrong):
    assert not check(wrong).holds


def test_reference_values():
    assert transform.printed_transform(zero_mass=1e-6).holds
    assert all(x in archimedean.frank_tau_printed().detail for x in ("0.2138", "1.4277"))
    assert all(x in archimedean.amh_theta_printed().detail for x in ("0.19238", "0.1808"))
