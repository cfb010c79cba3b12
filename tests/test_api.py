"""The API page: every argument is described, and every example gives what it shows."""

import doctest
import inspect
import re
from contextlib import chdir
from dataclasses import is_dataclass
from importlib import import_module

import pytest

from xlc_helpers._files import packaged_book

PAGE = (packaged_book() / "book" / "manual" / "api.md").read_text(encoding="utf-8")
PUBLIC = {
    f"{part}.{name}": getattr(module, name)
    for part in re.findall(r"automodule:: xlc_helpers\.(\w+)", PAGE)
    for module in [import_module(f"xlc_helpers.{part}")]
    for name in module.__all__
}


def run(text, name, variables):
    test = doctest.DocTestParser().get_doctest(text, variables, name, None, None)
    failed, attempted = doctest.DocTestRunner(verbose=False).run(test, clear_globs=False)
    assert attempted and not failed
    return test.globs


@pytest.fixture(scope="module")
def start(tmp_path_factory):
    with chdir(tmp_path_factory.mktemp("api")):
        return run(PAGE, "api.md", {})


@pytest.mark.parametrize("name", [k for k, v in PUBLIC.items() if ">>>" in (v.__doc__ or "")])
def test_an_example_gives_what_it_shows(name, start, tmp_path):
    with chdir(tmp_path):
        run(PUBLIC[name].__doc__, name, start)


def called(name, thing):
    """Each function that the page shows for this name, with its docstring."""
    if not inspect.isclass(thing):
        return [(name, thing, thing.__doc__)]
    found = [
        (f"{name}.{key}", method, method.__doc__)
        for key in vars(thing)
        if key[0] != "_" and inspect.isroutine(method := getattr(thing, key, None))
        if method.__doc__ and getattr(method, "__module__", None) == thing.__module__
    ]
    if inspect.isfunction(vars(thing).get("__init__")) and not is_dataclass(thing):
        found.append((name, thing, thing.__doc__))
    return found


def test_every_argument_is_described():
    wrong = {}
    for name, function, text in (each for item in PUBLIC.items() for each in called(*item)):
        section = inspect.cleandoc(text or "").partition("\nArgs:\n")[2].split("\n\n")[0]
        described = set(re.findall(r"^    \*{0,2}(\w+): ", section, re.MULTILINE))
        if differ := described ^ (set(inspect.signature(function).parameters) - {"self"}):
            wrong[name] = differ
    assert wrong == {}
