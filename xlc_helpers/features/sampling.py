"""Keep a fixed number of spatial positions from a stream of activations."""

import zlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from xlc_helpers.features.taps import Tap, check_images, find_layers, forward

# From a layer's number of positions, and how many each image of a batch keeps, the ones kept.
Draw = Callable[[int, NDArray[np.int64]], Tensor]


@dataclass(frozen=True)
class Sample:
    """One layer's activations: a row per sampled position, a column per channel.

    ``values`` has shape (n, channels). ``groups[i]`` is the index of the image that row i came
    from. Rows of one image are dependent, so split and resample by group.
    """

    values: NDArray[np.float32]
    groups: NDArray[np.int64]


def sample(
    model: nn.Module,
    images: Tensor,
    layers: Sequence[str],
    *,
    max_samples: int = 100_000,
    batch_size: int = 16,
    seed: int = 0,
) -> dict[str, Sample]:
    """Sample at most ``max_samples`` positions of each layer, spread evenly over the images.

    Outputs of shape (batch, channels, ...) give one row per position, drawn without replacement;
    (batch, units) gives one row per image, and (batch, tokens, channels) must be transposed by
    the model first. Memory is one batch plus the result, however many images there are. The
    positions depend on the seed and the layer's name, not on the batch size or the other layers.

    Args:
        model: Any module.
        images: Inputs of shape (n, channels, height, width), as the model takes them.
        layers: Names from ``model.named_modules()``.
        max_samples: The most rows to keep for each layer.
        batch_size: Examples in one pass through the model. It sets the memory used.
        seed: Fixes every random draw.

    Example:
        >>> (tap,) = models.default_taps(net)
        >>> features.sample(net, x, [tap], max_samples=50)[tap].values.shape
        (50, 32)
    """
    taps = find_layers(model, layers)
    check_images(images, batch_size)
    if max_samples < 1:
        raise ValueError(f"max_samples must be at least 1; got {max_samples}.")
    draws = {tap: _own_stream(tap.name, seed) for tap in taps}
    return sample_batches(model, images.split(batch_size), draws, len(images), max_samples)


def _own_stream(name: str, seed: int) -> Draw:
    rng = np.random.default_rng([seed, zlib.crc32(name.encode())])
    return lambda positions, counts: torch.from_numpy(
        np.concatenate([rng.choice(positions, k, replace=False) for k in counts])
    )


def sample_batches(
    model: nn.Module,
    batches: Iterable[Tensor],
    draws: Mapping[Tap, Draw],
    n_images: int,
    max_samples: int,
) -> dict[str, Sample]:
    """``sample`` of ``n_images`` that arrive in batches. If fewer come, each has its share."""
    samplers = {tap.name: _Sampler(tap.name, n_images, max_samples, draws[tap]) for tap in draws}
    for batch in batches:
        forward(model, batch, [*draws], lambda name, output: samplers[name].add(output))
    return {name: sampler.result() for name, sampler in samplers.items()}


class _Sampler:
    def __init__(self, name: str, n_images: int, max_samples: int, draw: Draw) -> None:
        self.name, self.n_images, self.max_samples = name, n_images, max_samples
        self.draw, self.seen = draw, 0

    def _allocate(self, channels: int, positions: int) -> None:
        n = min(self.max_samples, self.n_images * positions)
        self.starts = np.arange(self.n_images + 1) * n // self.n_images
        self.groups = np.repeat(np.arange(self.n_images), np.diff(self.starts))
        # Column-major, because everything downstream reads a channel at a time.
        self.values = np.empty((n, channels), np.float32, order="F")

    def result(self) -> Sample:
        rows = self.starts[self.seen]
        return Sample(self.values[:rows], self.groups[:rows])

    def add(self, output: Tensor) -> Tensor:
        output = output.flatten(2) if output.ndim > 2 else output[:, :, None]
        count, channels, positions = output.shape
        if self.seen == 0:
            self._allocate(channels, positions)
        starts = self.starts[self.seen : self.seen + count + 1]
        rows = slice(starts[0], starts[-1])
        image = torch.from_numpy(self.groups[rows] - self.seen)
        chosen = output[image, :, self.draw(positions, np.diff(starts))].float().cpu()
        if not chosen.isfinite().all():
            channel = int((~chosen.isfinite()).any(0).nonzero()[0])
            raise ValueError(
                f"Channel {channel} of layer {self.name!r} is NaN or infinite. "
                "Check the weights and the images."
            )
        self.values[rows] = chosen.numpy()
        self.seen += count
        return chosen
