"""A ReLU network whose weights have a Gaussian posterior, with a diagonal or dense covariance."""

import math
import os
from collections.abc import Sequence
from dataclasses import asdict
from itertools import pairwise
from typing import Self

import torch
from torch import Tensor, nn

from xlc_helpers._checks import require_choice
from xlc_helpers._matmul import matmul
from xlc_helpers.certificates.encoding import Encoding
from xlc_helpers.models.saving import read_tensors, write_tensors

FORMAT = 1
COVARIANCES = ("diagonal", "layer", "full")
MAX_DENSE = 8192


def block_sizes(widths: Sequence[int], covariance: str) -> list[int]:
    """How many weights each block of the covariance holds. A dense one may be too large."""
    require_choice("covariance", covariance, COVARIANCES)
    sizes = [a * b for a, b in pairwise(widths)]
    blocks = sizes if covariance == "layer" else [sum(sizes)]
    if covariance != "diagonal" and max(blocks) > MAX_DENSE:
        raise ValueError(
            f"The {covariance} covariance would have a dense block of {max(blocks):,} weights, and "
            f"the limit is {MAX_DENSE:,}. Use fewer features, a smaller width, or a diagonal one."
        )
    return blocks


def plain_network(weights: Sequence[Tensor]) -> nn.Sequential:
    """The fixed ReLU network with these weights, in float64."""
    layers: list[nn.Module] = []
    for weight in weights:
        layer = nn.Linear(weight.shape[1], len(weight), bias=False, device="meta")
        layer.weight = nn.Parameter(weight.detach().double(), requires_grad=False)
        layers += [layer, nn.ReLU()]
    return nn.Sequential(*layers[:-1])


class GaussianMLP(nn.Module):
    """A posterior that ``search`` fits to the loss's curvature, with its prior.

    All layers' weights form one vector, each layer's row by row. In units of the prior's standard
    deviation, and less the prior's mean, it is ``shift + F z`` for standard normals ``z``. The
    blocks of the block-diagonal ``F`` are ``factors``: upper triangular, or one diagonal as a
    vector. Get one from ``search`` or ``load``; ``certify`` takes it.

    Args:
        prior_means: A matrix for each layer, of shape (outputs, inputs).
        prior_scale: The prior's standard deviation, times the root of the layer's fan-in.
        covariance: ``"diagonal"``, ``"layer"`` or ``"full"``.
        encoding: The fixed map from inputs to the first layer's features.
    """

    def __init__(
        self, prior_means: Sequence[Tensor], prior_scale: float, covariance: str, encoding: Encoding
    ) -> None:
        super().__init__()
        self.widths = (prior_means[0].shape[1], *(len(w) for w in prior_means))
        self.sizes = [w.numel() for w in prior_means]
        self.prior_scale, self.covariance, self.encoding = float(prior_scale), covariance, encoding
        self.prior_means = nn.ParameterList(w.detach().clone() for w in prior_means)
        like = prior_means[0].detach()
        ones = [like.new_ones(size) for size in block_sizes(self.widths, covariance)]
        self.factors = nn.ParameterList(ones if covariance == "diagonal" else map(torch.diag, ones))
        self.requires_grad_(False)
        self.shift = nn.Parameter(like.new_zeros(sum(self.sizes)))
        self.seen: Tensor | None = None  # Hashes of the prior's training inputs, where known.

    def noise(self, draws: int, random: torch.Generator) -> Tensor:
        """Draws of ``F z``, of shape (draws, weights).

        Args:
            draws: How many.
            random: The generator from which they are drawn.
        """
        z = torch.randn(draws, len(self.shift), generator=random).to(self.shift)
        parts = zip(z.split([len(each) for each in self.factors], 1), self.factors, strict=True)
        return torch.cat(
            [a * f if f.ndim == 1 else matmul(a.contiguous(), f.T) for a, f in parts], 1
        )

    def weights(self, offsets: Tensor) -> list[Tensor]:
        """Each layer's weights, of shape (draws, outputs, inputs).

        Args:
            offsets: Draws of ``shift + F z``, of shape (draws, weights).
        """
        found = []
        for mean, offset in zip(self.prior_means, offsets.split(self.sizes, 1), strict=True):
            sd = self.prior_scale / math.sqrt(mean.shape[1])
            found.append(torch.add(mean.detach(), offset.reshape(-1, *mean.shape), alpha=sd))
        return found

    def logits(self, features: Tensor, offsets: Tensor) -> Tensor:
        """Logits of shape (draws, n, classes).

        Args:
            features: Encoded inputs, of shape (draws, n, features).
            offsets: Draws of ``shift + F z``, of shape (draws, weights).
        """
        z = features
        for layer, weights in enumerate(self.weights(offsets)):
            z = torch.bmm(z.relu() if layer else z, weights.mT)
        return z

    def forward(self, x: Tensor, random: torch.Generator) -> Tensor:
        """Logits of shape (n, classes), each row from its own draw of all the weights.

        Args:
            x: Inputs of shape (n, ...), such as images (n, channels, height, width) in [0, 1].
            random: The generator from which the noise is drawn.
        """
        features = self.encoding(x.to(self.shift))[:, None]
        return self.logits(features, self.shift + self.noise(len(x), random))[:, 0]

    def mean_kl(self) -> Tensor:
        """The part of the KL that is due to the mean, in nats."""
        return self.shift.double().square().sum() / 2

    def kl(self) -> Tensor:
        """The exact KL(posterior || prior), in nats, in float64."""
        total = self.mean_kl() - len(self.shift) / 2
        for factor in self.factors:
            if factor.ndim == 2 and factor.tril(-1).any():
                raise ValueError("A factor is not upper triangular, so this KL would be wrong.")
            diagonal = factor if factor.ndim == 1 else factor.diagonal()
            trace = torch.linalg.vector_norm(factor, dtype=torch.float64).square()
            total = total + trace / 2 - diagonal.double().log().sum()
        return total

    def covariance_matrix(self) -> Tensor:
        """The weights' dense covariance in units of the prior's, in float64."""
        block_sizes(self.widths, "full")
        factors = [f.double().diag() if f.ndim == 1 else f.double() for f in self.factors]
        return torch.block_diag(*(f @ f.T for f in factors))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the prior and the posterior to a safetensors file.

        Args:
            path: A ``.safetensors`` file.
        """
        state = self.state_dict() | ({} if self.seen is None else {"seen": self.seen})
        about = {"prior_scale": self.prior_scale, "covariance": self.covariance}
        write_tensors(path, state, {"format": FORMAT, "encoding": asdict(self.encoding), **about})

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Read a file that ``save`` wrote, such as that of a certify run with ``covariances``.

        Args:
            path: A ``.safetensors`` file.
        """
        try:
            state, header = read_tensors(path, FORMAT, "Repeat the run.")
            depth = sum(key.startswith("prior_means.") for key in state)
            encoding = Encoding.stored(header["encoding"])
            means = [state[f"prior_means.{layer}"] for layer in range(depth)]
            network = cls(means, header["prior_scale"], header["covariance"], encoding)
            network.seen = state.pop("seen", None)
            network.load_state_dict(state)
        except (OSError, KeyError, RuntimeError) as error:
            raise ValueError(
                f"{path} does not hold a saved GaussianMLP ({error!r}). For a run without "
                "covariances, use StochasticMLP.load."
            ) from error
        return network
