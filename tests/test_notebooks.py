"""The notebooks as stored, and the training notebook under plain papermill."""

import ast
import re
import subprocess
import sys
from importlib import import_module

import nbformat
import papermill
import pytest
from pybtex.database import parse_file

from xlc_helpers import runs
from xlc_helpers._files import packaged_book
from xlc_helpers.records.settings import Settings
from xlc_helpers.sweeps.file import _read_notebook

NOTEBOOKS = packaged_book() / "notebooks"
CHAPTERS = sorted(NOTEBOOKS.glob("*.ipynb"))
RUNS = sorted(NOTEBOOKS.glob("runs/*.ipynb"))


def test_notebooks_are_stored_without_outputs():
    for path in [*NOTEBOOKS.glob("*.ipynb"), *RUNS]:
        cells = nbformat.read(path, 4).cells
        assert not any(cell.get("outputs") or cell.get("execution_count") for cell in cells), path


@pytest.mark.parametrize("path", CHAPTERS, ids=lambda path: path.stem)
def test_a_chapter_opens_with_parameters_that_it_uses(path):
    first, *rest = (cell for cell in nbformat.read(path, 4).cells if cell.cell_type == "code")
    assert "parameters" in first.metadata.get("tags", ())
    names = {target.id for line in ast.parse(first.source).body for target in line.targets}
    nodes = (node for cell in rest for node in ast.walk(ast.parse(cell.source)))
    read = {n.id for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Load)}
    assert names and names <= read


@pytest.mark.parametrize("path", CHAPTERS, ids=lambda path: path.stem)
def test_a_chapter_cites_by_links_that_agree_with_the_bibliography(path):
    """JupyterLab would show a cite role as a citation that was not found."""
    text = "\n".join(cell.source for cell in nbformat.read(path, 4).cells)
    assert "{cite" not in text
    files = packaged_book().glob("book/*.bib")
    entries = {
        k: v for file in files for k, v in parse_file(file, encoding="utf-8").entries.items()
    }
    for label, key in re.findall(r"\[([^]]+)\]\(\.\./book/bibliography\.md#cite-(\w+)\)", text):
        assert entries[key].fields.get("year", "n.d.") in label


@pytest.mark.parametrize("path", RUNS, ids=lambda path: path.stem)
def test_parameters_are_the_settings_and_papermill_lists_them_all(path):
    import_module(f"xlc_helpers.runs.{path.stem}")
    kinds, pending = {}, [Settings]
    while pending:
        pending += (kind := pending.pop()).__subclasses__()
        kinds[vars(kind).get("kind")] = kind
    settings, defaults = kinds[path.stem], _read_notebook(path).defaults
    assert set(papermill.inspect_notebook(path)) == set(defaults) <= set(settings.model_fields)
    # Another kind may leave out a setting that it inherits and does not use.
    own = settings.model_fields if path.stem == "train" else settings.__annotations__
    assert set(own) & set(settings.model_fields) <= set(defaults)
    assert settings(**defaults).hashed() == {}


def train(tmp_path, **parameters):
    flags = [str(part) for item in parameters.items() for part in ("-p", *item)]
    command = [
        sys.executable,
        "-m",
        "papermill",
        NOTEBOOKS / "runs/train.ipynb",
        "out.ipynb",
        *flags,
    ]
    return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)


def test_overridden_parameters_reach_the_record(tmp_path):
    given = {"depth": 3, "activation": "sigmoid", "epochs": 2, "lr": 3e-3, "limit": 40, "seed": 1}
    given |= {"objective": "trades", "beta": 12, "attack_steps": 2}
    done = train(tmp_path, **given)
    assert done.returncode == 0, done.stderr
    (row,) = runs.load(tmp_path / "runs").to_dict("records")
    assert {name: row[name] for name in given} == given and row["last_epoch"] == 2
    last = nbformat.read(tmp_path / "out.ipynb", 4).cells[-1]
    assert last.outputs[0].data["image/png"].startswith("iVBOR")


def test_a_misspelt_parameter_is_an_error_before_any_work(tmp_path):
    done = train(tmp_path, epoch=1)
    assert done.returncode != 0 and "Did you mean 'epochs'?" in done.stderr
    assert not (tmp_path / "runs").exists()
