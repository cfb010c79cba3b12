from contextlib import ExitStack
from pathlib import Path

import pytest

from xlc_helpers._files import packaged_book
from xlc_helpers.sweeps import gpus, local
from xlc_helpers.sweeps.command import sweep
from xlc_helpers.sweeps.file import read_sweep
from xlc_helpers.sweeps.jobs import plan

GOOD = "notebook: light.ipynb\nparameters:\n  lr: 3e-4\n  source: no\ngrid:\n  k: [1, 2]\n"


def aliases(levels, copies):
    lines = (f"a{k + 1}: &a{k + 1} [{f'*a{k}, ' * copies}]\n" for k in range(levels))
    return "a0: &a0 x\n" + "".join(lines)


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
        ("notebook: train\ngrid: {threads: [1, 2]}", "threads is not part of a run's identity"),
        ("notebook: train\ngrid: {device: [cpu, cuda]}", "device is not part of a run's identity"),
        ("k: " + "[" * 2000 + "]" * 2000, "limit of 64 levels"),
        (aliases(100, 1), "limit of 64 levels"),
        (aliases(10, 10), "aliases written out, it passes the limit of 1 MB"),
        ("k: &a [*a]", "refers to the value that holds it"),
        ("#" * 1_000_001, "limit of 1 MB"),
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
        ("net.pt::model_ema", "net.pt"),
        ("sharded", "sharded/b.bin"),
        ("sharded::model", "sharded/b.bin"),
        ("sharded/a.bin", "sharded/b.bin"),
        ("sharded/model.index.json", "sharded/b.bin"),
        ("sharded/a.bin", "sharded/config.json"),
        ("net-0001-of-0002.pt", "net-0002-of-0002.pt"),
    ],
)
def test_editing_what_a_parameter_names_gives_new_jobs(bench, monkeypatch, source, edited):
    monkeypatch.setenv("XLC_DATA", "home")
    Path(edited).parent.mkdir(parents=True, exist_ok=True)
    Path(edited).write_text("a = 1\n")
    Path("mine.py").write_text("import imported\n")
    Path("sharded").mkdir(exist_ok=True)
    Path("sharded/model.index.json").write_text('{"weight_map": {"v": "a.bin", "w": "b.bin"}}')
    for name in ("sharded/a.bin", "net-0001-of-0002.pt"):
        Path(name).touch()
    bench.write(GOOD.replace("source: no", f"source: {source}"))
    before = names()
    assert names() == before
    Path(edited).write_text("a = 22\n")
    assert not set(names()) & set(before)


def test_an_unrelated_file_beside_the_weights_gives_no_new_jobs(bench):
    Path("net.pt").touch()
    bench.write(GOOD.replace("source: no", "source: net.pt"))
    before = names()
    Path("other.pt").touch()
    assert names() == before


def test_editing_the_notebook_gives_new_jobs(bench):
    bench.write(GOOD)
    before, path = names(), Path("light.ipynb")
    path.write_text(path.read_text().replace("0.02", "0.03"))
    assert not set(names()) & set(before)


def test_runs_share_the_cores_within_the_readers_own_limits(monkeypatch):
    monkeypatch.setattr(local, "cores", lambda: 8)
    variables = [f"{name}_NUM_THREADS" for name in ("OMP", "MKL", "OPENBLAS")]
    for name in variables:
        monkeypatch.delenv(name)

    def share(jobs, threads=None):
        found = local.Local(jobs, threads)
        return found.at_once, *(int(found.environment[name]) for name in variables)

    assert [share(3), share(50), share(8, 4)] == [(3, 2, 2, 1), (8, 1, 1, 1), (2, 4, 4, 4)]
    monkeypatch.setenv("OMP_NUM_THREADS", "3")
    monkeypatch.setenv("MKL_NUM_THREADS", "2")
    assert [share(1), share(4), share(1, 8)] == [(1, 3, 2, 3), (4, 2, 2, 2), (1, 8, 8, 8)]


def test_each_job_takes_the_least_used_gpu(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "2, 5")

    def take(stack):
        return stack.enter_context(gpus.claim(gpus.visible()))["CUDA_VISIBLE_DEVICES"]

    with ExitStack() as long:
        assert take(long) == "2"
        with ExitStack() as short:
            assert [take(short), take(long)] == ["5", "2"]
        assert [take(long), take(long)] == ["5", "5"]


def test_aliases_within_the_limits_are_read(bench):
    bench.write("notebook: light.ipynb\ngrid: {k: &both [1, 2], lr: *both}")
    assert read_sweep(Path("sweep.yml")).grid == {"k": [1, 2], "lr": [1, 2]}


def test_a_notebook_past_a_limit_is_refused(bench):
    bench.write(GOOD)
    Path("light.ipynb").write_text("[" * 5000)
    with pytest.raises(ValueError, match=r"light\.ipynb is nested more deeply"):
        read_sweep(Path("sweep.yml"))


@pytest.mark.parametrize(
    "path", sorted(packaged_book().glob("notebooks/configs/*.yml")), ids=lambda p: p.stem
)
def test_the_books_sweep_files_give_distinct_jobs(path, tmp_path):
    described = read_sweep(path)
    assert len({job.name for job in plan(described, tmp_path)}) == len(list(described.points())) > 0
