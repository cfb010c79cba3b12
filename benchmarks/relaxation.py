"""How much of what a proof misses is its search, and how much the relaxation that it searches.

    python benchmarks/relaxation.py [--n 20] [--width 12]

Each question is one test digit and its closest rival class, at the radius where the attack leaves
half. The networks are so narrow that cvxpy can solve the semidefinite relaxation outright.
"""

import argparse
import math
import warnings

import cvxpy as cp
import numpy as np
import torch
from harness import save
from torch import Tensor

from xlc_helpers import data, models, robustness, training
from xlc_helpers.robustness.proofs.chain import LayerChain, graph_of, read_chain
from xlc_helpers.robustness.proofs.circuit import circuit_of
from xlc_helpers.robustness.proofs.prover import Prover
from xlc_helpers.robustness.proofs.ranges import influences, narrowed_reach

NETWORKS = [("relu6", 8), ("sigmoid", 2), ("sigmoid", 4)]


def exact_drop(chain: LayerChain, z: Tensor, reach: Tensor, towards: Tensor, eps: float) -> float:
    """The most that the relaxation lets a lead fall. ``z`` and ``reach`` have a row for each layer.

    Each layer has a matrix of the moments of 1, the changes that enter it, and those that leave.
    A unit has the means of some mixture of points on its graph, and at least its mean of p q.
    """
    width = z.shape[1]
    one, before, after = np.split(np.eye(1 + 2 * width), [1, 1 + width])
    weights = [eps * torch.linalg.qr(chain.weights[0].T).R.T, *chain.weights[1:]]
    rules, last = [], None
    for phi, weight, at, far in zip(chain.activations, weights, z, reach, strict=False):
        moments = cp.Variable((1 + 2 * width,) * 2, PSD=True)
        if last is None:
            rules += [moments[0, 0] == 1, cp.trace(before @ moments @ before.T) <= 1]
        else:
            mine, theirs = np.vstack([one, before]), np.vstack([one, after])
            same = mine @ moments @ mine.T - theirs @ last @ theirs.T
            rules += [cp.upper_tri(same) == 0, cp.diag(same) == 0]
        points = [(knot - at).clamp(-far, far) for knot in phi.knots]
        points = points or list(torch.linspace(-1, 1, 41)[1:-1, None] * far)
        d = torch.stack([-far, *points, far])
        h = (phi.function(at + d) - phi.function(at)).numpy()
        least, most = phi.near(at, far).numpy() + np.array([[-1e-4], [1e-4]])  # For an interior.
        d, entering = d.numpy(), weight.numpy() @ before
        p, q = after - least[:, None] * entering, most[:, None] * entering - after
        mixture = cp.Variable(d.shape, nonneg=True)
        means = [cp.sum(cp.multiply(mixture, each), 0) for each in (1, d, h)]
        products = cp.sum(cp.multiply(mixture, (h - least * d) * (most * d - h)), 0)
        rules += [means[0] == 1, means[1] == entering @ moments[0], means[2] == after @ moments[0]]
        rules.append(products <= cp.diag(p @ moments @ q.T))
        last = moments
    change = (towards @ weights[-1]).numpy() @ after @ last[0]
    with warnings.catch_warnings(action="ignore"):
        return -cp.Problem(cp.Minimize(change), rules).solve(cp.CLARABEL)


def attacked(chain: LayerChain, x: Tensor, rows: Tensor, eps: float) -> Tensor:
    """The most that an attack raises each row's product with all the layers' outputs."""
    move = x.new_zeros(len(rows), x.numel(), dtype=torch.float64)
    clean, best = torch.cat(chain.clean(x), 1), move[:, 0].clone()
    for step in range(60):
        found = (
            rows * (torch.cat(chain.clean(x.flatten(1) + move.requires_grad_()), 1) - clean)
        ).sum(1)
        best, (gradient,) = best.maximum(found.detach()), torch.autograd.grad(found.sum(), move)
        move = move.detach() + eps * 0.95**step * torch.nn.functional.normalize(gradient)
        move = move.renorm(2, 0, eps)
    return best


def trained(digits: data.Dataset, activation: str, depth: int, width: int) -> models.MLP:
    net = models.MLP(digits.shape, 10, depth, width, activation).standardise_by(digits.x_train)
    options = {"epochs": 60, "lr": 0.01, "batch_size": 128, "device": "cpu", "progress": False}
    training.fit(net, digits, seed=0, **options)
    return net


def questions(net: models.MLP, x: Tensor, y: Tensor, n: int) -> tuple[Tensor, Tensor, float]:
    """The first examples that survive, at the radius that leaves nearest half of the right ones."""
    radii = np.geomspace(0.02, 1, 18).round(3).tolist()
    left = [net(robustness.pgd(net, x, y, eps=r, loss="margin")).argmax(1) == y for r in radii]
    k = int((torch.stack(left).sum(1) - (net(x).argmax(1) == y).sum() / 2).abs().argmin())
    return x[left[k]][:n], y[left[k]][:n], radii[k]


def compare(net: models.MLP, x: Tensor, y: Tensor, eps: float) -> list[dict[str, object]]:
    chain, prover = read_chain(net, None), Prover(circuit_of(graph_of(net, None)))
    z, logits, _ = prover.circuit.clean(x)
    rivals, eye = logits.topk(2).indices[:, 1], torch.eye(10, dtype=torch.float64)
    towards = eye[y] - eye[rivals]
    leads, units = (towards * logits).sum(1), torch.eye(z.shape[1], z.shape[1] + 10).double()
    floors = prover.floors(x, y, eps, enough=math.inf)[range(len(y)), rivals]
    drops = {
        "search": (leads - floors).tolist(),
        "exact": [],
        "exact, least ranges": [],
        "attack": [],
    }
    ours = prover.circuit.reach(z, eps).minimum(eps * prover.lengths)
    for k in range(len(y)):
        lead = torch.cat([0 * z[k], -towards[k]])[None]
        found = attacked(chain, x[k, None], torch.cat([units, -units, lead]), eps)
        drops["attack"].append(float(found[-1]))
        ranges = {
            "exact": narrowed_reach(prover.form, influences(prover.form), z[k], ours[k], eps),
            "exact, least ranges": found[:-1].view(2, -1).amax(0) + 1e-6,
        }
        for name, reach in ranges.items():
            layers = (each.view(net.depth - 1, -1) for each in (z[k], reach))
            drops[name].append(exact_drop(chain, *layers, towards[k], eps))
    table = torch.tensor(list(drops.values())).clamp_min(1e-6)
    return [
        {"eps": eps, "n": len(y), "method": name, "positive": int((row < leads).sum())}
        | {"search_over_it": float(np.median(table[0] / row))}
        | {"over_attack": float(np.median(row / table[-1]))}
        for name, row in zip(drops, table, strict=True)
    ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--n", type=int, default=12, help="questions for each network")
    parser.add_argument("--width", type=int, default=12)
    arguments, dataset, results = parser.parse_args(), data.load("digits"), []
    for kind, layers in NETWORKS:
        network = trained(dataset, kind, layers, arguments.width)
        asked = questions(network, dataset.x_test, dataset.y_test, arguments.n)
        results += [{"activation": kind, "depth": layers} | row for row in compare(network, *asked)]
        save("relaxation", results)
