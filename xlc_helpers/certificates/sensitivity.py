"""Theorem 5.2 beside an attack and a proof, for the fixed network at a posterior's mean."""

import math
from typing import Any

import pandas as pd
import torch
from torch import Tensor

from xlc_helpers import robustness
from xlc_helpers._device import generator
from xlc_helpers.certificates.gaussian import GaussianMLP, plain_network
from xlc_helpers.robustness.attacks.pgd import Attack
from xlc_helpers.robustness.risks import margin_losses, robust_losses

_MOST = 1000  # Examples.
# No label depends on the logits' scale, but the theorem does. It is at its tightest for a margin
# near 1, so the margin is fixed there, and each scale leaves about one of these shares below it.
_GAMMA, _DOUBTFUL = 0.999, (0.1, 0.3, 0.5, 0.7, 0.9)


def theorem_table(network: GaussianMLP, x: Tensor, y: Tensor, eps: float) -> pd.DataFrame:
    """A row for all the examples, and one for each scale. The manual describes the columns."""
    rows = torch.randperm(len(y), generator=generator(0))[:_MOST].to(y.device)
    x, eps = network.encoding.balls(x[rows].to(network.shift.device, torch.float64), eps)
    y = y[rows].to(x.device)
    *hidden, last = (each[0] for each in network.weights(network.shift.detach()[None]))
    model = plain_network([*hidden, last])
    lost = {
        "attacked": robust_losses(model, x, y, Attack(eps, steps=40)),
        "not_proved": ~robustness.certified(model, x, y, eps=eps),
    }

    def shares(chosen: Tensor) -> dict[str, Any]:
        found = {"share": chosen} | {name: each[chosen] for name, each in lost.items()}
        return {name: 100 * float(each.double().mean()) for name, each in found.items()}

    table, top = [shares(torch.ones_like(y, dtype=torch.bool))], model(x).topk(2).values
    leads = (top[:, 0] - top[:, 1]).quantile(x.new_tensor(_DOUBTFUL))
    for lead in leads[leads > 0]:
        scaled = plain_network([*hidden, last * (2 * math.atanh(_GAMMA) / lead)])
        if (confident := ~margin_losses(scaled(x), y, _GAMMA)).any():
            bound = robustness.jacobian_bound(
                scaled, x, y, gamma=_GAMMA, eps=eps, samples=0, method="recursion"
            )
            theorem = {"theorem": bound.certified, "first_order": bound.first_order}
            table.append(shares(confident) | theorem)
    return pd.DataFrame(table)
