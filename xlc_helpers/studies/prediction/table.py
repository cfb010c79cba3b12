"""One table of a study's networks: ``python -m xlc_helpers.studies.prediction.table RUNS OUT``.

It is published in the place of their records, which are far larger.
"""

import argparse
from pathlib import Path

import pandas as pd

from xlc_helpers.measures.names import OWN, VARIANTS
from xlc_helpers.studies.prediction.summary import TABLE, Summary

_RESULTS = (
    *("reached", "last_epoch", "train_loss", "train_risk", "test_risk", "gap"),
    *("train_robust_risk", "test_robust_risk", "test_robust_excess"),
)


def table(study: Summary) -> pd.DataFrame:
    rows = study.networks.sort_values("dataset", kind="stable")
    ours = [name for variants in VARIANTS.values() for name in variants if name in rows]
    measures = [*ours, *(name for name in rows if name.startswith(OWN))]
    return rows[["id", "dataset", "seed", *study.axes, *_RESULTS, *measures]]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", type=Path, help="a folder of measures runs")
    parser.add_argument("out", type=Path, help=f"the folder for {TABLE}, which must not hold one")
    given = parser.parse_args()
    found = table(Summary(given.runs))
    given.out.mkdir(parents=True, exist_ok=True)
    found.to_csv(given.out / TABLE, index=False, float_format="%.6g", mode="x")
