"""Attacks, the risks that they measure, and bounds from the Jacobian."""

from xlc_helpers.robustness.attack import Attack, pgd
from xlc_helpers.robustness.ensemble import WorstCase, worst_case
from xlc_helpers.robustness.inputs import check_inputs
from xlc_helpers.robustness.jacobian import (
    SLOPES,
    JacobianBound,
    jacobian_bound,
    jacobian_norms,
    lipschitz_bound,
)
from xlc_helpers.robustness.linear import linear_robust_risk
from xlc_helpers.robustness.losses import kl_from, logit_margin
from xlc_helpers.robustness.norms import NORMS
from xlc_helpers.robustness.risk_split import RiskTerms, risk_terms
from xlc_helpers.robustness.risks import (
    all_logits,
    in_points,
    margin_losses,
    risk,
    robust_losses,
    robust_risk,
)
from xlc_helpers.robustness.search import Bounds, PixelSpace, ascend

__all__ = [
    "JacobianBound",
    "RiskTerms",
    "WorstCase",
    "jacobian_bound",
    "jacobian_norms",
    "linear_robust_risk",
    "lipschitz_bound",
    "pgd",
    "risk",
    "risk_terms",
    "robust_risk",
    "worst_case",
]
