"""The chapters' markup in a real JupyterLab, in Chromium."""

import json
import os
import re
import subprocess
import sys
import time

import nbformat
import pytest
from nbformat import v4

from xlc_helpers import claims
from xlc_helpers._files import packaged_book
from xlc_helpers.claims import page as what_holds

pytestmark = pytest.mark.book
CHAPTERS = sorted((packaged_book() / "notebooks").glob("*.ipynb"))
RAW = re.compile(r":::|\{(?:prf|cite|term|eq|admonition)\b|:label:|:class:|\$\$|\]\(")


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    """Returns a function that shows some cells in a tab."""
    home = tmp_path_factory.mktemp("lab")
    # Or only the cells in view would be rendered.
    settings = home / "settings" / "@jupyterlab" / "notebook-extension"
    settings.mkdir(parents=True)
    (settings / "tracker.jupyterlab-settings").write_text('{"windowingMode": "none"}')
    folders = {"JUPYTER_RUNTIME_DIR": "runtime", "JUPYTER_CONFIG_DIR": "config"}
    folders |= {"JUPYTERLAB_SETTINGS_DIR": "settings", "JUPYTERLAB_WORKSPACES_DIR": "workspaces"}
    flags = ["--no-browser", "--allow-root", "--ip=127.0.0.1", "--port=0"]
    flags += ["--LabApp.extension_manager=readonly", "--LabApp.news_url=None"]
    flags += ["--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate"]
    server = subprocess.Popen(
        [sys.executable, "-m", "jupyterlab", *flags, str(home)],
        env=os.environ | {name: str(home / folder) for name, folder in folders.items()},
    )

    def show(page, name, cells):
        # The file is written once the server listens.
        while not list(home.glob("runtime/jpserver-*-open.html")):
            assert server.poll() is None
            time.sleep(0.2)
        about = json.loads(next(home.glob("runtime/jpserver-*.json")).read_text())
        last = v4.new_markdown_cell("**Finis**")
        nbformat.write(v4.new_notebook(cells=[*cells, last]), home / f"{name}.ipynb")
        page.goto(f"{about['url']}doc/tree/{name}.ipynb?token={about['token']}")
        page.wait_for_selector(".myst strong:has-text('Finis')", state="attached")

    yield show
    server.terminate()
    server.wait()


def faults(page):
    """Markup that shows as typed, and whatever the renderer reports that it could not handle."""
    shown = " ".join(page.locator(".jp-Notebook .myst").all_text_contents())
    raw = [shown[max(0, m.start() - 30) : m.end() + 30] for m in RAW.finditer(shown)]
    failed = page.locator(".myst :is(.katex-error, .text-red-500, [title='Citation Not Found'])")
    return raw + failed.all_text_contents() + re.findall(r".{30}Unknown (?:Directive|Role)", shown)


def test_the_prose_of_every_chapter_renders(page, lab):
    prose = [
        "\n\n".join(c.source for c in nbformat.read(path, 4).cells if c.cell_type == "markdown")
        for path in CHAPTERS
    ]
    lab(page, "prose", map(v4.new_markdown_cell, prose))
    assert faults(page) == []
    assert page.locator(".myst", has_text="Kingma and Ba, 2015").count() > 0
    solutions = page.locator(".myst details", has=page.locator("summary", has_text="Solution"))
    assert solutions.count() == "".join(prose).count("{admonition} Solution") > 0
    assert solutions.evaluate_all("all => all.filter(each => each.open).length") == 0


def test_generated_boxes_render(page, lab, monkeypatch):
    one = {"layer-sums": claims.registry()["layer-sums"]}
    monkeypatch.setattr(what_holds, "registry", lambda: one)
    texts = [claims.verify("layer-sums")._repr_markdown_(), what_holds.details("this book")]
    outputs = [v4.new_output("display_data", {"text/markdown": text}) for text in texts]
    lab(page, "boxes", [v4.new_code_cell(outputs=outputs)])
    page.wait_for_selector(".jp-OutputArea-output .myst aside .katex", state="attached")
    assert faults(page) == []
