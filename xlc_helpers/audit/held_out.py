"""Which of the data the audit takes as unseen, and the hold-out bounds that rest on that."""

import os
from pathlib import Path
from typing import Literal

import pandas as pd

from xlc_helpers.audit.samples import Data
from xlc_helpers.certificates.held_out import largest_risk
from xlc_helpers.data.dataset import Dataset
from xlc_helpers.data.folders import ImageFolder
from xlc_helpers.models.held_out import mark, seen_by
from xlc_helpers.models.loading.sources import Opened, Source
from xlc_helpers.records.reading import RECORD_FILE

# The data's own test split, the fifth that ``data.load`` holds out, or all of the data.
Unseen = Literal["split", "fifth", "all"]
CAVEATS = {
    "all": (
        "is not split, so all of it is test data, with no gap. If the model was trained on any "
        "of it, these errors are too low: give unseen data."
    ),
    "fifth": "is not split, so its test data are the fifth that data.load holds out of training.",
}
_DELTA = 0.05


def unseen_part(data: Data, given: Source, opened: Opened) -> Unseen:
    """Of data with no split, only the fifth if the model has probably seen the rest."""
    if data.has_split:
        return "split"
    # A table or a Dataset is what training is given.
    if isinstance(data.given, Dataset) or data.columns is not None or _of_a_run(given):
        return "fifth"
    if opened.module is None or (seen := seen_by(opened.module)) is None:
        return "all"
    # A folder is not read to find out.
    if isinstance(data.source, ImageFolder) or seen in map(mark, data.source.x_train):
        return "fifth"
    return "all"


def with_bounds(tables: dict[str, pd.DataFrame], data: Data) -> dict[str, pd.DataFrame]:
    """The tables of risks and of robustness, with ``certificates.holdout``'s bound as a column."""
    if isinstance(data.source, Dataset) and "test" in data.source.balanced:
        return tables  # Classes that were taken in turn are no random sample.
    risks = tables["risks"]
    test = risks[risks["measure"] == "test_risk"]
    found = {"risks": risks.assign(bound=_bounds(test["value"], test["n"]))}
    if "certified" in (curve := tables["robustness"]):
        attacked = curve[curve["eps"] > 0]
        found["robustness"] = curve.assign(
            bound=_bounds(100 - attacked["certified"], attacked["n"])
        )
    return tables | found


def _bounds(risks: pd.Series, counts: pd.Series) -> pd.Series:
    """They hold all at once, so that any one may be chosen afterwards."""
    return risks.combine(
        counts, lambda risk, n: largest_risk(round(risk * n / 100), n, _DELTA / len(risks))
    )


def _of_a_run(given: Source) -> bool:
    """Whether this is a run's folder, or the weights in one."""
    if not isinstance(given, str | os.PathLike):
        return False
    path = Path(given).expanduser()
    return ((path.parent if path.is_file() else path) / RECORD_FILE).is_file()
