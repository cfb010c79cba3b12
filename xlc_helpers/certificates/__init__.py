"""Stochastic networks, and PAC-Bayes certificates for their risk."""

from xlc_helpers.certificates.bound import Certificate, certify, pass_risks, streams
from xlc_helpers.certificates.coupling import Coupling
from xlc_helpers.certificates.margin import margin_table
from xlc_helpers.certificates.network import StochasticMLP
from xlc_helpers.certificates.procedure import Plan, Search, search

__all__ = ["Certificate", "Coupling", "Search", "StochasticMLP", "certify", "search"]
