"""Multi-information, estimated by a copula's log density at points that it was not fitted to."""

import numpy as np
from numpy.typing import NDArray

from xlc_helpers import density


def held_out_scores(train: NDArray, test: NDArray, seed: int) -> dict[str, NDArray]:
    """The log density at each row of ``test``, in nats, of each copula fitted to ``train``."""
    margins = density.PIT().fit(train)
    u, v = margins.transform(train, seed=seed), margins.transform(test, seed=seed + 1)
    copulas = {
        "log_series": density.LogSeriesCopula(seed=seed),
        "gaussian": density.GaussianCopula(),
    }
    return {name: copula.fit(u).logpdf(v) for name, copula in copulas.items()}


def averaged(scores: dict[str, NDArray]) -> dict[str, float]:
    """Each mean score, and its standard error over the held-out points."""
    means = {name: float(each.mean()) for name, each in scores.items()}
    return means | {
        f"{name}_se": float(each.std() / np.sqrt(len(each))) for name, each in scores.items()
    }
