"""Dependence between the weights of consecutive layers."""

from xlc_helpers.correlation.alignment_table import alignment, alignment_tests, require_comparable
from xlc_helpers.correlation.null import null_sd, tau_test
from xlc_helpers.correlation.paths import as_blocks, chains
from xlc_helpers.correlation.penalty import centred_taus, tau_penalty
from xlc_helpers.correlation.symmetries import balanced, mean_tau, move_tau
from xlc_helpers.correlation.table import cross_layer
from xlc_helpers.correlation.tau import tau_hat, unit_profiles

__all__ = ["alignment", "cross_layer", "tau_hat", "tau_penalty", "tau_test"]
