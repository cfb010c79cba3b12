from pathlib import Path

import pytest

from xlc_helpers._files import packaged_book
from xlc_helpers.sweeps import local
from xlc_helpers.sweeps.command import sweep
from xlc_helpers.sweeps.file import read_sweep
from xlc_helpers.sweeps.jobs import plan

GOOD = "notebook: light.ipynb\nparameters:\n  lr: 3e-4\n  source: no\ngrid:\n  k: [1, 2]\n"


def names():
    return [job.name for job in plan(read_sweep(Path("sweep.yml")), Path("runs"))]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_values_are_read_as_meant(bench, encoding, newline):
    Path("sweep.yml").write_text(GOOD, encoding=encoding, newline=newline)
    found = read_sweep(Path("sweep.yml"))
    assert found.parameters == {"lr": 0.0003, "source": "no"}
    assert list(found.points()) == [{"k": 1}, {"k": 2}]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (GOOD.replace("grid", "gird"), "Did you mean 'grid'"),
        (GOOD.replace("source", "sorce"), "Did you mean 'source'"),
        (GOOD + "  k: [3]\n", "line 7: the key 'k' appears twice"),
        (GOOD + "grid: {}\n", "the key 'grid' appears twice"),
        (GOOD + "  lr: [1]\n", "under both"),
        (GOOD.replace("[1, 2]", "[]"), "axis k is empty"),
        (GOOD.replace("[1, 2]", ""), "axis k is empty"),
        (GOOD.replace("[1, 2]", "1, 2"), "must be a list"),
        (GOOD.replace("[1, 2]", "[1, 1]"), "lists a value twice"),
        (GOOD.replace("[1, 2]", "[1,000]"), "leading zero"),
        (GOOD.replace("  k", "\tk"), "spaces, not tabs"),
        (GOOD.replace(": light", ":\N{NO-BREAK SPACE}light"), "non-breaking spaces"),
        (GOOD.replace("source", "out"), "with --out"),
        (GOOD.replace("light.ipynb", "trian"), "Did you mean 'train'"),
        (GOOD.replace("light", "absent"), "no notebook at"),
        (
            f"notebook: light.ipynb\ngrid: {{k: {[*range(317)]}, lr: {[*range(316)]}}}",
            "100,172 runs",
        ),
        ("", "is a mapping"),
    ],
    ids=lambda value: value if len(value) < 40 else "file",
)
def test_a_faulty_file_is_refused_before_any_work(bench, text, message):
    bench.write(text)
    with pytest.raises(ValueError, match=f"sweep.yml.*{message}"):
        sweep(Path("sweep.yml"), Path("runs"), 1, None, None, False)
    assert not Path("runs").exists()


def test_dry_run_lists_the_runs_and_writes_nothing(bench, capsys):
    bench.write(GOOD)
    assert sweep(Path("sweep.yml"), Path("runs"), 1, None, None, True) == 0
    listed = capsys.readouterr().out
    assert "k=1\n" in listed and "k=2\n" in listed and not Path("runs").exists()


@pytest.mark.parametrize(
    ("source", "edited"),
    [
        ("data.npz", "data.npz"),
        ("images", "images/cat/a.png"),
        ("mnist", "home/MNIST/raw/labels"),
        ("mine:f", "mine.py"),
        ("mine:f", "imported.py"),
    ],
)
def test_editing_what_a_parameter_names_gives_new_jobs(bench, monkeypatch, source, edited):
    monkeypatch.setenv("XLC_DATA", "home")
    Path(edited).parent.mkdir(parents=True, exist_ok=True)
    Path(edited).write_text("a = 1\n")
    Path("mine.py").write_text("import imported\n")
    bench.write(GOOD.replace("source: no", f"source: {source}"))
    before = names()
    assert names() == before
    Path(edited).write_text("a = 22\n")
    assert not set(names()) & set(before)


def test_editing_the_notebook_gives_new_jobs(bench):
    bench.write(GOOD)
    before, path = names(), Path("light.ipynb")
    path.write_text(path.read_text().replace("0.02", "0.03"))
    assert not set(names()) & set(before)


def test_slots_share_the_cores_and_spread_over_the_gpus(monkeypatch):
    monkeypatch.setattr(local, "cores", lambda: 8)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "2,5")
    found = [
        (slot["OMP_NUM_THREADS"], slot["CUDA_VISIBLE_DEVICES"]) for slot in local.slots(3, None)
    ]
    assert found == [("2", "2"), ("2", "5"), ("2", "2")]
    assert len(local.slots(50, None)) == 8 and len(local.slots(8, 4)) == 2


@pytest.mark.parametrize(
    "path", sorted(packaged_book().glob("notebooks/configs/*.yml")), ids=lambda p: p.stem
)
def test_the_books_sweep_files_give_distinct_jobs(path, tmp_path):
    described = read_sweep(path)
    assert len({job.name for job in plan(described, tmp_path)}) == len(list(described.points())) > 0
