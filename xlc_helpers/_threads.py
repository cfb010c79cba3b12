"""CPU threads that stay quick when another program holds one of the cores.

By default a thread spins for milliseconds while it waits for the others. If one of them has lost
its core, every small operation costs a whole time slice. A reader's own settings always win.
"""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache

_WAITING = ("OMP_WAIT_POLICY", "GOMP_SPINCOUNT", "KMP_BLOCKTIME", "KMP_LIBRARY")
_COUNTS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "GOTO_NUM_THREADS")
_too_late = False


def shorten_spin() -> None:
    """OpenMP reads its settings once, as torch loads it, so the package calls this on import."""
    global _too_late
    if not any(name in os.environ for name in _WAITING):
        # Enough to bridge the gap between two operations, where not spinning at all would not.
        os.environ["GOMP_SPINCOUNT"] = "1000"
        _too_late = "torch" in sys.modules


def share_cores() -> AbstractContextManager[object]:
    """Give NumPy and SciPy one thread, from now until the result is left as a context.

    OpenBLAS has no setting for how it waits within one call, and our matrices in NumPy are small.
    """
    if _too_late:
        _park_a_team()
    if any(name in os.environ for name in _COUNTS):
        return nullcontext()
    import scipy.linalg  # noqa: F401  # Only a library that is loaded can be limited.
    from threadpoolctl import ThreadpoolController

    pools = ThreadpoolController().select(internal_api="openblas")
    return pools.select(threading_layer="pthreads").limit(limits=1)


@cache
def _park_a_team() -> None:
    """libgomp also spins briefly once it has more threads than cores: see its GOMP_SPINCOUNT."""
    import torch

    def park() -> None:
        torch.zeros(2**17, device="cpu").add_(1)  # Large enough to start this thread's own team.
        threading.Event().wait()

    threading.Thread(target=park, name="xlc-parked", daemon=True).start()


@contextmanager
def threads(count: int | None) -> Iterator[None]:
    """Limit torch and the BLAS libraries to ``count`` threads, if it is given."""
    with share_cores():
        if count is None:
            yield
            return
        import torch
        from threadpoolctl import threadpool_limits

        previous = torch.get_num_threads()
        torch.set_num_threads(count)
        try:
            with threadpool_limits(count):
                yield
        finally:
            torch.set_num_threads(previous)
