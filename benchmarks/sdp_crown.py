"""``robustness.certified`` on SDP-CROWN's networks and images, beside PGD and SDP-CROWN itself.

    python benchmarks/sdp_crown.py MODELS                 # ours, and PGD
    python benchmarks/sdp_crown.py MODELS --peer PATH     # SDP-CROWN, on a few images

MODELS is a folder of the checkpoints that the manual lists. PATH is a checkout of SDP-CROWN, whose
fork of auto_LiRPA also needs appdirs and graphviz. Times are processor seconds.
"""

import argparse
import json
import sys
import time
from collections.abc import Iterator
from itertools import starmap
from pathlib import Path
from typing import Any

import torch
from harness import save
from torch import Tensor, nn

from xlc_helpers import data, models, robustness

SPREAD = 0.225
# The radius in pixels, and the means that the network's inputs lose.
NETWORKS = {
    "mnist_mlp.pth": (1.0, None),
    "mnist_convsmall.pth": (0.3, None),
    "cifar10_cnn_a.pth": (24 / 255, (125.3 / 255, 123.0 / 255, 113.9 / 255)),
    "mnist_convex.pth": (0.3, None),
    "mnist_fgsm.pth": (0.3, None),
    "cifar_convex_l2.safetensors": (36 / 255, (0.485, 0.456, 0.406)),
}
PEER_IMAGES = {"mnist_mlp.pth": 10, "mnist_convsmall.pth": 2, "cifar10_cnn_a.pth": 1}
OTHER_IMAGES = 30  # For the networks that are not SDP-CROWN's.


def network(path: Path) -> nn.Sequential:
    """Each of these checkpoints lists its layers in order, and has a ReLU between each two."""
    tensors, layers = models.read_state_dict(path), list[nn.Module]()
    for name in (key.removesuffix("weight") for key in tensors if key.endswith("weight")):
        weight, bias = tensors[f"{name}weight"], tensors[f"{name}bias"]
        out, given = weight.shape[:2]
        layer = nn.Conv2d(given, out, 4, 2, 1) if weight.ndim == 4 else nn.Linear(given, out)
        layer.load_state_dict({"weight": weight, "bias": bias})
        flat = weight.ndim == 2 and not any(isinstance(each, nn.Linear) for each in layers)
        layers += [nn.Flatten()] * flat + [layer, nn.ReLU()]
    return nn.Sequential(*layers[:-1]).eval()


def images(folder: Path, name: str) -> tuple[Tensor, Tensor]:
    key = "mnist" if name.startswith("mnist") else "cifar10"
    chosen, dataset = json.loads((folder / "sdp_crown_images.json").read_text()), data.load(key)
    return dataset.x_test[chosen[key]], dataset.y_test[chosen[key]]


def task(folder: Path, name: str) -> tuple[nn.Module, Tensor, Tensor, float]:
    """The network, with the images and the radius in the units of its inputs."""
    (x, y), (eps, mean) = images(folder, name), NETWORKS[name]
    if mean:
        x, eps = (x - torch.tensor(mean)[:, None, None]) / SPREAD, eps / SPREAD
    n = None if name in PEER_IMAGES else OTHER_IMAGES
    return network(folder / name), x[:n], y[:n], eps


def compare(
    name: str, net: nn.Module, x: Tensor, y: Tensor, eps: float, attacks: int = 3
) -> dict[str, Any]:
    """Each proof's time includes reading the network, factorising, and its own first attack."""
    times = []
    for _ in range(attacks):
        started = time.process_time()
        attacked = robustness.pgd(net, x, y, eps=eps, steps=40)
        times.append(time.process_time() - started)
    left = net(attacked).argmax(1) == y
    row = {"network": name, "eps": eps, "n": len(y), "correct": int((net(x).argmax(1) == y).sum())}
    row |= {"pgd_leaves": int(left.sum()), "pgd_seconds": min(times)}
    for effort in ("quick", "standard"):
        started = time.process_time()
        proved = robustness.certified(net, x, y, eps=eps, effort=effort)
        row |= {effort: int(proved.sum()), f"{effort}_seconds": time.process_time() - started}
    return row | {"proved_yet_broken": int((proved & ~left).sum())}


def theirs(folder: Path, checkout: Path) -> Iterator[dict[str, Any]]:
    """With its script's defaults, on the first images that each network gets right."""
    sys.path.insert(0, str(checkout))
    import auto_LiRPA as peer

    options = {"iteration": 300, "early_stop_patience": 20, "lr_alpha": 0.5, "lr_lambda": 0.05}
    options |= {"enable_SDP_crown": True, "enable_opt_interm_bounds": True}
    options |= {"fix_interm_bounds": False}
    for name, count in PEER_IMAGES.items():
        net, x, y, eps = task(folder, name)
        box = {"x_L": torch.zeros_like(x[:1]), "x_U": torch.ones_like(x[:1])}
        box = box if name.startswith("mnist") else {}
        for k in (net(x).argmax(1) == y).nonzero()[:count, 0].tolist():
            leads = (torch.eye(10)[y[k]] - torch.eye(10))[torch.arange(10) != y[k]]
            ball = peer.BoundedTensor(x[k, None], peer.PerturbationLpNorm(eps, 2.0, **box))
            bounded = peer.BoundedModule(net, ball)
            bounded.set_bound_opts({"optimize_bound_args": dict(options)})
            started = time.process_time()
            floors, _ = bounded.compute_bounds(
                (ball,), C=leads[None], method="CROWN-Optimized", bound_upper=False
            )
            row = {"network": Path(name).stem, "image": k, "floor": float(floors.min())}
            yield row | {"cpu_seconds": time.process_time() - started}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", type=Path)
    parser.add_argument("--peer", type=Path, help="a checkout of SDP-CROWN")
    arguments = parser.parse_args()
    tasks = ((Path(name).stem, *task(arguments.models, name)) for name in NETWORKS)
    rows = theirs(arguments.models, arguments.peer) if arguments.peer else starmap(compare, tasks)
    table: list[dict[str, Any]] = []
    for row in rows:  # One can take minutes, so each is kept as it comes.
        save("sdp_crown_peer" if arguments.peer else "sdp_crown", table := [*table, row])
