"""Attacks and training at 3072-256-10 on CIFAR-10, each beside its peers.

python benchmarks/mlp.py [pgd] [trades] [natural] [memory]

It runs on CUDA where there is one. Memory is the host's, so there it runs only if it is named.
"""

import argparse
import subprocess
import sys
import tempfile
import warnings
from collections import Counter
from functools import partial
from pathlib import Path

import torch
import torch.nn.functional as F
from harness import RESULTS, race, save
from torch import Tensor, nn
from torch.utils.data import DataLoader
from torchvision import datasets, transforms

from xlc_helpers import data, models, robustness, training
from xlc_helpers._device import resolve
from xlc_helpers._matmul import matmul
from xlc_helpers.training.epoch import make_optimiser, train_epoch

with warnings.catch_warnings():
    warnings.simplefilter("ignore")
    import foolbox

DEVICE, EPS, STEPS, BATCH = resolve("auto"), 1.0, 40, 512
Rows = list[dict[str, object]]


def network(cifar: data.Dataset, depth: int = 2) -> models.MLP:
    return models.MLP(cifar.shape, 10, depth).standardise_by(cifar.x_train[:5000]).to(DEVICE)


def compare(work: str, seconds: dict[str, float]) -> Rows:
    ours = seconds.pop("xlc")
    return [
        {"work": work, "against": name, "theirs_s": theirs, "ours_s": ours, "ratio": theirs / ours}
        for name, theirs in seconds.items()
    ]


def plain_ascent(net: nn.Module, x: Tensor, delta: Tensor, target: Tensor, size: float) -> Tensor:
    """With probabilities as the target, the cross entropy has the gradient of the KL."""
    for _ in range(STEPS):
        delta.requires_grad_()
        (g,) = torch.autograd.grad(F.cross_entropy(net(x + delta), target, reduction="sum"), delta)
        delta = (delta.detach() + size * F.normalize(g.flatten(1)).view_as(x)).renorm(2, 0, EPS)
    return x + delta


def pgd(cifar: data.Dataset) -> Rows:
    x, y, rows = cifar.x_test[:1000].to(DEVICE), cifar.y_test[:1000].to(DEVICE), []
    size = 2.5 * EPS / STEPS
    for depth in (2, 8):
        net = network(cifar, depth).eval().requires_grad_(False)
        wrapped = foolbox.PyTorchModel(net, (-torch.inf, torch.inf), device=DEVICE)
        peer = foolbox.attacks.L2PGD(abs_stepsize=size, steps=STEPS, random_start=False)
        work = {
            "xlc": partial(robustness.pgd, net, x, y),
            "foolbox": partial(peer.run, wrapped, x, y, epsilon=EPS),
            "plain autograd": partial(plain_ascent, net, x, torch.zeros_like(x), y, size),
        }
        rows += compare(
            f"L2 PGD-40, batch {len(y):,}, depth {depth}", race(work, 9 if depth == 2 else 3)
        )
    return rows


def trades(cifar: data.Dataset) -> Rows:
    protocol, ours, theirs = training.Protocol(objective="trades"), network(cifar), network(cifar)
    our_adam, their_adam = make_optimiser(ours, protocol), make_optimiser(theirs, protocol)

    def plain(x: Tensor, y: Tensor) -> None:
        for batch in torch.randperm(len(y)).to(DEVICE).split(BATCH):
            xs, ys = x[batch], y[batch]
            with torch.no_grad():
                clean = theirs(xs).softmax(1)
            found = plain_ascent(theirs, xs, 0.001 * torch.randn_like(xs), clean, 2 * EPS / STEPS)
            log_p, log_q = theirs(xs).log_softmax(1), theirs(found).log_softmax(1)
            kl = F.kl_div(log_q, log_p, log_target=True, reduction="batchmean")
            their_adam.zero_grad()
            (F.nll_loss(log_p, ys) + protocol.beta * kl).backward()
            their_adam.step()

    # One whole epoch each, in alternating slices, so that a slow spell hits both alike.
    total: Counter[str] = Counter()
    for x, y in zip(cifar.x_train.split(7 * BATCH), cifar.y_train.split(7 * BATCH), strict=True):
        x, y = x.to(DEVICE), y.to(DEVICE)
        fast = partial(train_epoch, ours, our_adam, x, y, protocol, 1)
        total.update(race({"xlc": fast, "plain autograd": partial(plain, x, y)}, 1))
    return compare("TRADES epoch, 40 inner steps", dict(total))


def natural(cifar: data.Dataset) -> Rows:
    protocol, ours, theirs = training.Protocol(), network(cifar), network(cifar)
    x, y = cifar.x_train.to(DEVICE), cifar.y_train.to(DEVICE)
    our_adam, their_adam = make_optimiser(ours, protocol), make_optimiser(theirs, protocol)

    # torchvision's own class, given the same images without its files.
    images = datasets.CIFAR10.__new__(datasets.CIFAR10)
    images.data = (cifar.x_train * 255).round_().byte().permute(0, 2, 3, 1).contiguous().numpy()
    images.targets = cifar.y_train.tolist()
    images.transform, images.target_transform = transforms.ToTensor(), None

    def loader() -> None:
        for xs, ys in DataLoader(images, BATCH, shuffle=True):
            their_adam.zero_grad()
            F.cross_entropy(theirs(xs.to(DEVICE)), ys.to(DEVICE)).backward()
            their_adam.step()

    first, second = (w.detach() for w in ours.weights)
    one_batch = x[:BATCH].flatten(1)

    def products(multiply: object) -> None:
        """The five products of each step, on one batch that stays in the cache."""
        for batch in y.split(BATCH):
            xs = one_batch[: len(batch)]
            hidden = multiply(xs, first.T)
            logits = multiply(hidden, second.T)
            multiply(logits.T, hidden)
            multiply(multiply(logits, second).T, xs)

    work = {
        "xlc": partial(train_epoch, ours, our_adam, x, y, protocol, 1),
        "its matmuls alone": partial(products, matmul),
        "its matmuls alone, by torch.mm": partial(products, torch.mm),
    }
    seconds = race(work, 5) | race({"torchvision DataLoader loop": loader}, 2)
    return compare("Natural epoch", seconds)


_MEMORY = """
import sys, torch
from pathlib import Path
def peak():
    return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])
before = peak()
from xlc_helpers.runs import train
train.run(train.TrainSettings(dataset="cifar10", objective="trades", epochs=1, out=sys.argv[1]))
print((peak() - before) * 1024 / 1e9)
"""


def memory(_: data.Dataset) -> Rows:
    """A whole run in a new process, evaluation and record included. Linux only."""
    with tempfile.TemporaryDirectory() as out:
        printed = subprocess.check_output([sys.executable, "-c", _MEMORY, out])
    return [{"work": "TRADES run on all of CIFAR-10", "peak_gb_beyond_torch": float(printed)}]


def noise(n: int) -> data.Dataset:
    """Images of CIFAR-10's shape. The work timed here does not depend on their values."""
    random = torch.Generator().manual_seed(0)
    x, y = torch.rand(n, 3, 32, 32, generator=random), torch.randint(10, (n,), generator=random)
    return data.Dataset("noise", x, y, x, y, tuple("0123456789"))


if __name__ == "__main__":
    parts = {part.__name__: part for part in (pgd, trades, natural, memory)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(parts))
    parser.add_argument("--noise", type=int, metavar="N", help="use N random images, not CIFAR-10")
    parser.add_argument("--out", type=Path, default=RESULTS, help="the folder of results")
    arguments = parser.parse_args()
    if arguments.noise or DEVICE.type != "cpu":
        usual = [name for name in parts if name != "memory"]
    else:
        usual = list(parts)
    if set(arguments.parts) - set(parts) or (arguments.noise and "memory" in arguments.parts):
        parser.error(f"the parts are {', '.join(parts)}, and memory needs the real CIFAR-10")
    dataset = noise(arguments.noise) if arguments.noise else data.load("cifar10")
    label = {"data": dataset.name, "images": len(dataset.y_train)}
    for name in arguments.parts or usual:
        rows = [row | label for row in parts[name](dataset)]
        save(f"mlp_{name}", rows, str(DEVICE), arguments.out)
