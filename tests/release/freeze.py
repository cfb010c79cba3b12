"""Write what ``4971b4c/`` holds, with that release's code. There should be no need to again.

PYTHONPATH=CHECKOUT_OF_4971b4c python tests/release/freeze.py
"""

import ast
import inspect
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from unittest.mock import patch

import interface
import programs

import xlc_helpers
from xlc_helpers.training import checkpoint

STORED = Path(__file__).resolve().parent / "4971b4c"
CHECKOUT = Path(xlc_helpers.__file__).parents[1]
NOTEBOOKS = sorted((CHECKOUT / "notebooks").rglob("*.ipynb"))
BY_HAND = ("released_code.py", "sweep.yml")
# Named in the manual's prose, where no import statement shows their module.
IN_PROSE = (
    *("models.cnn.load", "models.cnn.default_taps", "models.cnn_small.vgg19_quarter"),
    *("runs.records.open_run", "runs.settings.Settings"),
)


def released_programs():
    for path in [*NOTEBOOKS, CHECKOUT / "README.md", *sorted((CHECKOUT / "book").rglob("*.md"))]:
        if path.suffix == ".md":
            code, prose = [], [path.read_text()]
        else:
            code, prose = (
                ["".join(c["source"]) for c in interface.cells(path) if c["cell_type"] == kind]
                for kind in ("code", "markdown")
            )
        code += re.findall(r"```(?:python|\{code-block\} python)\n(.*?)```", "\n".join(prose), re.S)
        yield [node for source in code for node in ast.walk(ast.parse(source))]


def names_used(nodes):
    imported = {
        alias.asname or alias.name: f"{node.module}.{alias.name}"
        for node in nodes
        if isinstance(node, ast.ImportFrom) and node.module.startswith("xlc_helpers")
        for alias in node.names
    }
    yield from imported.values()
    for text in (ast.unparse(node) for node in nodes if isinstance(node, ast.Attribute)):
        head, _, rest = text.partition(".")
        if head in imported and re.fullmatch(r"[\w.]+", rest):
            with suppress(ImportError, AttributeError):  # A variable that reuses the name.
                interface.find(f"{imported[head]}.{rest}")
                yield f"{imported[head]}.{rest}"


def describe():
    names = {f"xlc_helpers.{name}" for name in IN_PROSE}
    for part in re.findall(r"automodule:: (\S+)", (CHECKOUT / "book/manual/api.md").read_text()):
        names |= {f"{part}.{name}" for name in interface.find(part).__all__}
    names |= {name for nodes in released_programs() for name in names_used(nodes)}
    classes = {n: c for n in sorted(names) if inspect.isclass(c := interface.find(n))}
    members = {name: interface.attributes(each) for name, each in classes.items()}
    names |= {
        f"{name}.{member}"
        for name, each in classes.items()
        for member in members[name]
        if inspect.isroutine(getattr(each, member, None))
    }
    return {
        "version": xlc_helpers.__version__,
        "signatures": {name: interface.parameters(interface.find(name)) for name in sorted(names)},
        "attributes": members,
        "commands": interface.commands(),
        "notebooks": {
            path.relative_to(CHECKOUT).as_posix(): interface.notebook_parameters(path)
            for path in NOTEBOOKS
        },
    }


def saving(stop_after=None):
    save = checkpoint.save

    def marked(path, owner, model, optimiser, progress):
        progress.seconds = programs.STORED_SECONDS
        save(path, owner, model, optimiser, progress)
        if len(progress.history) - 1 == stop_after:
            raise InterruptedError

    return patch.object(checkpoint, "save", marked)


def write_runs():
    folders = {}
    for name in programs.RUNS:
        with saving():
            record = programs.run(name, "runs")
        folders[name] = record.folder.name
        if kept := {"natural": "mlp", "own model": "own", "own activation": "swish"}.get(name):
            shutil.copytree(record.folder, f"models/{kept}")
    for name in programs.INTERRUPTED:
        with saving(stop_after=2), suppress(InterruptedError):
            programs.run(name, "interrupted")
    return folders


def write_sweep():
    shutil.copy(CHECKOUT / "notebooks/runs/train.ipynb", "train.ipynb")
    xlc = [sys.executable, "-c", "from xlc_helpers.cli import main; main()"]
    subprocess.run([*xlc, "sweep", "sweep.yml", "--out", "swept"], check=True)
    for path in Path("swept").rglob("*.json"):
        path.write_text(path.read_text().replace(f"{Path.cwd()}/", ""))


def write_json(path, sections):
    """One entry to a line."""
    lines = [
        f"{json.dumps(name)}: "
        + (
            "{\n"
            + ",\n".join(f" {json.dumps(k)}: {json.dumps(v)}" for k, v in part.items())
            + "\n}"
            if isinstance(part, dict)
            else json.dumps(part)
        )
        for name, part in sections.items()
    ]
    Path(path).write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        for name in BY_HAND:
            shutil.copy(STORED / name, name)
        write_json("interface.json", describe())
        programs.write_patterned_weights()
        folders = write_runs()
        calls = {name: call() for name, call in programs.CALLS.items()}
        write_json("numbers.json", {"folders": folders, "calls": calls})
        programs.audit_report().save("report", book="https://example.org/xlc")
        write_sweep()
        for pattern in (
            *("*.safetensors", "runs/*/weights.safetensors", "swept/*/weights.safetensors"),
            *("runs/*/*.csv", "**/index.html", "runs/*/report.json"),
            *("swept/notebooks/*.ipynb", "swept/notebooks/*.log", "**/*.lock"),
        ):
            for path in list(Path().glob(pattern)):
                path.unlink()
        skipped = shutil.ignore_patterns(".*", "__pycache__")
        shutil.copytree(".", STORED, ignore=skipped, dirs_exist_ok=True)
