"""Timing side by side, and saving the figures with the hardware that gave them."""

import json
import time
from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import pandas as pd
import torch

from xlc_helpers import records
from xlc_helpers._files import write_text

RESULTS = Path(__file__).parent / "results"


def race(work: Mapping[str, Callable[[], object]], rounds: int) -> dict[str, float]:
    """Each contender's best time in seconds. They take turns, so a slow spell hits all alike."""
    best = dict.fromkeys(work, float("inf"))
    for _ in range(rounds):
        for name, call in work.items():
            started = time.perf_counter()
            call()
            if torch.cuda.is_available():
                torch.cuda.synchronize()
            best[name] = min(best[name], time.perf_counter() - started)
    return best


def save(
    name: str, rows: Sequence[Mapping[str, Any]], device: str = "cpu", out: Path = RESULTS
) -> None:
    """Print the rows, and write them to ``NAME.json`` in ``out``, or for a GPU in ``out/cuda``."""
    print(pd.DataFrame(rows).to_string(index=False, float_format="{:.4g}".format))
    content = {
        "date": datetime.now(UTC).date().isoformat(),
        "hardware": records.hardware(device),
        "versions": records.versions(),
        "rows": rows,
    }
    folder = out if device == "cpu" else out / torch.device(device).type
    write_text(folder / f"{name}.json", json.dumps(content, indent=1, default=float) + "\n")
