import json
import sys
import tracemalloc
import warnings
from contextlib import suppress
from typing import ClassVar

import pandas as pd
import pytest

from xlc_helpers import _plugins, records, runs


class Toy(records.Settings):
    kind: ClassVar[str] = "toy"
    code: str | None = None


@records.keeps_warnings
def run(out, early=(), late=(), fail=False):
    for text in early:
        warnings.warn(text, stacklevel=1)
    with records.open_run(Toy(out=out, device="CPU")) as opened:
        if opened.record is not None:
            return opened.record
        for text in late:
            warnings.warn(text, RuntimeWarning, stacklevel=1)
        if fail:
            raise KeyboardInterrupt
        return opened.finish({"value": 1})


def test_warnings_are_shown_once_recorded_and_shown_again(tmp_path):
    for early in (["data", "data"], ["data"], []):
        with pytest.warns(Warning) as shown:
            record = run(tmp_path, early, ["fit", "fit"])
        assert [str(each.message) for each in shown] == ["data", "fit"]
        assert record.warnings == ("data", "fit")
    with pytest.warns(UserWarning, match="1 of 1 runs gave warnings"):
        assert runs.load(tmp_path).warnings.tolist() == ["data\nfit"]


def test_filters_decide_what_is_shown_and_not_what_is_recorded(tmp_path):
    with warnings.catch_warnings(record=True) as shown:
        warnings.simplefilter("ignore")
        assert run(tmp_path / "a", ["data"], ["fit"]).warnings == ("data", "fit") and not shown
        warnings.simplefilter("error")
        with pytest.raises(RuntimeWarning, match="fit"):
            run(tmp_path / "b", late=["fit"])
        assert run(tmp_path / "c").warnings == ()
        assert runs.load(tmp_path / "c").warnings.tolist() == [""]


@pytest.mark.filterwarnings("ignore")
def test_a_resumed_run_keeps_its_warnings_and_publishing_drops_their_paths(tmp_path):
    with suppress(KeyboardInterrupt):
        run(tmp_path / "a", late=[f"Read '{tmp_path}/w.pt' at 8/255/2."], fail=True)
    record = run(tmp_path / "a", late=["later"])
    records.publish(tmp_path / "a", tmp_path / "b")
    published = runs.read_record(tmp_path / "b" / record.folder.name)
    assert published.warnings == ("Read 'w.pt' at 8/255/2.", "later")


def test_loading_many_records_keeps_none_of_their_tables(tmp_path):
    with records.open_run(Toy(out=tmp_path)) as opened:
        opened.finish({"value": 1}, {"long": pd.DataFrame({"x": [0.5] * 3000})})
    content = json.loads((opened.folder / "record.json").read_text())
    for k in range(100):
        (tmp_path / str(k)).mkdir()
        (tmp_path / f"{k}/record.json").write_text(json.dumps(content | {"id": str(k)}))
    runs.load(opened.folder)
    tracemalloc.start()
    try:
        assert len(runs.load(tmp_path)) == 101
        assert tracemalloc.get_traced_memory()[1] < 2e6  # The tables take 10 MB.
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("depth", [70, 100_000])
def test_a_record_past_a_limit_is_refused(tmp_path, depth):
    (path := tmp_path / "record.json").write_text("[" * depth + "1" + "]" * depth)
    with pytest.raises(
        ValueError, match=r"record\.json is nested more deeply than the limit of 64"
    ):
        runs.load(tmp_path)
    with path.open("wb") as file:
        file.truncate(10**10)
    with pytest.raises(ValueError, match="larger than the limit of 100 MB"):
        runs.load(tmp_path)


def test_code_edited_after_its_import_gets_no_record(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "edited_later.py").write_text("f = g = abs\n")
    _plugins.load("edited_later:f")
    (tmp_path / "edited_later.py").write_text("f = g = round\n")
    settings = Toy(out=tmp_path, code="edited_later:g")
    with pytest.raises(ValueError, match="Restart the kernel"), records.open_run(settings):
        pass
    del sys.modules["edited_later"]
