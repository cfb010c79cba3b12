"""Write a pretrained network's features of a data set, for notebooks/configs/transfer.yml.

An image's features are what the network's classifier reads, along the directions in which that
classifier's weights are largest. They depend on that image alone, so a prior that is built on them
has seen none of the data.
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
    parser.add_argument("--size", type=int, default=160, help="pixels a side, after enlarging")
    parser.add_argument("--features", type=int, default=256, help="how many directions to keep")
    given = parser.parse_args()

    found = data.load(given.data)
    net = timm.create_model(given.backbone, pretrained=True).eval()
    mean, std = (torch.tensor(net.pretrained_cfg[k])[:, None, None] for k in ("mean", "std"))
    weight = net.get_classifier().weight
    directions = torch.linalg.svd(weight - weight.mean(0), full_matrices=False).Vh[: given.features]
    net.reset_classifier(0)
    net.to(memory_format=torch.channels_last)

    def features(images: torch.Tensor) -> torch.Tensor:
        images = (functional.interpolate(images, given.size, mode="bicubic") - mean) / std
        with torch.autocast("cpu"):  # bfloat16, which recent processors run several times as fast.
            pooled = net(images.contiguous(memory_format=torch.channels_last))
        return pooled.float() @ directions.T

    x_train, x_test = (
        torch.cat([features(part) for part in x.split(16)]) for x in (found.x_train, found.x_test)
    )
    given.out.parent.mkdir(parents=True, exist_ok=True)
    np.savez(given.out, x_train=x_train, y_train=found.y_train, x_test=x_test, y_test=found.y_test)


if __name__ == "__main__":
    main()
