"""Certificates under attack."""

from functools import cached_property

import pandas as pd

from xlc_helpers import theory
from xlc_helpers.studies.certification.summary import Summary

STUDIES = ("attacked", "attacked_radii", "attacked_depths")
_NETWORK = ["dataset", "features", "n_features", "depth", "width", "curvature_rounds", "seed"]
_FORMS = ["theorem", "first_order"]


class Attacked(Summary):
    """Runs of certify with a radius."""

    attacked = True

    @cached_property
    def curve(self) -> pd.DataFrame:
        """The best run at each radius, 0 included, of the network that has the most radii."""
        runs = self.every.sort_values("certified_risk").drop_duplicates([*_NETWORK, "eps"])
        return max((own for _, own in runs.groupby(_NETWORK)), key=len).sort_values("eps")

    @cached_property
    def top(self) -> pd.Series:
        """The best run at the radius that was tried most."""
        return self.best[self.best.eps == self.runs.eps.mode().max()].iloc[0]

    @cached_property
    def gains(self) -> pd.DataFrame:
        """For each run, its certificates, and the ``points`` that the blocks between layers save.

        ``exact`` is the saving if the draws' mean were the training risk, with no Monte Carlo term.
        """
        if self.compared.empty:
            return pd.DataFrame()
        runs, rows = self.runs.set_index("id"), []
        for name, own in self.compared.set_index("posterior").groupby("id"):
            run, bounds = runs.loc[name], own.certified_risk
            n, share = int(run.n_bound), (run.delta - run.monte_carlo_delta) / run.n_priors
            layer, full = (
                theory.inverted_kl_bound(own.empirical_risk[k] / 100, own.kl[k], n=n, delta=share)
                for k in ("layer", "full")
            )
            saved = {"points": bounds["layer"] - bounds["full"], "exact": 100 * (layer - full)}
            rows.append({"eps": run.eps, "depth": run.depth, **bounds, **saved})
        return pd.DataFrame(rows)

    @cached_property
    def theorem(self) -> pd.Series:
        """For the mean network of ``top``: each limit on its error under attack, in points.

        Theorem 5.2 speaks only of the confident examples, so the others count as errors. It is
        given its best scale, chosen on the same examples, and pays nothing for their luck.
        """
        rows = Summary(self.top.folder).table("theorem")
        whole, parts = rows.iloc[0], rows.iloc[1:].reindex(columns=["share", *_FORMS])
        limits = 100 - (1 - parts[_FORMS].clip(upper=100) / 100).mul(parts.share, axis=0)
        return pd.concat([whole[["attacked", "not_proved"]], limits.min().fillna(100)])
