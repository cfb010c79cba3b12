"""The attack ensemble beside standard AutoAttack: python benchmarks/autoattack.py RUN_FOLDER...

Each folder is a finished training run. Both attacks see the same test images, clipped to [0, 1].
AutoAttack takes minutes, so each runs once and is timed in processor seconds. Rows of other
objectives and radii that were saved earlier are kept.
"""

import argparse
import json
import time

import torch
from harness import RESULTS, save
from pyautoattack import AutoAttack

from xlc_helpers import data, models, runs
from xlc_helpers.robustness import worst_case


def compare(net: torch.nn.Module, x: torch.Tensor, y: torch.Tensor, eps: float) -> dict:
    started = time.process_time()
    ours = worst_case(net, x, y, eps=eps, bounds=(0, 1), seed=0)
    between = time.process_time()
    attack = AutoAttack(net, norm="L2", eps=eps, version="standard", seed=0)
    theirs, _ = attack.run_standard_evaluation(x, y)
    ended = time.process_time()

    # Both are judged here, from the inputs that they return.
    robust = []
    for found in (ours.inputs, theirs):
        valid = (found - x).flatten(1).norm(dim=1) <= eps * (1 + 1e-4)
        valid &= (found.flatten(1).amin(1) >= 0) & (found.flatten(1).amax(1) <= 1)
        robust.append((net(found).argmax(1) == y) | ~valid)
    return {
        "eps": eps,
        "images": len(x),
        "clean_accuracy": 100 * (net(x).argmax(1) == y).double().mean().item(),
        "xlc_accuracy": 100 * robust[0].double().mean().item(),
        "autoattack_accuracy": 100 * robust[1].double().mean().item(),
        "only_autoattack_broke": int((robust[0] & ~robust[1]).sum()),
        "only_xlc_broke": int((robust[1] & ~robust[0]).sum()),
        "xlc_cpu_seconds": between - started,
        "autoattack_cpu_seconds": ended - between,
        "speed_up": (ended - between) / (between - started),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+")
    parser.add_argument("--images", type=int, default=1000)
    parser.add_argument("--eps", type=float, nargs="+", default=[0.5, 1.0])
    arguments = parser.parse_args()
    for folder in arguments.folders:
        record = runs.read_record(folder)
        # Frozen weights spare both attacks the weights' gradients.
        net = models.load(folder).eval().requires_grad_(False)
        dataset = data.load(record.settings["dataset"], record.settings["size"])
        x, y = dataset.x_test[: arguments.images], dataset.y_test[: arguments.images]
        worst_case(net, x[:2], y[:2])  # Autograd imports much on its first use.
        label = {"objective": record.settings["objective"], "run": record.id}
        for eps in arguments.eps:
            row = label | compare(net, x, y, eps)
            path = RESULTS / "autoattack.json"
            rows = json.loads(path.read_text())["rows"] if path.exists() else []
            rows = [r for r in rows if (r["objective"], r["eps"]) != (row["objective"], eps)]
            save("autoattack", [*rows, row])
