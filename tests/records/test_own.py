import numpy as np
import pandas as pd
import pytest
import torch

from xlc_helpers import runs


def test_values_come_back_as_one_row_whatever_their_names(tmp_path):
    settings = {"device": "tpu", "model": "my:net", "widths": (8, 4), "seed": np.int64(1)}
    results = {"gap": torch.tensor([1.5]), "norm": np.inf, "note": "τ", "third": 1 / 3}
    curve = pd.DataFrame({"loss": [2.0, np.nan]}, pd.Index([1, 2], name="epoch"))
    record = runs.write(tmp_path, "mine", settings, results, {"curve": curve})
    (row,) = runs.load(tmp_path, kind="mine").to_dict("records")
    expected = {"device": "tpu", "model": "my:net", "widths": [8, 4], "seed": 1}
    expected |= {"gap": 1.5, "norm": None, "note": "τ", "third": 1 / 3}
    assert {name: row[name] for name in expected} == expected
    pd.testing.assert_frame_equal(record.table("curve"), curve.reset_index())


def test_other_results_never_replace_a_record_unasked(tmp_path):
    first = runs.write(tmp_path, "mine", {"a": 1, "b": 2}, {"gap": np.nan})
    assert runs.write(tmp_path, "mine", {"b": 2, "a": 1}, {"gap": np.nan}) == first
    with pytest.raises(ValueError, match="replace=True"):
        runs.write(tmp_path, "mine", {"a": 1, "b": 2}, {"gap": 2})
    assert runs.read_record(first.folder) == first
    runs.write(tmp_path, "mine", {"a": 1, "b": 2}, {"gap": 2}, replace=True)
    runs.write(tmp_path, "mine", {"a": 1, "b": 3}, {"gap": 3})
    assert sorted(runs.load(tmp_path).gap) == [2, 3]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"kind": "../up"}, "lower-case"),
        ({"kind": "train"}, "xlc's notebooks"),
        ({"results": {"a": 2}}, "Rename"),
        ({"settings": {"id": 2}}, "Rename"),
        ({"results": {"gap": np.ones(3)}}, "gap must be one number"),
        ({"settings": {"net": torch.nn.ReLU()}}, "not a ReLU"),
        ({"tables": {"t": pd.DataFrame([[1, 2]], columns=["a", "a"])}}, "two columns"),
    ],
)
def test_bad_input_is_named_and_writes_nothing(tmp_path, change, message):
    arguments = {"kind": "mine", "settings": {"a": 1}, "results": {"gap": 1}} | change
    with pytest.raises((ValueError, TypeError), match=message):
        runs.write(tmp_path, **arguments)
    assert not list(tmp_path.iterdir())
