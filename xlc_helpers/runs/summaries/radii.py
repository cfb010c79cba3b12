"""Adversarial risk at several radii, set against the correlation of the same networks."""

from functools import cached_property

import pandas as pd

from xlc_helpers._statistics import LEVEL, detectable_correlation, spearman
from xlc_helpers.runs.summaries.study import Study
from xlc_helpers.runs.summaries.train import ROW, TAUS

OUTCOMES = {
    "test_robust_risk": "adversarial test risk",
    "test_robust_excess": "risk that the attack adds",
    "robust_gap": "gap under attack",
}
SATURATED = 95.0  # Points. A row above this has no room left to differ from another.


class Summary(Study):
    """Runs of radii. Only seeds that cover the most rows count, so that rows can be compared."""

    kind = "radii"

    @cached_property
    def risks(self) -> pd.DataFrame:
        """A row for each network and radius, with the network's correlations."""
        covered = self.runs.groupby("seed").size()
        whole = self.runs[self.runs.seed.map(covered) == covered.max()]
        return self.table("risks").merge(whole[["id", *TAUS]], on="id")

    @cached_property
    def usable(self) -> list[float]:
        """The radii at which no row's mean adversarial test risk is saturated."""
        worst = self.risks.groupby(["radius", *ROW]).test_robust_risk.mean().groupby("radius").max()
        return list(worst.index[worst < SATURATED])

    @cached_property
    def association(self) -> pd.DataFrame:
        """Spearman's rho over the rows' means. It is ``clear`` by its permutation p-value."""
        found = []
        for radius in self.usable:
            rows = self.risks[self.risks.radius == radius].groupby(ROW)[[*OUTCOMES, *TAUS]].mean()
            for outcome in OUTCOMES:
                found += [
                    (radius, outcome, tau, *spearman(rows[tau], rows[outcome])) for tau in TAUS
                ]
        links = pd.DataFrame(found, columns=["radius", "outcome", "statistic", "rho", "p_value"])
        return links.assign(clear=links.p_value < LEVEL)

    def with_risk(self, statistic: str) -> pd.DataFrame:
        """One statistic's ``association`` with the adversarial test risk, the planned outcome."""
        return self.association.query("outcome == 'test_robust_risk' and statistic == @statistic")

    @property
    def detectable(self) -> float:
        """The true correlation that this many rows would show four times in five, by Fisher's z."""
        return detectable_correlation(self.risks.groupby(ROW).ngroups)


summarise = Summary
