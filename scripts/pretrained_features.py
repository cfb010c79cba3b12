"""Write a pretrained network's features of a data set, for notebooks/configs/transfer.yml.

An image's features are the mean over positions of the last block's channels. They depend on that
image alone, so a prior that is built on them has seen none of the data.
"""

import argparse
from pathlib import Path

import numpy as np
import timm
import torch
from torch.nn import functional

from xlc_helpers import data


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path, help="the .npz file to write")
    parser.add_argument("--data", default="cifar10")
    parser.add_argument("--backbone", default="efficientnet_b0.ra_in1k", help="a CNN of timm's")
    parser.add_argument("--size", type=int, default=96, help="pixels a side, after enlarging")
    given = parser.parse_args()

    found = data.load(given.data)
    net = timm.create_model(given.backbone, pretrained=True, features_only=True, out_indices=[-1])
    mean, std = (torch.tensor(net.pretrained_cfg[k])[:, None, None] for k in ("mean", "std"))
    net.eval()

    def features(images: torch.Tensor) -> torch.Tensor:
        images = (functional.interpolate(images, given.size, mode="bicubic") - mean) / std
        return net(images.contiguous(memory_format=torch.channels_last))[0].mean((2, 3))

    x_train, x_test = (
        torch.cat([features(part) for part in x.split(16)]) for x in (found.x_train, found.x_test)
    )
    given.out.parent.mkdir(parents=True, exist_ok=True)
    np.savez(given.out, x_train=x_train, y_train=found.y_train, x_test=x_test, y_test=found.y_test)


if __name__ == "__main__":
    main()
