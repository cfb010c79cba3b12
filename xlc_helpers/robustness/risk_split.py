"""The terms of Lemma 5.1, measured with an attack."""

import math
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from xlc_helpers._checks import require_non_negative
from xlc_helpers.robustness.attack import Attack
from xlc_helpers.robustness.inputs import check_inputs
from xlc_helpers.robustness.risks import all_logits, in_points, margin_losses


@dataclass(frozen=True)
class RiskTerms:
    """``adversarial = natural + conditional * (100 - natural) / 100``, all in points.

    Among the examples whose margin is above gamma, ``conditional`` is the share that the attack
    takes to gamma or below, and ``misclassified`` the share that it takes to 0 or below, which is
    what Theorem 5.2 bounds. Both are NaN if there is no such example.
    """

    natural: float
    conditional: float
    adversarial: float
    misclassified: float


def risk_terms(
    model: nn.Module, x: Tensor, y: Tensor, *, gamma: float = 0.0, **attack: Any
) -> RiskTerms:
    """Split the adversarial risk at softmax margin ``gamma`` as Lemma 5.1 does.

    ``attack`` holds the options of ``pgd``. An attack can miss adversarial inputs, so every term
    but the natural risk is a lower bound.
    """
    require_non_negative("gamma", gamma)
    if gamma >= 1:
        raise ValueError(f"gamma is a gap between probabilities, below 1, not {gamma}.")
    options = Attack(**attack)
    y = check_inputs(model, x, y, options.bounds)
    clean = all_logits(model, x, options.batch_size)
    attacked, margins = [], []
    for found, margin in options.batches(model, x, y):
        attacked.append(all_logits(model, found, options.batch_size))
        margins.append(margin)
    y = y.to(clean.device)
    failed, flipped = margin_losses(clean, y, gamma), torch.cat(margins) <= 0
    lost = failed | flipped | margin_losses(torch.cat(attacked), y, gamma)

    def among_confident(event: Tensor) -> float:
        return math.nan if failed.all() else float(in_points(event[~failed]))

    return RiskTerms(
        natural=float(in_points(failed)),
        conditional=among_confident(lost),
        adversarial=float(in_points(lost)),
        misclassified=among_confident(flipped),
    )
