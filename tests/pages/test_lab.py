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
    """Returns a function that shows a Markdown cell and a Markdown output in a tab."""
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

    def show(page, prose, output):
        # The file is written once the server listens.
        while not list(home.glob("runtime/jpserver-*-open.html")):
            assert server.poll() is None
            time.sleep(0.2)
        about = json.loads(next(home.glob("runtime/jpserver-*.json")).read_text())
        # One cell of each kind, as the renderer parses the whole notebook again for every cell.
        outputs = [v4.new_output("display_data", {"text/markdown": f"{output}\n\n**Finis**"})]
        cells = [v4.new_markdown_cell(f"{prose}\n\n**Finis**"), v4.new_code_cell(outputs=outputs)]
        kernel = {"kernelspec": {"name": "python3", "display_name": "Python 3"}}
        nbformat.write(v4.new_notebook(cells=cells, metadata=kernel), home / "all.ipynb")
        page.set_default_timeout(600_000)
        page.goto(f"{about['url']}doc/tree/all.ipynb?token={about['token']}")
        ends = (
            "[...document.querySelectorAll('.myst strong')].filter(e => e.textContent == 'Finis')"
        )
        page.wait_for_function(f"{ends}.length == 2", polling=1000)

    yield show
    server.terminate()
    server.wait()


def faults(page):
    """Markup that shows as typed, and whatever the renderer reports that it could not handle."""
    shown = " ".join(page.locator(".jp-Notebook .myst").all_text_contents())
    raw = [shown[max(0, m.start() - 30) : m.end() + 30] for m in RAW.finditer(shown)]
    failed = page.locator(".myst :is(.katex-error, .text-red-500, [title='Citation Not Found'])")
    return raw + failed.all_text_contents() + re.findall(r".{30}Unknown (?:Directive|Role)", shown)


def test_the_prose_of_every_chapter_and_generated_boxes_render(page, lab, monkeypatch):
    cells = [cell for path in CHAPTERS for cell in nbformat.read(path, 4).cells]
    prose = "\n\n".join(cell.source for cell in cells if cell.cell_type == "markdown")
    one = {"layer-sums": claims.registry()["layer-sums"]}
    monkeypatch.setattr(what_holds, "registry", lambda: one)
    boxes = claims.verify("layer-sums")._repr_markdown_(), what_holds.details("this book")
    lab(page, prose, "\n\n".join(boxes))

    assert faults(page) == []
    assert page.locator(".myst a[href*='cite-kingma2015']").count() > 0
    assert page.locator(".jp-OutputArea-output :is(aside, details) .katex").count() > 0
    folded = page.locator(".jp-MarkdownCell details:not([open]) > summary").all_text_contents()
    assert sum("Solution" in title for title in folded) == prose.count("{admonition} Solution") > 0
