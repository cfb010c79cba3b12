import subprocess
import sys

from xlc_helpers._files import packaged_book

PROGRAM = """
import sys
from xlc_helpers import records, runs, sweeps
assert len(runs.load(sys.argv[1]))
print(*sys.modules)
"""


def test_reading_records_imports_neither_torch_nor_any_science():
    command = [sys.executable, "-c", PROGRAM, packaged_book() / "book/results/table1"]
    modules = set(subprocess.check_output(command, text=True).split())
    parts = {name.split(".")[1] for name in modules if name.startswith("xlc_helpers.")}
    assert {part for part in parts if not part.startswith("_")} == {"records", "runs", "sweeps"}
    assert not modules & {"torch", "scipy", "sklearn"}
