"""How well each measure orders a grid of networks."""

import warnings
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path

import pandas as pd

from xlc_helpers._statistics import detectable
from xlc_helpers.measures import rank
from xlc_helpers.measures.kendall import Comparisons, codes_of, group_ids
from xlc_helpers.measures.ranking import networks_of
from xlc_helpers.runs.measures import MeasuresSettings
from xlc_helpers.studies.prediction.figures import MAIN, NAMES
from xlc_helpers.studies.prediction.residuals import residual_correlation
from xlc_helpers.studies.study import Study

TABLE = "networks.csv"
OUTCOMES = {"Gap": "gap", "Error under attack": "test_robust_risk"}
KNOWN = {"Nothing": (0, 0), "Curvature": (1, 0), "Settings": (0, 1), "Both": (1, 1)}
_NO_AXES = ("seed", "measure", "out", "device", "threads")


class Summary(Study):
    """Runs of ``measures`` on a grid, as records or as one table."""

    kind = "measures"

    @cached_property
    def runs(self) -> pd.DataFrame:
        table = Path(self.folders[0]) / TABLE
        return pd.read_csv(table) if table.is_file() else super().runs

    @cached_property
    def within(self) -> list[str]:
        """Networks of different data sets are never compared."""
        return ["dataset"] if "dataset" in self.runs and self.runs.dataset.nunique() > 1 else []

    @cached_property
    def axes(self) -> list[str]:
        """The settings that vary within a data set."""
        names = [k for k in MeasuresSettings.model_fields if k in self.runs and k not in _NO_AXES]
        texts = self.runs[names].map(str)
        return [k for k in names if texts.groupby("dataset")[k].nunique().max() > 1]

    @cached_property
    def networks(self) -> pd.DataFrame:
        return networks_of(self.runs, "gap", [*self.axes, *self.within])

    @cached_property
    def scored(self) -> pd.DataFrame:
        """The networks that a ranking scores. The first of several seeds only makes choices."""
        kept = self.networks[self.networks.reached]
        return kept[kept.seed > kept.seed.min()] if kept.seed.nunique() > 1 else kept

    def ranking(
        self,
        outcome: str,
        fixed: Sequence[str] = (),
        columns: Sequence[str] | None = None,
        baseline: str | None = None,
    ) -> pd.DataFrame:
        """``measures.rank`` with some axes held ``fixed``, and the lead that would have shown."""
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Too few networks")  # No interval is shown.
            table = rank(
                self.runs,
                outcome=OUTCOMES[outcome],
                axes=[each for each in self.axes if each not in fixed],
                within=[*self.within, *fixed],
                columns=columns,
                baseline=baseline,
            )
        table["detectable"] = detectable(table.lead_low, table.lead_high)
        return table.set_index("measure").dropna(subset="score")

    @cached_property
    def rankings(self) -> dict[str, pd.DataFrame]:
        """A ranking for each outcome. Empty without a grid."""
        found = {}
        for outcome in OUTCOMES if self.axes else ():
            try:
                table = self.ranking(outcome)
            except ValueError:
                continue
            if not table.empty:
                found[outcome] = table
        return found

    def parts(self, outcome: str, column: str) -> pd.DataFrame:
        """A column's score along each setting alone, with a column for each data set."""
        found: dict[object, dict[str, float]] = {}
        for dataset, rows in self.scored.groupby("dataset"):
            x, y = (rows[name].to_numpy(float) for name in (column, OUTCOMES[outcome]))
            found[dataset] = dict.fromkeys(self.axes, float("nan"))
            for axis in self.axes:
                others = codes_of(rows[["seed", *(each for each in self.axes if each != axis)]])
                with suppress(ValueError):  # No two networks differ in it alone.
                    pairs = Comparisons(codes_of(rows[[axis]]), group_ids(others))
                    found[dataset][axis] = pairs.scores(x, y)[0][0]
        return pd.DataFrame(found)

    def main_scores(self) -> pd.DataFrame:
        """The scores that answer the question, in words."""
        shown, columns = [*MAIN, "first_seed"], {}
        for outcome, table in self.rankings.items():
            columns[outcome] = table.apply(interval, axis=1)
            if "limit" in self.axes and len(self.axes) > 1:
                at_one_size = self.ranking(outcome, ["limit"], table.index.intersection(MAIN))
                columns[f"{outcome}, at one training size"] = at_one_size.apply(interval, axis=1)
        found = pd.DataFrame(columns).reindex(shown).dropna(how="all")
        return found.rename(index=NAMES).rename_axis("Measure")

    def scores(self, outcome: str) -> pd.DataFrame:
        """A whole ranking in words, with each score split by setting and by data set."""
        table = self.rankings[outcome]
        layers = table.variant.str.extract("_(abs_mean|mean|first|last)$")[0]
        layers = layers.replace("abs_mean", "mean absolute").radd(", ").fillna("")
        columns = {
            "Score": table.apply(interval, axis=1),
            "Sign and layer": table.sign.map({1: "+", -1: "−"}) + layers,
            "Sign error": table.sign_error,
            "CMI": table.cmi,
        }
        ranked = table[table.variant.isin(self.scored.columns)]
        parts = {k: row.sign * self.parts(outcome, row.variant) for k, row in ranked.iterrows()}
        along = pd.DataFrame({name: each.mean(axis=1) for name, each in parts.items()})
        on = pd.DataFrame({name: each.mean() for name, each in parts.items() if self.within})
        found = pd.DataFrame(columns).join([along.T.add_prefix("Along "), on.T.add_prefix("On ")])
        return found.rename(index=NAMES).rename_axis("Measure")

    @cached_property
    def added(self) -> pd.DataFrame:
        """The partial correlations of Eq. 31 and of the information, by what is known."""
        kept, found = self.networks[self.networks.reached], {}
        blocks = group_ids(codes_of(kept[["dataset"]]))
        cells = group_ids(codes_of(kept[[*self.axes, *self.within]]))
        for outcome, table in self.rankings.items():
            if MAIN[2] not in table.index:
                continue
            for name in pd.Index(MAIN[:2]).intersection(table.index):
                values = kept[[table.variant[name], OUTCOMES[outcome], MAIN[2]]]
                for known, (curvature, settings) in KNOWN.items():
                    found[outcome, name, known] = residual_correlation(
                        values.iloc[:, : 2 + curvature], blocks, cells, by_cell=bool(settings)
                    )
        return pd.DataFrame.from_dict(found, "index").dropna()

    def additions(self) -> pd.DataFrame:
        """The same in words, with a column for each thing known."""
        words = self.added.apply(interval, axis=1).unstack(sort=False).reindex(columns=list(KNOWN))
        words.index = [f"{outcome}: {NAMES[name].lower()}" for outcome, name in words.index]
        return words.rename_axis("Outcome and measure")


summarise = Summary


def interval(row: pd.Series, name: str = "score") -> str:
    ends = f" [{row[f'{name}_low']:z.2f}, {row[f'{name}_high']:z.2f}]"
    return f"{row[name]:z.2f}" + (ends if pd.notna(row[f"{name}_low"]) else "")
