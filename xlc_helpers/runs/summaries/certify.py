"""Certificates, and what correlating the layers does to them."""

from functools import cached_property

import numpy as np
import pandas as pd

from xlc_helpers.runs.summaries.study import Study


class Summary(Study):
    """Runs of certify. Each has a ``prior`` that is learnt or random."""

    kind = "certify"

    @cached_property
    def best(self) -> pd.DataFrame:
        """Each run's best certificate, the lowest first."""
        return _with_prior(self.runs).sort_values("certified_risk")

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
