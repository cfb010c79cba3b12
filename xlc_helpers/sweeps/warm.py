"""A process that does a notebook's imports once: ``python -m xlc_helpers.sweeps.warm MODULE...``.

It reads a job's scratch folder from each line of its input, and answers with the job's exit status.
Each job is a fork of it, and it runs no code of theirs, so nothing passes from one to the next.
Where forking is not safe, it executes one job itself, and ends.
"""

import gc
import json
import os
import sys
import time
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import TypeGuard

import nbformat

from xlc_helpers.sweeps import execute
from xlc_helpers.sweeps.kernel import fork_kernel
from xlc_helpers.sweeps.launch import STALE

# What a kernel, and then a run, would import only once they had started.
_KERNEL = (
    "ipykernel.kernelapp",
    "ipykernel.ipkernel",
    "ipykernel.debugger",
    "IPython.core.debugger",
    "IPython.extensions.storemagic",
    "sqlite3",
)
_RUN = (
    "torch._dynamo",
    "sklearn.datasets",
    "matplotlib.pyplot",
    "matplotlib.backends.backend_agg",
    "tabulate",
    "pandas.io.formats.html",
    "pyarrow.pandas_compat",
)


def serve(modules: list[str]) -> None:
    answers = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)
    started = time.time_ns()
    forks = sys.platform == "linux" and _preload(modules)
    for count, line in enumerate(sys.stdin):
        scratch = Path(json.loads(line))
        if count and _edited_since(started):
            status = STALE
        elif not forks:
            status = execute.main(scratch)
        elif child := os.fork():
            status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        else:
            answers.close()  # Or the command could not tell that this process had been killed.
            os._exit(execute.main(scratch, fork_kernel()))
        print(json.dumps([status, again := forks and status != STALE]), file=answers)
        if not again:
            break
    os._exit(0)  # Taking torch apart would cost as much as a run.


def _preload(modules: list[str]) -> bool:
    """Import them, and say whether a fork can still use the GPU."""
    # ipykernel sets this too, but by then matplotlib would have chosen.
    os.environ.setdefault("MPLBACKEND", "module://matplotlib_inline.backend_inline")
    for name in (*_KERNEL, *modules, *(_RUN if any(".runs." in m for m in modules) else ())):
        with suppress(Exception):  # It may be no module; or the notebook will show the error.
            import_module(name)
    _fill_caches()
    gc.freeze()  # A fork's collector would otherwise touch, and so copy, every page.
    if (torch := sys.modules.get("torch")) is None:
        return True
    if child := os.fork():
        return os.waitpid(child, 0)[1] == 0
    try:
        torch.zeros(1, device="cuda" if torch.cuda.is_available() else "cpu")
        os._exit(0)
    finally:
        os._exit(1)


def _fill_caches() -> None:
    """Build what every job would: the checker of notebooks, and the parser of figures' maths."""
    nbformat.validate(nbformat.v4.new_notebook())
    if mathtext := sys.modules.get("matplotlib.mathtext"):
        mathtext.MathTextParser("path").parse(r"$\hat\tau\times10^{-2}$")


def _edited_since(started: int) -> bool:
    files = (getattr(module, "__dict__", {}).get("__file__") for module in sys.modules.values())
    try:
        return any(os.stat(file).st_ctime_ns > started for file in files if _is_path(file))
    except OSError:
        return True


def _is_path(file: object) -> TypeGuard[str]:
    return isinstance(file, str) and os.path.isabs(file)


if __name__ == "__main__":
    serve(sys.argv[1:])
