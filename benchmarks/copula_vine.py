"""LogSeriesCopula beside the TLL vine on known laws: python benchmarks/copula_vine.py

Real features are compared by the features run. These cases probe the ends: no dependence, and
dependence too strong for the grid. Times are wall seconds for one fit on two threads.
"""

from functools import partial

import numpy as np
from harness import race, save
from threadpoolctl import threadpool_limits

from xlc_helpers import density

N_TEST, THREADS = 49_000, 2


def gaussian(correlation: float, n: int, rng: np.random.Generator) -> np.ndarray:
    return rng.multivariate_normal(np.zeros(4), np.where(np.eye(4), 1, correlation), n)


def edge_filters(n: int, rng: np.random.Generator) -> np.ndarray:
    """Four rectified views of two sources, which share a random contrast."""
    mixed = rng.standard_normal((n, 2)) @ [[1, 0.9, -1, 0.1], [0, 0.3, 0.2, 1]]
    mixed += 0.15 * rng.standard_normal((n, 4))
    return np.maximum(rng.gamma(1.0, size=(n, 1)) * mixed + 0.3, 0)


if __name__ == "__main__":
    rng, rows = np.random.default_rng(0), []
    cases = [(f"Gaussian, {r}", gaussian(r, 49_000 + N_TEST, rng)) for r in (0, 0.4, 0.97, 0.995)]
    cases += [("edge filters", edge_filters(n + N_TEST, rng)) for n in (49_000, 2000)]
    cases += [("Gaussian, 0", gaussian(0, 2000 + N_TEST, rng))]
    for case, x in cases:
        pit = density.PIT().fit(x[N_TEST:])
        u, v = pit.transform(x[N_TEST:]), pit.transform(x[:N_TEST])
        fits = {
            "log_series": density.LogSeriesCopula(),
            "vine": density.VineCopula(threads=THREADS),
        }
        with threadpool_limits(THREADS):
            seconds = race(
                {name: partial(copula.fit, u) for name, copula in fits.items()}, rounds=1
            )
        row = {"case": case, "n": len(u), "threads": THREADS}
        for name, copula in fits.items():
            row |= {f"{name}_gain": copula.logpdf(v).mean(), f"{name}_seconds": seconds[name]}
        rows.append(row | {"share_of_vine": seconds["log_series"] / seconds["vine"]})
    save("copula_vine", rows)
