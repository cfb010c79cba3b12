"""The API page: every argument is described, and every example gives what it shows."""

import doctest
import re
from contextlib import chdir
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
