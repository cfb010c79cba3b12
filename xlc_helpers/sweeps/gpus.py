"""Giving each job a GPU of its own, among all the sweeps and dask workers on a machine."""

import hashlib
import itertools
import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout


def visible() -> list[str]:
    if (names := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None:
        return [name.strip() for name in names.split(",") if name.strip()]
    if shutil.which("nvidia-smi") is None:
        return []
    query = ["nvidia-smi", "--query-gpu=uuid", "--format=csv,noheader"]
    answer = subprocess.run(query, capture_output=True, text=True, check=False)
    return answer.stdout.split() if answer.returncode == 0 else []


@contextmanager
def claim(gpus: list[str]) -> Iterator[dict[str, str]]:
    """The environment that shows a job only the least used of ``gpus``.

    A GPU has a lock file for each job on it, which the system frees however its holder ends.
    """
    if len(gpus) < 2:
        yield {}
        return
    for gpu, turn in ((gpu, turn) for turn in itertools.count() for gpu in gpus):
        name = hashlib.sha256(f"{Path.home()} {gpu} {turn}".encode()).hexdigest()[:16]
        try:
            held = FileLock(Path(tempfile.gettempdir(), f"xlc-gpu-{name}.lock")).acquire(timeout=0)
        except Timeout:
            continue
        with held:
            yield {"CUDA_VISIBLE_DEVICES": gpu}
        return
