"""The README against the book's records. After publishing records, run `make readme`."""

import runpy
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest
from PIL import Image

readme = SimpleNamespace(**runpy.run_path(str(Path(__file__).parents[1] / "scripts" / "readme.py")))


@pytest.fixture(scope="module")
def table1():
    return readme.published(readme.train, "table1")


def test_the_findings_are_those_of_the_records(table1):
    assert readme.BLOCK.findall(readme.README.read_text("utf-8")) == [readme.findings(table1)]


def test_the_picture_was_drawn_from_the_records(table1):
    with Image.open(readme.ROOT / readme.PICTURE) as picture:
        assert picture.text["Comment"] == readme.fingerprint(table1.rows)


def test_one_record_less_changes_the_fingerprint(table1, tmp_path):
    for folder in table1.runs.sort_values("seed").folder[1:]:
        shutil.copytree(folder, tmp_path / Path(folder).name)
    fewer = readme.train.summarise(tmp_path)
    assert readme.fingerprint(fewer.rows) != readme.fingerprint(table1.rows)
    assert fewer.rows.seeds.sum() == len(table1.runs) - 1
