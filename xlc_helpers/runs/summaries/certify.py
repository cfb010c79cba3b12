"""Certificates, and what correlating the layers does to them."""

from functools import cached_property

import numpy as np
import pandas as pd

from xlc_helpers import theory
from xlc_helpers._statistics import proportion
from xlc_helpers.runs.summaries.study import Study


class Summary(Study):
    """Runs of certify. Each has a ``prior`` that is learnt or random."""

    kind = "certify"

    @cached_property
    def best(self) -> pd.DataFrame:
        """Each run's best certificate, the lowest first."""
        return _with_prior(self.runs).sort_values("certified_risk")

    @cached_property
    def top(self) -> pd.Series:
        """The best run. ``stated`` is its certificate rounded up, and two others stand beside it.

        They are for a fixed network whose risk on the same examples is this run's
        ``empirical_bound``, at 97.5% and with no charge for any search. ``hold_out`` is Clopper
        and Pearson's bound, and ``theorem`` is Theorem 3.1's, were that risk the margin risk.
        """
        top = self.best.iloc[0].copy()
        risk, n = top.empirical_bound / 100, int(top.n_bound)
        top["stated"] = np.ceil(100 * top.certified_risk) / 100
        top["hold_out"] = proportion(np.ceil(risk * n), n)["high"]
        top["theorem"] = 100 * theory.margin_bound(risk, 0.0, n=n, delta=0.025)
        return top

    @cached_property
    def tried(self) -> pd.DataFrame:
        """Every posterior that was tried."""
        return _with_prior(self.table("candidates"))

    @cached_property
    def all_ones(self) -> pd.DataFrame:
        """The sweep of the paper's correlation, as changes from each run's tau nearest to zero."""
        rows = self.tried[self.tried.posterior == "all_ones"]
        nearest = rows.iloc[rows.tau_fraction.abs().argsort()].drop_duplicates("id").set_index("id")
        columns = {"certificate": "certified_risk", "training risk": "empirical_risk"}
        return rows.assign(**{k: rows[v] - rows.id.map(nearest[v]) for k, v in columns.items()})


summarise = Summary


def _with_prior(table: pd.DataFrame) -> pd.DataFrame:
    return table.assign(prior=np.where(table.prior_fraction > 0, "learnt", "random"))
