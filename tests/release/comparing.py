"""Comparing numbers that other hardware gave."""

import math
import re

import pandas as pd

# Timings, and prose that may be reworded.
IGNORED = {"seconds", "audit_seconds", "notes"}
# Processors and thread counts round differently, and training carries that on.
RELATIVE = 1e-3
ABSOLUTE = {
    # PIT seeds its spreading of ties from the data's bytes, so one last bit redraws it. Only the
    # presence of these is checked here; tests/density checks their values.
    r"dependence|gain_|largest_error|/(information|scores|copulas|bivariate)/": math.inf,
    r"/recovery/(log_series|gaussian)": math.inf,
    # One example on the decision boundary: of 100 attacked, or of the 362 in the test split.
    r"robust_(risk|excess|gap)": 1.01,
    r"(train|test)_(margin_)?risk|gap": 0.3,
    # Rounding can tip a max pooling, after which a CNN's training takes a slightly other path.
    r"^cnn": 0.01,
    r"/portable corner/": 0.002,
    r"/portable (leads|densities)/": math.inf,
    "": 1e-4,
}


def portable(tables):
    """What another kind of processor can repeat, even with the release's own code.

    It moves a posterior's correlations by up to 0.001. It also redraws PIT's ties, and so every
    score of a ``FeatureDensity``.
    """
    loose = ("corner", "leads", "densities")
    kept = {f"portable {name}" if name in loose else name: rows for name, rows in tables.items()}
    if "detectors" in kept:
        rivals = "detector in ('energy', 'neighbours', 'mahalanobis')"
        kept["detectors"] = pd.DataFrame(kept["detectors"]).query(rivals).to_dict("list")
    return kept


def differences(old, new, where=""):
    """Where ``new`` departs from ``old``. It may have more keys."""
    if isinstance(old, dict):
        for key in old.keys() - IGNORED:
            if key in new:
                yield from differences(old[key], new[key], f"{where}/{key}")
            else:
                yield f"{where}/{key} is gone"
    elif isinstance(old, list) and len(old) == len(new):
        for k, pair in enumerate(zip(old, new, strict=True)):
            yield from differences(*pair, f"{where}[{k}]")
    elif isinstance(old, float) and new is not None:
        slack = next(value for key, value in ABSOLUTE.items() if re.search(key, where))
        close = math.isclose(old, new, rel_tol=RELATIVE, abs_tol=slack)
        if not close and not (math.isnan(old) and math.isnan(new)):
            yield f"{where} was {old}, and is {new}"
    elif old != new:
        yield f"{where} was {old!r}, and is {new!r}"


def assert_same(old, new, name=""):
    found = sorted(differences(old, new, name))
    assert not found, "\n".join(found)
