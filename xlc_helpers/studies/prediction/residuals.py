"""What a measure says of an outcome, beyond what is known already."""

import numpy as np
import pandas as pd

from xlc_helpers._statistics import bootstrap_interval, detectable
from xlc_helpers.measures.ranking import LEAST_CELLS, RESAMPLES


def residual_correlation(
    values: pd.DataFrame, blocks: np.ndarray, cells: np.ndarray, *, by_cell: bool
) -> dict[str, float]:
    """The correlation of the first two columns, given any third, with an interval over cells.

    Values are ranked within their block, and measured from the mean of their block or their cell.
    """
    whole = values.notna().all(axis=1).to_numpy()
    blocks, cells = blocks[whole], pd.factorize(cells[whole])[0]
    ranks = values[whole].groupby(blocks).rank(pct=True)
    left = (ranks - ranks.groupby(cells if by_cell else blocks).transform("mean")).to_numpy()
    n = cells.max(initial=0) + 1
    products = np.zeros((n, left.shape[1], left.shape[1]))
    np.add.at(products, cells, left[:, :, None] * left[:, None])
    counts = np.random.default_rng(0).multinomial(n, np.full(n, 1 / n), RESAMPLES)
    sums = np.tensordot(np.vstack([np.ones(n), counts]), products, 1)
    with np.errstate(divide="ignore", invalid="ignore"):
        if left.shape[1] == 3:
            sums = sums - sums[:, :, 2:] * sums[:, 2:] / sums[:, 2:, 2:]
        found = sums[:, 0, 1] / np.sqrt(sums[:, 0, 0] * sums[:, 1, 1])
    low, high = bootstrap_interval(pd.Series(found[1:] if n >= LEAST_CELLS else [np.nan]))
    ends = {"score_low": low, "score_high": high, "detectable": detectable(low, high)}
    return {"score": found[0]} | ends
