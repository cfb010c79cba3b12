import re
import subprocess
import sys
import tomllib

import yaml

from xlc_helpers import runs
from xlc_helpers._files import packaged_book
from xlc_helpers.cli import book


def xlc(*arguments, cwd=None, flags=()):
    command = [sys.executable, *flags, "-m", "xlc_helpers.cli", *arguments]
    return subprocess.run(command, cwd=cwd, capture_output=True, text=True)


def test_help_imports_no_torch():
    done = xlc("--help", flags=["-X", "importtime"])
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "typer" in imported and "torch" not in imported
    assert all(name in done.stdout for name in ("init", "book", "sweep", "audit"))


def test_the_version_is_that_of_the_project_and_of_its_citation():
    version = tomllib.loads((packaged_book() / "pyproject.toml").read_text())["project"]["version"]
    done = xlc("--version")
    assert (done.returncode, done.stdout) == (0, f"xlc {version}\n")
    assert yaml.safe_load((packaged_book() / "CITATION.cff").read_text())["version"] == version


def test_errors_are_a_message_and_a_status(tmp_path):
    done = xlc("book", cwd=tmp_path)
    assert done.returncode == 1 and done.stderr.endswith("Make one with: xlc init DIR\n")
    assert "Traceback" not in done.stderr


def test_output_that_cp1252_cannot_hold_is_escaped(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "cp1252")
    done = xlc("init", "τ", cwd=tmp_path)
    assert done.returncode == 0 and done.stdout.endswith("xlc book \\u03c4\n")


def test_nothing_sends_a_reader_to_the_package_of_our_name_on_pypi():
    patterns = ("*.md", "book/**/*.md", "notebooks/**/*.ipynb", "xlc_helpers/**/*.py")
    paths = [path for pattern in patterns for path in packaged_book().glob(pattern)]
    command = re.compile(rb"(pip|pipx|uv) (install|add)( -\S+)* \W*xlc\b")
    assert paths and not [path for path in paths if command.search(path.read_bytes())]


def test_init_copies_the_book_and_overwrites_nothing(tmp_path):
    (tmp_path / "_toc.yml").write_text("mine")
    written, kept = book.copy(tmp_path)
    assert kept == [tmp_path / "_toc.yml"] and kept[0].read_text() == "mine"
    assert written == sum(path.is_file() for path in tmp_path.rglob("*")) - 1
    ids = [list(runs.load(root / "book/results").id) for root in (tmp_path, packaged_book())]
    assert ids[0] == ids[1] != []
    assert book.copy(tmp_path) == (0, kept)


def test_a_failing_cell_fails_the_build_even_if_no_chapter_changed(tmp_path):
    (tmp_path / "_config.yml").write_bytes((packaged_book() / "_config.yml").read_bytes())
    for source in [
        *packaged_book().glob("book/*.bib"),
        *packaged_book().glob("book/_static/*.css"),
    ]:
        (target := tmp_path / source.relative_to(packaged_book())).parent.mkdir(
            parents=True, exist_ok=True
        )
        target.write_bytes(source.read_bytes())
    (tmp_path / "_toc.yml").write_text("format: jb-book\nroot: page\n")
    (tmp_path / "page.md").write_text(
        "---\nfile_format: mystnb\nkernelspec: {name: python3}\n---\n# Page\n"
        "```{code-cell}\nprint(84 // int(open('record').read()))\n```\n"
    )
    (tmp_path / "record").write_text("2")
    done = xlc("book", str(tmp_path))
    assert done.returncode == 0, done.stderr
    assert "<span></span>42" in (tmp_path / "_build/html/page.html").read_text()
    (tmp_path / "record").write_text("0")
    done = xlc("book", str(tmp_path))
    assert done.returncode != 0 and "ZeroDivisionError" in done.stderr
