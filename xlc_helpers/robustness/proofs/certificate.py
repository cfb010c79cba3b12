"""Proving that no perturbation in an L2 ball changes a label."""

import warnings
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from xlc_helpers import _progress
from xlc_helpers._checks import require_choice, require_non_negative
from xlc_helpers.models.reading.recording import read
from xlc_helpers.robustness.attacks.pgd import Attack
from xlc_helpers.robustness.inputs import prepared
from xlc_helpers.robustness.proofs.chain import verified
from xlc_helpers.robustness.proofs.circuit import circuit_of
from xlc_helpers.robustness.proofs.prover import Prover
from xlc_helpers.robustness.risks import robust_losses

_ENTRIES = 2**21  # Of a batch's inputs and units.


def certified(
    model: nn.Module,
    x: Tensor,
    y: Tensor,
    *,
    eps: float = 1.0,
    effort: str = "standard",
    progress: bool = False,
) -> Tensor:
    """Whether it is proved that no perturbation of L2 length ``eps`` changes each example's label.

    False means only that no proof was found, so the mean is a lower bound on robust accuracy. The
    proof is about the weights that the model uses, in exact arithmetic, in evaluation mode. It is
    checked in float64, and allows for the rounding of every layer. Inputs are not clipped.

    Args:
        model: Any module that computes affine maps, such as convolutions and batch normalisation,
            max pooling, and activations with known slopes, with or without skip connections. It has
            at most 262,144 values in a layer, and 524,288 units. Anything else is refused by name.
        x: Inputs of shape (n, ...), such as images or the rows of a table.
        y: Integer labels of shape (n,), counted from 0.
        eps: The radius, an L2 length in the units of ``x``.
        effort: ``"quick"`` factorises once, for the network. ``"standard"`` then tunes a proof for
            each example that is left, which deep networks need.
        progress: Whether to show a progress bar.

    Returns:
        A bool for each example, of shape (n,).

    Example:
        >>> proved = robustness.certified(net, x, y, eps=0.1)
        >>> attacked = robustness.pgd(net, x, y, eps=0.1)
        >>> bool((net(attacked).argmax(1) == y)[proved].all())
        True
    """
    require_non_negative("eps", eps)
    require_choice("effort", effort, ("quick", "standard"))
    model, y = prepared(model, x, y)
    prover, y = Prover(circuit_of(verified(read(model, x), model, x))), y.to(x.device)
    # An example that an attack breaks has no proof, and would cost the most to try.
    with warnings.catch_warnings(action="ignore"):  # A weak attack only costs time here.
        standing = ~robust_losses(model, x, y, Attack(eps, steps=20))
    return proved_within(prover, x, y, [eps], standing[None], effort, progress)[0]


@torch.inference_mode(False)
def proved_within(
    prover: Prover,
    x: Tensor,
    y: Tensor,
    radii: Sequence[float],
    standing: Tensor,
    effort: str = "standard",
    progress: bool = False,
) -> Tensor:
    """``certified`` at each of the increasing ``radii``, tried only where ``standing`` is true."""
    circuit = prover.circuit
    size = max(1, _ENTRIES // (circuit.inputs + circuit.units + len(circuit.classes)))
    standing, y = standing.to(x.device), y.to(x.device)
    proved = torch.zeros_like(standing)
    with _progress.bar(int(standing.sum()), "proof", shown=progress) as bar:
        for k in reversed(range(len(radii))):
            bar.update(int((standing[k] & proved[k]).sum()))
            left = (standing[k] & ~proved[k]).nonzero()[:, 0]
            for rows in left.split(size) if len(left) else ():
                floors = prover.floors(x[rows], y[rows], radii[k], own=effort != "quick")
                proved[: k + 1, rows] = (floors > 0).all(1).to(x.device)
                bar.update(len(rows))
    return proved
