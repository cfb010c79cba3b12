"""Proving that no perturbation in an L2 ball changes a label."""

import warnings

import torch
from torch import Tensor, nn

from xlc_helpers import _progress
from xlc_helpers._checks import require_non_negative
from xlc_helpers.robustness.attacks.pgd import Attack
from xlc_helpers.robustness.inputs import check_inputs
from xlc_helpers.robustness.proofs.chain import Chain, read_chain
from xlc_helpers.robustness.proofs.search import Search
from xlc_helpers.robustness.risks import robust_losses

_SHARED_ROUNDS, _OWN_ROUNDS = 15, 8
# A question's own multipliers cost a factorisation a step, which grows as the width cubed.
_WIDEST_OWN = 512
_ENTRIES = 2**21  # Of the largest tensor in a batch.


def certified(
    model: nn.Module, x: Tensor, y: Tensor, *, eps: float = 1.0, progress: bool = False
) -> Tensor:
    """Whether it is proved that no perturbation of L2 length ``eps`` changes each example's label.

    False means only that no proof was found, so the mean is a lower bound on robust accuracy. The
    proof is about the stored weights in exact arithmetic, in evaluation mode. It is computed in
    float64, with a margin of one part in a million for rounding. Perturbed inputs may leave [0, 1].

    The examples of one call share part of the search, so one near the limit may be proved in one
    batch and not in another.

    Args:
        model: A ``models.MLP``; or an ``nn.Sequential`` of linear layers, convolutions, average
            pooling, batch normalisation, dropout and activations with known slopes. It has at most
            16,384 inputs, and 4,096 units in each activation. Anything else is refused.
        x: Inputs of shape (n, ...), such as images (n, channels, height, width) in [0, 1].
        y: Integer labels of shape (n,), counted from 0.
        eps: The radius, an L2 length in the units of ``x``.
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
    y = check_inputs(model, x, y).to(x.device)
    chain = read_chain(model, x.shape[1:])
    size = max(1, _ENTRIES // (chain.widest * (len(chain.weights[-1]) - 1)))
    found = []
    with _progress.bar(len(y), "example", shown=progress) as bar, torch.inference_mode(False):
        for xs, ys in zip(x.split(size), y.split(size), strict=True):
            # An example that an attack breaks has no proof, and would cost the most to try.
            with warnings.catch_warnings(action="ignore"):  # A weak attack only costs time here.
                hopeful = ~robust_losses(model, xs, ys, Attack(eps, steps=20)).to(x.device)
            proved = prove(chain, xs[hopeful], ys[hopeful], eps).proved()
            found.append(hopeful.masked_scatter(hopeful, proved.to(x.device)))
            bar.update(len(ys))
    return torch.cat(found)


def prove(chain: Chain, x: Tensor, y: Tensor, eps: float) -> Search:
    """Try one set of multipliers for all the examples, and then a set for each that remains."""
    search = Search(chain, x, y, eps)
    search.improve(search.open(), _SHARED_ROUNDS, local=False)
    tried = torch.zeros_like(search.bounds, dtype=torch.bool)
    size = max(1, _ENTRIES // chain.widest**2)
    while chain.activations and chain.widest <= _WIDEST_OWN:
        # One rival that cannot be ruled out settles an example, so its closest goes first.
        worst, rival = search.bounds.min(1)
        going = (worst <= 0) & ~(tried & (search.bounds <= 0)).any(1)
        if not going.any():
            break
        questions = torch.stack([going.nonzero()[:, 0], rival[going]], 1)
        tried[questions[:, 0], questions[:, 1]] = True
        for part in questions.split(size):
            search.improve(part, _OWN_ROUNDS, local=True)
    return search
