"""Random crops and flips, on the device that holds the images."""

import torch
import torch.nn.functional as F
from torch import Tensor


def padding(side: int) -> int:
    """An eighth of the side, which on CIFAR is He et al.'s four pixels."""
    return max(1, round(side / 8))


def draw(n: int, shape: tuple[int, ...], augment: bool | str, random: torch.Generator) -> Tensor:
    """For each of ``n`` images, its crop's top and left in the padded image, and 1 to mirror it."""
    pads = [padding(side) for side in shape[-2:]]
    moves = torch.stack(
        [torch.randint(k, (n,), generator=random) for k in (*(2 * p + 1 for p in pads), 2)], 1
    )
    if augment == "flip":
        moves[:, :2] = torch.tensor(pads)
    if augment == "crop":
        moves[:, 2] = 0
    return moves


def crop_and_flip(x: Tensor, moves: Tensor) -> Tensor:
    """Pad each image with black, cut out a window of its own size, and perhaps mirror that."""
    n, _, height, width = x.shape
    top, left, mirrored = moves.T
    padded = F.pad(x, (padding(width),) * 2 + (padding(height),) * 2)
    windows = padded.unfold(2, height, 1).unfold(3, width, 1)
    cut = windows[torch.arange(n, device=x.device), :, top, left]
    return torch.where(mirrored.bool()[:, None, None, None], cut.flip(3), cut)
