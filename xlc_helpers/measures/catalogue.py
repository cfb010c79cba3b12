"""Every measure of Chapter 17 for one trained MLP, under the names that records use."""

from itertools import pairwise

import numpy as np
import pandas as pd
from torch import Tensor

from xlc_helpers import correlation
from xlc_helpers.correlation import balanced, centred_taus, mean_tau
from xlc_helpers.measures import activations, weights
from xlc_helpers.measures.names import VARIANTS
from xlc_helpers.models import MLP

JACOBIAN_INPUTS = 200


def measure_all(model: MLP, initial: MLP, x: Tensor) -> tuple[dict[str, float], pd.DataFrame]:
    """The scalar measures, and a table with a row for each hidden layer. ``x`` is training data."""
    matrices = [weight.detach().cpu() for weight in model.weights]
    even, hidden = balanced(matrices), activations.activations(model, x, None)
    aligned = correlation.alignment(model)
    within = [weights.layer_correlation(matrix) for matrix in matrices]
    layered = {
        "tau": [correlation.tau_hat(*pair) for pair in pairwise(matrices)],
        "alignment": list(aligned.alignment),
        "balanced_rv": [excess_rv(*pair) for pair in pairwise(even)],
        "weight_correlation": within,
        "tail": [activations.layer_tail(values) for values in hidden],
        "dependence": [activations.layer_dependence(values) for values in hidden],
    }
    found = {
        variant: float(value)
        for name, values in layered.items()
        for variant, value in zip(
            VARIANTS[name], (np.mean(values), values[0], values[-1]), strict=True
        )
    }
    found |= {
        "log_spectral_norm": weights.log_spectral_norm(model),
        "log_path_norm": weights.log_path_norm(model),
        "distance_from_init": weights.distance_from_init(model, initial),
        "jacobian_norm": activations.jacobian_norm(model, x[:: -(-len(x) // JACOBIAN_INPUTS)]),
        "tau_centred": float(centred_taus([matrix.double() for matrix in matrices]).mean()),
        "tau_balanced": float(mean_tau(even)),
    }
    table = pd.DataFrame(
        {"layer": aligned.layer} | layered | {"weight_correlation": within[:-1]}
    ).assign(alignment_p_value=aligned.p_value)
    return found, table


def excess_rv(w_prev: Tensor, w_next: Tensor) -> float:
    """The RV coefficient of two layers' Gram matrices, less its mean over all pairings of units."""
    a, b = w_prev @ w_prev.T, w_next.T @ w_next
    n = len(a)
    off_diagonal = (a.sum() - a.trace()) * (b.sum() - b.trace()) / max(1, n * (n - 1))
    expected = a.trace() * b.trace() / n + off_diagonal
    return float(((a * b).sum() - expected) / (a.norm() * b.norm()))
