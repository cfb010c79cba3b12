"""A proof for a CNN with the layers of PyTorch's MNIST example: 36,864 units in the widest.

python benchmarks/large_proof.py [--n 20] [--radii 0.01 0.02] [--weights runs/large_cnn.pt]
"""

import argparse
import resource
from pathlib import Path

import torch
from harness import save
from sdp_crown import compare
from torch import nn

from xlc_helpers import data


def trained(mnist: data.Dataset, weights: Path) -> nn.Module:
    """One epoch with the example's optimiser, and no defence."""
    torch.manual_seed(0)
    net = nn.Sequential(
        *(nn.Conv2d(1, 32, 3), nn.ReLU(), nn.Conv2d(32, 64, 3), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Dropout(0.25), nn.Flatten(), nn.Linear(9216, 128), nn.ReLU(), nn.Dropout(0.5)),
        *(nn.Linear(128, 10), nn.LogSoftmax(1)),
    )
    net.insert(0, standardise := nn.BatchNorm2d(1, affine=False).eval())
    standardise.running_mean, standardise.running_var = torch.tensor([[0.1307], [0.3081**2]])
    if not weights.exists():
        optimiser = torch.optim.Adadelta(net.parameters())
        for batch in torch.randperm(len(mnist.y_train)).split(64):
            optimiser.zero_grad()
            nn.functional.nll_loss(net(mnist.x_train[batch]), mnist.y_train[batch]).backward()
            optimiser.step()
        weights.parent.mkdir(parents=True, exist_ok=True)
        torch.save(net.state_dict(), weights)
    net.load_state_dict(torch.load(weights))
    return net.eval()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--n", type=int, default=20, help="the first test images")
    parser.add_argument("--radii", type=float, nargs="*", default=[0.01, 0.02])
    parser.add_argument("--weights", type=Path, default=Path("runs/large_cnn.pt"))
    arguments, dataset, table = parser.parse_args(), data.load("mnist"), []
    network = trained(dataset, arguments.weights)
    x, y = dataset.x_test[: arguments.n], dataset.y_test[: arguments.n]
    for eps in arguments.radii:
        row = compare("large_cnn", network, x, y, eps, attacks=1)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20  # Linux counts in KiB.
        save("large_proof", table := [*table, row | {"peak_gb": peak}])
