"""Training runs, set beside the cross-layer paper's Table 1 and Figures 1 and 2."""

from functools import cached_property

import pandas as pd

from xlc_helpers._statistics import LEVEL, bonferroni
from xlc_helpers.claims.table1 import printed_table
from xlc_helpers.plots.training import pairs_in
from xlc_helpers.runs.summaries.study import Study

ROW = ["depth", "activation"]
RISKS = ["test_risk", "test_robust_risk", "test_robust_excess", "robust_gap"]
TAUS = ["tau_mean", "tau_abs_mean"]
_CLASSES = 10  # Of Table 1's networks.


class Summary(Study):
    """Training runs. Rows of Table 1 may have different numbers of seeds."""

    kind = "train"

    @cached_property
    def history(self) -> pd.DataFrame:
        return self.table("history")

    @cached_property
    def layers(self) -> pd.DataFrame:
        """Each pair of layers. ``significant`` corrects for the other pairs in its network."""
        pairs = self.table("layers")
        corrected = bonferroni(pairs.p_value, pairs.depth - 1)
        return pairs.assign(significant=corrected < LEVEL, uncorrected=pairs.p_value < LEVEL)

    @property
    def seeds(self) -> str:
        """The number of seeds in a row, in words."""
        fewest, most = self.rows.seeds.min(), self.rows.seeds.max()
        return f"{fewest} to " * int(fewest < most) + f"{most} seed" + "s" * int(most > 1)

    @cached_property
    def rows(self) -> pd.DataFrame:
        """Means over seeds for each depth and activation, with the paper's as ``*_paper``."""
        cells = self.runs.groupby(ROW)
        means = cells[["gap", *TAUS]].mean().assign(seeds=cells.size())
        rows = means.join(printed_table().set_index(ROW).add_suffix("_paper"))
        return rows.assign(gap_off=rows.gap - rows.gap_paper)

    @cached_property
    def readings(self) -> pd.DataFrame:
        """Each run's mean correlation, with or without signs, and with either divisor in Eq. 31."""
        pairs = self.layers.set_index([*ROW, "id"])
        last = pairs.groupby("id").cumcount(ascending=False) == 0
        literal = pairs.tau.where(~last, pairs.tau * _CLASSES / pairs.width)
        each = {"signed": pairs.tau, "magnitudes": pairs.tau.abs()}
        each |= {"printed divisor": literal, "both": literal.abs()}
        return pd.DataFrame(each).groupby([*ROW, "id"]).mean()

    @cached_property
    def close(self) -> pd.Series:
        """For each reading, how many rows have a mean within a factor of two of Table 1's."""
        ratio = self.readings.groupby(ROW).mean().div(self.rows.tau_mean_paper, axis=0)
        return ((ratio >= 0.5) & (ratio <= 2)).sum()

    @cached_property
    def spread(self) -> pd.DataFrame:
        """Each reading's s.d. over seeds, in units of the paper's.

        The linear rows are left out, since Table 1 repeats the ReLU6 rows' s.d. in them.
        """
        ratio = self.readings.groupby(ROW).std().div(self.rows.tau_sd_paper, axis=0)
        return ratio.drop("linear", level="activation", errors="ignore").dropna()

    @cached_property
    def extremes(self) -> pd.DataFrame:
        """The activations with the extreme correlations and gaps, at depths that have three."""
        found = [
            (tau, depth, *(pick[1] for pick in (a.idxmax(), b.idxmax(), a.idxmin(), b.idxmin())))
            for tau in TAUS
            for depth, rows in self.rows.groupby("depth")
            if len(rows) >= 3
            for a, b in [(rows[tau], rows.gap)]
        ]
        names = ["statistic", "depth", "highest", "largest gap", "lowest", "smallest gap"]
        return pd.DataFrame(found, columns=names)

    @cached_property
    def matches(self) -> pd.DataFrame:
        """For each statistic, the depths at which its ``top`` and ``bottom`` are the gap's."""
        each = self.extremes.set_index("statistic")
        top, bottom = each.highest == each["largest gap"], each.lowest == each["smallest gap"]
        return pd.DataFrame({"top": top, "bottom": bottom}).groupby("statistic").sum()

    @cached_property
    def late(self) -> pd.DataFrame:
        """Each seed and beta's means over the second half of training."""
        late = self.history[self.history.epoch > self.history.epochs / 2]
        return late.groupby(["seed", "beta"])[[*RISKS, *TAUS]].mean()

    @cached_property
    def shallow(self) -> pd.DataFrame:
        """The runs with Figure 1's network, ReLU6 at depth 2, each with its one pair's test."""
        same = self.runs.query("depth == 2 and activation == 'relu6'")
        return same.merge(self.layers[["id", "null_sd", "p_value"]], on="id")

    @cached_property
    def paths(self) -> pd.DataFrame:
        """``paths_of`` the runs of depth 8, with their activations."""
        deep = self.history[self.history.depth == 8].groupby("activation")
        return pd.concat(paths_of(rows).assign(activation=name) for name, rows in deep)


summarise = Summary


def changes(by_beta: pd.DataFrame) -> pd.DataFrame:
    """Within each seed, the change from one beta to the next, of a table like ``late``."""
    return by_beta[[*RISKS, *TAUS]].groupby("seed").diff().dropna()


def together(by_beta: pd.DataFrame) -> pd.DataFrame:
    """How many of the ``changes`` in each risk (row) share their sign with each tau's (column)."""
    change = changes(by_beta)
    return pd.DataFrame({tau: (change[RISKS].mul(change[tau], axis=0) > 0).sum() for tau in TAUS})


def paths_of(history: pd.DataFrame) -> pd.DataFrame:
    """A row for each run and pair of layers: where its correlation ends, and how it got there.

    ``tau`` is the last value, ``z`` the same in null s.d., and ``null`` the growth of that s.d.
    ``size`` is the mean magnitude over epochs, and ``outside`` the share beyond two null s.d.
    ``first`` and ``later`` are the first jump and the largest other, as shares of the range.
    """
    rows = []
    for _, run in history.groupby("id"):
        for k in pairs_in(run):
            tau, sd = (run[f"{name}_{k}"].to_numpy() for name in ("tau", "null_sd"))
            jumps = pd.Series(tau).diff().abs() / (tau.max() - tau.min())
            row = {"pair": k, "tau": tau[-1], "z": tau[-1] / sd[-1], "null": sd[-1] / sd[0]}
            row |= {"outside": (abs(tau) > 2 * sd)[1:].mean(), "size": abs(tau)[1:].mean()}
            row |= {"first": jumps[1], "later": jumps[2:].max()}
            rows.append(row | {"pairs": "early" if k <= 3 else "later"})
    return pd.DataFrame(rows)
