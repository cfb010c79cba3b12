"""The KL divergence of correlated Gaussian layers, and PAC-Bayes bounds. Needs no torch."""

from xlc_helpers.theory.bounds import (
    binary_kl,
    inverted_kl_bound,
    kl_inverse,
    margin_bound,
    mcallester_bound,
)
from xlc_helpers.theory.gaussian import gaussian_kl, gaussian_kl_lower_bound
from xlc_helpers.theory.laplace import layer_information
from xlc_helpers.theory.recursion import correlation_kl, correlation_kl_gradient, max_common_tau

__all__ = [
    "binary_kl",
    "correlation_kl",
    "correlation_kl_gradient",
    "gaussian_kl",
    "gaussian_kl_lower_bound",
    "inverted_kl_bound",
    "kl_inverse",
    "layer_information",
    "margin_bound",
    "max_common_tau",
    "mcallester_bound",
]
