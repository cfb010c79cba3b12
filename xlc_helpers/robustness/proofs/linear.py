"""The exact robust risk of a linear classifier."""

import math

import torch
from torch import Tensor, nn

from xlc_helpers._checks import require_choice, require_non_negative
from xlc_helpers.models.reading.recording import read
from xlc_helpers.robustness.inputs import prepared
from xlc_helpers.robustness.proofs.chain import divided, folded, verified
from xlc_helpers.robustness.risks import in_points

_DUAL_ORDERS = {"l1": math.inf, "l2": 2.0, "linf": 1.0}


def linear_robust_risk(
    model: nn.Module, x: Tensor, y: Tensor, *, eps: float = 1.0, norm: str = "l2"
) -> float:
    """The exact 0-1 risk of a linear network under unclipped attacks of radius ``eps``, in points.

    An example is robust if and only if ``z_y - z_j > eps * |w_y - w_j|`` for every other class j,
    where ``z`` are its logits, ``w_j`` is a row of the Jacobian, and the norm is dual to ``norm``
    (``"l1"``, ``"l2"`` or ``"linf"``). A lead that rounding could undo counts as lost.

    Args:
        model: Any module that computes an affine map.
        x: Inputs of shape (n, ...), such as images or the rows of a table.
        y: Integer labels of shape (n,), counted from 0.
        eps: The radius, a length in the units of ``x``, as for ``pgd``.
        norm: ``"l1"``, ``"l2"`` or ``"linf"``.

    Example:
        >>> line = torch.nn.Linear(2, 2, bias=False)
        >>> line.weight.data = torch.tensor([[3.0, 4.0], [0.0, 0.0]])
        >>> point, label = torch.tensor([[0.6, 0.8]]), torch.tensor([0])  # 1 from the boundary
        >>> [robustness.linear_robust_risk(line, point, label, eps=eps) for eps in (0.9, 1.1)]
        [0.0, 100.0]
    """
    require_choice("norm", norm, _DUAL_ORDERS)
    require_non_negative("eps", eps)
    model, y = prepared(model, x, y)
    graph = verified(read(model, x), model, x)
    if others := [node.op for node in graph.nodes[1:] if node.kind not in ("layer", "affine")]:
        raise ValueError(
            f"The exact risk needs a linear model, and this one computes {others[0]}. Use "
            "robust_risk, which attacks any model."
        )
    chain, lost = folded(divided(graph)), []
    (rows,) = chain.weights
    distances = torch.stack([(rows - row).norm(_DUAL_ORDERS[norm], dim=1) for row in rows])
    for part, labels in zip(x.detach().split(1000), y.to(rows.device).split(1000), strict=True):
        (z,) = chain.clean(part)
        leads = z.gather(1, labels[:, None]) - z - chain.rounding(part, eps)
        lost.append(~(leads > eps * distances[labels]).scatter(1, labels[:, None], True).all(1))
    return float(in_points(torch.cat(lost)))
