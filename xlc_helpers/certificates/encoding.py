"""Fixed features of an example. Each depends on that example alone, so a prior may use them."""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from scipy import fft, ndimage
from torch import Tensor

KINDS = ("pixels", "cosine", "edges")
NOT_LIPSCHITZ = (
    "eps needs features with a Lipschitz constant, and edges have none: their square root is "
    "infinitely steep at 0. Use cosine or pixels"
)
_DIRECTIONS, _BLUR = 8, 1 / 14  # The blur's standard deviation, as a share of the side.


@dataclass(frozen=True)
class Encoding:
    """From inputs of ``shape`` to ``count`` features.

    ``cosine`` keeps the lowest frequencies of the image's discrete cosine transform. ``edges`` adds
    eight maps to its channels first: how steeply it brightens in each direction, blurred, under a
    square root. Both are scaled to unit length, which a ReLU network with no biases ignores.

    ``pixels`` keeps the inputs. With a ``mean`` and ``std`` it standardises each, and appends a 1,
    whose weights act as biases.
    """

    kind: str
    shape: tuple[int, ...]
    count: int
    mean: tuple[float, ...] = ()
    std: tuple[float, ...] = ()

    @classmethod
    def standardising(cls, seen: Tensor) -> Self:
        """By the statistics of the prior's own examples. Any others would leak into the prior."""
        std, mean = torch.std_mean(seen.flatten(1).double(), 0, correction=0)
        statistics = (tuple(each.tolist()) for each in (mean, std.where(std > 0, 1.0)))
        return cls("pixels", tuple(seen.shape[1:]), len(mean) + 1, *statistics)

    @classmethod
    def stored(cls, fields: dict[str, Any]) -> Self:
        values: Any = {k: tuple(v) if isinstance(v, list) else v for k, v in fields.items()}
        return cls(**values)

    def __post_init__(self) -> None:
        if self.kind == "pixels":
            return
        if len(self.shape) != 3 or min(self.shape[1:]) < 2:
            raise ValueError(
                f"{self.kind} features need images, of shape (channels, height, width), and these "
                f"examples have the shape {self.shape}. Leave features out."
            )
        maps = self.shape[0] + (_DIRECTIONS if self.kind == "edges" else 0)
        if self.count > (most := maps * math.prod(self.shape[1:])):
            raise ValueError(f"These images have {most} {self.kind} features, not {self.count}.")

    def __call__(self, x: Tensor) -> Tensor:
        found = self._unscaled(x)
        return found if self.kind == "pixels" else torch.nn.functional.normalize(found)

    def balls(self, x: Tensor, eps: float) -> tuple[Tensor, float]:
        """Centres and a radius that hold the features of every input within ``eps`` of each ``x``.

        These are the features before their scaling to unit length, which changes no label. The
        cosines are orthonormal, so keeping some of them lengthens no change.
        """
        if self.kind == "edges":
            raise ValueError(NOT_LIPSCHITZ)
        return self._unscaled(x), eps / min(self.std, default=1.0)

    def _unscaled(self, x: Tensor) -> Tensor:
        if self.mean:
            statistics = torch.tensor([self.mean, self.std], dtype=x.dtype)
            mean, std = statistics.to(x.device, non_blocking=True)
            return torch.nn.functional.pad((x.flatten(1) - mean) / std, (0, 1), value=1.0)
        if self.kind == "pixels":
            return x.flatten(1)
        return torch.cat([self._of(part) for part in x.reshape(-1, *self.shape).split(256)])

    def _of(self, x: Tensor) -> Tensor:
        maps = torch.cat([x, _edges(x)], 1) if self.kind == "edges" else x
        height, width = self.shape[1:]
        rows, columns = (fft.dct(np.eye(side), norm="ortho", axis=0) for side in (height, width))
        spectra = (_like(rows, x) @ maps @ _like(columns, x).T).flatten(2)
        frequency = np.add.outer(np.arange(height) ** 2, np.arange(width) ** 2).ravel()
        lowest = np.argsort(frequency, kind="stable")[: -(-self.count // maps.shape[1])]
        return spectra[:, :, torch.from_numpy(lowest).to(x.device)].mT.flatten(1)[:, : self.count]


def _edges(x: Tensor) -> Tensor:
    down, across = torch.gradient(x.mean(1, keepdim=True), dim=(2, 3))
    turns = torch.atan2(down, across) * (_DIRECTIONS / 2 / math.pi)
    # A slope is shared between the two directions that are nearest to its own.
    offsets = (turns - torch.arange(_DIRECTIONS).to(x)[:, None, None]).remainder_(_DIRECTIONS)
    shares = offsets.sub_(_DIRECTIONS / 2).abs_().sub_(_DIRECTIONS / 2 - 1).relu_()
    rows, columns = (ndimage.gaussian_filter1d(np.eye(n), _BLUR * n) for n in x.shape[2:])
    return (_like(rows, x) @ (shares * torch.hypot(down, across)) @ _like(columns, x)).sqrt_()


def _like(matrix: np.ndarray, x: Tensor) -> Tensor:
    return torch.from_numpy(matrix).to(x)
