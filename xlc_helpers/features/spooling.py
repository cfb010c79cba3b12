"""A few channels at every position of many images, kept on disk and read a part at a time."""

import os
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from torch import Tensor, nn

from xlc_helpers.features.taps import check_images, find_layers, forward

_BYTES = 4


@dataclass(frozen=True)
class Spool:
    """``channels`` of the layer that ``spool`` wrote in ``folder``, sliced like an array of rows.

    There is a row for each of the ``positions`` of each of ``images``, image after image.
    """

    folder: Path
    channels: Sequence[int]
    images: int
    positions: int

    def __len__(self) -> int:
        return self.images * self.positions

    def __getitem__(self, rows: slice) -> NDArray[np.float32]:
        start, stop, _ = rows.indices(len(self))
        files = [self.folder / f"{channel}.bin" for channel in self.channels]
        for file in files:
            if not file.is_file() or file.stat().st_size != _BYTES * len(self):
                raise ValueError(f"{file} is missing or cut short. Delete its run's folder.")
        return np.stack(
            [np.fromfile(f, "<f4", stop - start, offset=_BYTES * start) for f in files]
        ).T


def spool(
    folders: Mapping[str, Path],
    model: nn.Module,
    images: Tensor,
    channels: Mapping[str, Sequence[int]],
    *,
    most: int | None = None,
    fewest: int = 1,
    batch_size: int = 16,
    seed: int = 0,
) -> dict[str, Spool]:
    """Write each layer's ``channels`` to its folder, in one pass over the shuffled images.

    A layer takes whole images while it has at most ``most`` rows, but at least ``fewest`` images.
    """
    taps = find_layers(model, list(channels))
    check_images(images, batch_size)

    def keep(name: str, output: Tensor) -> Tensor:
        chosen = output[:, list(channels[name])].float().cpu()
        if not chosen.isfinite().all():
            raise ValueError(
                f"Layer {name!r} is NaN or infinite. Check the weights and the images."
            )
        return chosen.reshape(*chosen.shape[:2], -1)

    spools = {}
    for name, first in forward(model, images[:1], taps, keep).items():
        positions = first.shape[2]
        count = len(images) if most is None else min(len(images), max(fewest, most // positions))
        spools[name] = Spool(folders[name], channels[name], count, positions)
        shutil.rmtree(folders[name], ignore_errors=True)
        folders[name].mkdir(parents=True)
    _require_room(list(spools.values()))

    order = np.random.default_rng(seed).permutation(len(images))
    for start in range(0, max(each.images for each in spools.values()), batch_size):
        wanted = [tap for tap in taps if spools[tap.name].images > start]
        batch = images[order[start : start + batch_size]]
        for name, values in forward(model, batch, wanted, keep).items():
            each = spools[name]
            columns = values[: each.images - start].numpy().astype("<f4").swapaxes(0, 1)
            for channel, column in zip(each.channels, columns, strict=True):
                with (each.folder / f"{channel}.bin").open("ab") as file:
                    file.write(column.tobytes())
                    if start + batch_size >= each.images:
                        file.flush()
                        os.fsync(file.fileno())  # A resumed run trusts these files.
    return spools


def _require_room(spools: Sequence[Spool]) -> None:
    needed = sum(_BYTES * len(each) * len(each.channels) for each in spools)
    if needed > (free := shutil.disk_usage(spools[0].folder).free):
        raise ValueError(
            f"These features need {needed / 1e9:.1f} GB under {spools[0].folder.parent}, and "
            f"{free / 1e9:.1f} GB is free. Use fewer images, positions or subsets."
        )
