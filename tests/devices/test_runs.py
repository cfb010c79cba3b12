"""Every kind of run gives the CPU's identity and numbers, and says where it worked."""

from pathlib import Path

import pytest

from ..release import programs
from ..release.comparing import assert_same

# The user's model has dropout, which CUDA draws from a stream of its own.
NAMES = [name for name in programs.RUNS if name != "own model"]


def test_every_run_notebook_is_compared():
    notebooks = (Path(__file__).parents[2] / "notebooks/runs").glob("*.ipynb")
    assert {path.stem for path in notebooks} == {programs.RUNS[name][0] for name in NAMES}


@pytest.mark.parametrize("name", NAMES)
def test_a_run_matches_the_cpu(stored, tmp_path, work_done, name):
    # At this radius every example soon breaks. test_functions.py takes the attacks to their end.
    changes = {"eps": 4} if "eps" in programs.RUNS[name][1] and name.startswith("audit") else {}
    cpu, before = programs.run(name, tmp_path / "cpu", **changes), work_done()
    other = programs.run(name, tmp_path / "other", device="auto", **changes)
    assert other.id == cpu.id
    assert_same(*({"results": r.results, "tables": r.tables} for r in (cpu, other)), name)
    if name in ("layer_sums", "audit, weights alone"):
        assert other.hardware["device"] == "cpu"
    else:
        assert other.hardware["device"] != "cpu"
        assert work_done() > before
