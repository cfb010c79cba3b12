"""Predictors of generalization, and their ranking. Chapter 17 compares them."""

from xlc_helpers.measures.activations import (
    feature_dependence,
    jacobian_norm,
    layer_dependence,
    layer_tail,
    tail_parameter,
)
from xlc_helpers.measures.catalogue import measure_all
from xlc_helpers.measures.effects import penalty_effects
from xlc_helpers.measures.kendall import granulated_kendall
from xlc_helpers.measures.names import OWN
from xlc_helpers.measures.ranking import rank
from xlc_helpers.measures.weights import (
    distance_from_init,
    layer_correlation,
    log_path_norm,
    log_spectral_norm,
    weight_correlation,
)

__all__ = [
    "distance_from_init",
    "feature_dependence",
    "granulated_kendall",
    "jacobian_norm",
    "log_path_norm",
    "log_spectral_norm",
    "rank",
    "tail_parameter",
    "weight_correlation",
]
