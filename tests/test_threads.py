import os
import subprocess
import sys

import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from xlc_helpers import _threads

# An empty module stands in for torch, whose import takes seconds.
PROGRAM = """
import os, sys
if sys.argv[1] == "True":
    sys.modules["torch"] = type(sys)("torch")
from xlc_helpers import _threads
print(os.environ.get("GOMP_SPINCOUNT"), _threads._too_late)
"""


@pytest.mark.parametrize(
    ("own", "torch_first", "expected"),
    [
        ({}, False, "1000 False"),
        ({"OMP_NUM_THREADS": "2"}, True, "1000 True"),
        ({"GOMP_SPINCOUNT": "7"}, True, "7 False"),
        ({"OMP_WAIT_POLICY": "ACTIVE"}, True, "None False"),
        ({"KMP_BLOCKTIME": "200"}, False, "None False"),
    ],
)
def test_the_spin_is_short_unless_the_reader_chose_one(own, torch_first, expected):
    clean = {name: value for name, value in os.environ.items() if name not in _threads._WAITING}
    command = [sys.executable, "-c", PROGRAM, str(torch_first)]
    assert subprocess.check_output(command, env=clean | own, text=True).strip() == expected


def test_a_run_gives_openblas_one_thread_unless_the_reader_chose(monkeypatch):
    import scipy.linalg  # noqa: F401

    def counts():
        return {
            p["num_threads"] for p in threadpool_info() if p.get("threading_layer") == "pthreads"
        }

    if not counts():
        pytest.skip("NumPy does not use OpenBLAS here")
    for name in _threads._COUNTS:
        monkeypatch.delenv(name, raising=False)
    with threadpool_limits(2, "blas"):
        with _threads.threads(None):
            assert counts() == {1}
        monkeypatch.setenv("OMP_NUM_THREADS", "2")
        with _threads.threads(None):
            assert counts() == {2}
