"""Certificates, and what correlating the layers does to them."""

from functools import cached_property

import numpy as np
import pandas as pd

from xlc_helpers import theory
from xlc_helpers.studies.study import Study

STUDIES = ("certificates", "certificates_random_prior", "curvature", "curvature_depths", "transfer")


class _AtAnyRadius(Study):
    kind = "certify"


class Summary(_AtAnyRadius):
    """Runs of certify with no attack."""

    attacked = False

    @cached_property
    def every(self) -> pd.DataFrame:
        """The runs at any radius. ``stated`` is each one's certificate, rounded up."""
        runs = _AtAnyRadius(*self.folders).runs
        # Earlier releases' records lack some settings.
        for name, value in {"eps": 0.0, "features": "pixels", "certified_risk": np.nan}.items():
            runs[name] = runs[name].fillna(value) if name in runs else value
        return runs.assign(stated=np.ceil(100 * runs.certified_risk) / 100)

    @cached_property
    def runs(self) -> pd.DataFrame:
        return self.every[(self.every.eps > 0) == self.attacked]

    @cached_property
    def best(self) -> pd.DataFrame:
        """The runs, the lowest certificate first."""
        return self.runs.sort_values("certified_risk")

    @cached_property
    def top(self) -> pd.Series:
        return self.best.iloc[0]

    @cached_property
    def stated(self) -> pd.Series:
        """The best certificate for each data set and kind of features, rounded up."""
        return self.best.groupby(["dataset", "features"]).stated.min()

    @cached_property
    def tried(self) -> pd.DataFrame:
        """Every posterior that was tried."""
        tried = self.table("candidates")
        return tried[tried.id.isin(self.runs.id)]

    @cached_property
    def all_ones(self) -> pd.DataFrame:
        """The sweep of the paper's correlation, as changes from each run's tau nearest to zero."""
        rows = self.tried[self.tried.posterior == "all_ones"]
        nearest = rows.iloc[rows.tau_fraction.abs().argsort()].drop_duplicates("id").set_index("id")
        return rows.assign(certificate=rows.certified_risk - rows.id.map(nearest.certified_risk))

    @cached_property
    def compared(self) -> pd.DataFrame:
        """The best posterior of each kind, in runs that have and lack blocks between layers."""
        if self.runs.empty or "mean_kl" not in self.tried:
            return pd.DataFrame(columns=["id", "posterior"])
        best = self.tried.sort_values("certified_risk").drop_duplicates(["id", "posterior"])
        both = best.posterior.isin(["layer", "full"]).groupby(best.id).transform("sum") == 2
        return best[both & (best.depth > 1)]

    @cached_property
    def layers(self) -> pd.DataFrame:
        """Each layer's blocks, in the ``compared`` runs."""
        return Summary(*self.runs.folder[self.runs.id.isin(self.compared.id)]).table("layers")

    @cached_property
    def corner(self) -> pd.DataFrame:
        """Some entries of a block, from the shallowest of the ``compared`` runs."""
        runs = self.runs[self.runs.id.isin(self.compared.id)].sort_values(["depth", "seed"])
        return Summary(runs.folder.iloc[0]).table("corner")

    @cached_property
    def blocks(self) -> pd.DataFrame:
        """For each run, what the blocks between layers are worth.

        ``saved`` is the nats that the full posterior could take on before it certified no better
        than the one with a block for each layer. ``cut`` is the same against the full posterior
        with those blocks deleted, which lowers its KL by ``cost`` and adds ``added_risk``.
        """
        best = self.compared
        full, layer = (best[best.posterior == k].set_index("id") for k in ("full", "layer"))
        rows = []
        for name, own in full.iterrows():
            run = self.runs.set_index("id").loc[name]
            n, share = int(run.n_bound), (run.delta - run.monte_carlo_delta) / run.n_priors
            risk, added = own.empirical_bound / 100, run.uncoupled_risk - run.coupled_risk
            without = risk + added / 100, own.kl - own.coupling_kl
            rivals = layer.certified_risk[name] / 100
            ends = (
                own.certified_risk / 100,
                rivals,
                theory.inverted_kl_bound(*without, n=n, delta=share),
            )
            mine, *others = (n * theory.binary_kl(risk, end) for end in ends)
            gain = 100 * rivals - own.certified_risk
            rows.append(
                (run.depth, run.seed, own.coupling_kl, added, *np.subtract(others, mine), gain)
            )
        columns = ["depth", "seed", "cost", "added_risk", "saved", "cut", "points"]
        return pd.DataFrame(rows, columns=columns).sort_values(["depth", "seed"])


summarise = Summary
