"""What a dense posterior's blocks between layers cost, and how they compare with the paper's."""

import copy
import math

import pandas as pd
import torch
from torch import Tensor

from xlc_helpers.certificates.gaussian import GaussianMLP

_SHOWN_UNITS, _SHOWN_WEIGHTS = 4, 8


def layer_shares(covariance: Tensor, sizes: list[int]) -> list[float]:
    """Each layer's ``-1/2 log det A_l``, or NaN from the first pivot that is not definite.

    ``A_l`` is the layer's covariance given the layers before it, in units of its own. If only
    adjacent layers are correlated, it obeys the recursion of Theorem 4.1.
    """
    found = []
    own = [block.split(sizes, 1)[k] for k, block in enumerate(covariance.split(sizes))]
    for size, block in zip(sizes, own, strict=True):
        factor, failed = torch.linalg.cholesky_ex(covariance[:size, :size])
        if failed:
            break
        found.append(float(block.logdet() / 2 - factor.diagonal().log().sum()))
        half = torch.linalg.solve_triangular(factor, covariance[:size, size:], upper=False)
        covariance = covariance[size:, size:] - half.T @ half
    return found + [math.nan] * (len(sizes) - len(found))


def layer_table(network: GaussianMLP) -> pd.DataFrame:
    """A row for each layer after the first. The manual on certificates describes the columns."""
    covariance, sizes = network.covariance_matrix(), network.sizes
    layer = torch.repeat_interleave(torch.tensor(sizes)).to(covariance.device)
    shares = layer_shares(covariance, sizes)
    banded = layer_shares(covariance * ((layer[:, None] - layer).abs() <= 1), sizes)
    rows = []
    for k in range(1, len(sizes)):
        pair = slice(sum(sizes[: k - 1]), sum(sizes[: k + 1]))
        cross = _cross(network, covariance, k)
        same_unit, total = cross.diagonal(0, 0, 2), cross.square().sum()
        rows.append(
            {
                "layer": k + 1,
                "kl": shares[k],
                "pair_kl": layer_shares(covariance[pair, pair], sizes[k - 1 : k + 1])[1],
                "banded_kl": banded[k],
                "tau": float(same_unit.mean()),
                "all_ones_share": float(cross.mean() ** 2 * cross.numel() / total),
                "unit_share": float(same_unit.mean() ** 2 * same_unit.numel() / total),
                "same_unit_share": float(same_unit.square().sum() / total),
            }
        )
    return pd.DataFrame(rows)


def corner(network: GaussianMLP) -> pd.DataFrame:
    """Correlations of the first two layers, at the hidden units whose weights moved furthest."""
    cross = _cross(network, network.covariance_matrix(), 1)
    moved = network.shift.detach()[: network.sizes[0]].view(len(cross), -1).norm(dim=1)
    units = moved.argsort(descending=True)[:_SHOWN_UNITS]
    part = cross[units][:, :_SHOWN_WEIGHTS][:, :, units][..., :_SHOWN_WEIGHTS].cpu()
    names = ["into_unit", "input", "from_unit", "output"]
    index = pd.MultiIndex.from_product(list(map(range, part.shape)), names=names)
    return pd.DataFrame({"correlation": part.flatten().numpy().round(4)}, index).reset_index()


def uncoupled(network: GaussianMLP) -> GaussianMLP:
    """The same mean and the same covariance within each layer, with the layers independent."""
    means, sizes = list(network.prior_means), network.sizes
    other = GaussianMLP(means, network.prior_scale, "layer", network.encoding)
    other.shift = copy.deepcopy(network.shift)
    for k, rows in enumerate(network.covariance_matrix().split(sizes)):
        # Reversed, Cholesky's lower factor becomes an upper one.
        block = rows.split(sizes, 1)[k]
        other.factors[k].copy_(torch.linalg.cholesky(block.flip(0, 1)).flip(0, 1))
    return other


def _cross(network: GaussianMLP, covariance: Tensor, k: int) -> Tensor:
    """Layers k - 1 and k's correlations, by (unit entered, input, unit left, output)."""
    sizes, (inputs, units, outputs) = network.sizes, network.widths[k - 1 : k + 2]
    sds = covariance.diagonal().sqrt().split(sizes)
    block = covariance.split(sizes)[k - 1].split(sizes, 1)[k] / sds[k - 1][:, None] / sds[k]
    return block.reshape(units, inputs, outputs, units).mT
