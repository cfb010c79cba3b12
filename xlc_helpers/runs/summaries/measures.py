"""Runs of measures: the effect of holding the correlation, and the ranking of a grid."""

from functools import cached_property

import pandas as pd

from xlc_helpers._statistics import detectable
from xlc_helpers.claims import printed_table
from xlc_helpers.measures import penalty_effects, rank
from xlc_helpers.runs.summaries.study import Study

SPAN = (printed_table().tau_mean.min(), printed_table().tau_mean.max())


class Summary(Study):
    """Runs of ``penalty.yml``, which have effects, or of ``measures.yml``, which have rankings."""

    kind = "measures"

    @cached_property
    def slopes(self) -> pd.DataFrame:
        return penalty_effects(self.runs)

    @cached_property
    def effects(self) -> pd.DataFrame:
        """Each slope times Table 1's range, by ``fit`` (signed or unsigned), outcome and depth."""
        unsigned = penalty_effects(self.runs.assign(tau_centred=self.runs.tau_centred.abs()))
        fits = pd.concat([self.slopes.assign(fit="signed"), unsigned.assign(fit="unsigned")])
        fits = fits.drop(columns="networks").set_index(["fit", "outcome", "depth"]).sort_index()
        return fits * (SPAN[1] - SPAN[0])

    def rankings(self, score: str = "granulated") -> dict[str, pd.DataFrame]:
        """``measures.rank`` for each outcome, with the smallest lead that was ``detectable``."""
        outcomes = {"Gap": "gap", "Robust test risk": "test_robust_risk"}
        found = {name: rank(self.runs, outcome=to, score=score) for name, to in outcomes.items()}
        return {
            name: table.assign(detectable=detectable(table.lead_low, table.lead_high))
            for name, table in found.items()
        }


summarise = Summary
