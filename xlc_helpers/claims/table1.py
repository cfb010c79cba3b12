"""What the cross-layer paper says of its own Table 1, checked against the printed numbers."""

from collections.abc import Callable

import pandas as pd
from scipy import stats

from xlc_helpers.claims._algebra import claims_in
from xlc_helpers.claims.claim import Evidence, Outcome, Statement


def printed_table() -> pd.DataFrame:
    """Table 1: means and standard deviations over 10 runs on CIFAR-10, with the gap in points."""
    return pd.DataFrame(
        [
            (2, "relu6", 3e-5, 1.2e-5, 49.69, 0.39),
            (2, "sigmoid", 7.8e-5, 4e-6, 52.61, 0.28),
            (2, "linear", 6.5e-5, 1.2e-5, 11.51, 0.39),
            (4, "relu6", 3.95e-4, 3.3e-5, 45.86, 0.19),
            (4, "sigmoid", 6.76e-4, 2.4e-5, 57.38, 0.42),
            (4, "linear", 4.37e-4, 3.3e-5, 11.74, 0.19),
            (8, "relu6", 2.49e-3, 3.46e-4, 47.11, 0.66),
            (8, "sigmoid", 6.05e-3, 1.5e-4, 55.61, 1.02),
            (8, "linear", 1.83e-4, 3.46e-4, 11.06, 0.66),
        ],
        columns=["depth", "activation", "tau_mean", "tau_sd", "gap", "gap_sd"],
    )


def printed_matches(pick: Callable) -> list[bool]:
    """For each depth, whether ``pick`` takes the same network for its tau and for its gap."""
    return [pick(rows.tau_mean) == pick(rows.gap) for _, rows in printed_table().groupby("depth")]


def extremes_agree(*, pick: Callable = pd.Series.idxmax) -> Outcome:
    """Whether, at each depth, one network is the extreme in both tau and the gap."""
    table, agree = printed_table(), printed_matches(pick)
    pooled = stats.spearmanr(table.tau_mean, table.gap)
    detail = (
        f"True of the printed numbers at {sum(agree)} of {len(agree)} depths. Over all nine rows "
        f"the Spearman correlation is {pooled.statistic:.2f} ($p = {pooled.pvalue:.2f}$)."
    )
    return Outcome(all(agree), Evidence.EXACT if all(agree) else Evidence.COUNTEREXAMPLE, detail)


CLAIMS = (
    claims_in("04_generalization_gap")(
        "table-1-order",
        "In Table 1, the highest correlation has the largest gap",
        "Section 6.2, Table 1",
        Statement(
            r"At each depth, the network with the highest $\bar\tau$ has the largest gap.",
            extremes_agree,
        ),
        note="This checks the sentence against the printed table. The linked chapter repeats the "
        "experiment.",
    ),
)
