import json
import runpy
import sys
from pathlib import Path

BENCHMARKS = Path(__file__).parents[2] / "benchmarks"


def test_the_benchmarks_need_no_data_and_leave_the_cpu_results_alone(device, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(BENCHMARKS)
    monkeypatch.setattr(sys, "argv", ["mlp.py", "--noise", "4", "--out", str(tmp_path)])
    runpy.run_path(str(BENCHMARKS / "mlp.py"), run_name="__main__")
    assert [path.name for path in tmp_path.iterdir()] == [device.type]
    for part in ("pgd", "trades", "natural"):
        saved = json.loads((tmp_path / device.type / f"mlp_{part}.json").read_bytes())
        assert saved["hardware"]["device"] != "cpu"
        assert {(row["data"], row["images"]) for row in saved["rows"]} == {("noise", 4)}
