import json
import unicodedata

import numpy as np
import pytest
import torch

from xlc_helpers import data

pytestmark = pytest.mark.filterwarnings("error")
NFC, NFD = (unicodedata.normalize(form, "écureuil") for form in ("NFC", "NFD"))


@pytest.fixture
def load(tmp_path):
    def load(train, test=None, **options):
        arrays = {}
        for split, labels in (("train", train), ("test", train if test is None else test)):
            arrays |= {f"x_{split}": np.ones((len(labels), 2, 2)), f"y_{split}": labels}
        np.savez(tmp_path / "mine.npz", **arrays)
        return data.load(tmp_path / "mine.npz", **options)

    return load


@pytest.mark.parametrize(
    ("train", "test", "message"),
    [
        (["cat", "dog"], ["Cat", "Dog"], "classes 'Cat', 'Dog'. .* spells 'Cat' as 'cat'"),
        (["cat", "dog"], ["cat ", "dog"], "spells 'cat ' as 'cat'"),
        (["sea_lion", "dog"], ["sea lion", "dog"], "spells 'sea lion' as 'sea_lion'"),
        (["01", "02"], [1, 2], "spells '1' as '01'"),
        ([0, 1], ["0.0", "1.0"], "spells '0.0' as '0'"),
        ([0, 1, 2], [1, 2, 3], "classes '3'. .* from 0 to 2, and test labels from 1 to 3"),
        ([1, 2, 3], [0, 1, 2], "classes '0'"),
        ([0, 1], [-1, -1], "classes '-1'"),
        ([0, 1], ["cat", "dog"], "classes 'cat', 'dog'. The training split has '0', '1'"),
        (np.eye(3), np.eye(2), "3 columns in the training split and 2 in the test"),
    ],
)
def test_splits_that_disagree_are_refused(load, train, test, message):
    with pytest.raises(ValueError, match=message):
        load(train, test)


@pytest.mark.parametrize(
    ("train", "test"),
    [
        (["ant", NFC], [NFD, "ant"]),
        (["ant", NFD], [NFC, "ant"]),
        (["ant", NFC], [NFC.encode(), b"ant"]),
        ([0, 1], ["1", "0"]),
        ([0, 1], [1.0, 0.0]),
    ],
)
def test_one_name_in_two_forms_is_one_class(load, train, test):
    found = load(train, test)
    assert found.classes == tuple(map(str, train)) and found.y_test.tolist() == [1, 0]


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (sorted(map(str, range(11))), "'10' is output 2"),
        (["class10", "class2"], "'class10' is output 0"),
        (["Cat", "cat", "dog"], "'Cat', 'cat' are read as separate"),
        ([-1, 0, 1, 2], "not 0 to 3, .* '-1' is output 0"),
        ([-1, 0, 1], "'-1' is output 0"),
        ([-100, 0, 1], "'-100' is output 0"),
        ([0, 1, 255], "'255' is output 2"),
        ([1, 2], "'1' is output 0"),
        ([2, 10], "'2' is output 0"),
        (["00", "02"], "'02' is output 1"),
        (["0.0", "2.0"], "'2.0' is output 1"),
        (["", "a", "b"], "labels '' are read as classes"),
        (["0", "1", "nan"], "labels 'nan' are read as classes"),
        (["<NA>", "None", "a"], "labels '<NA>', 'None' are read as classes"),
    ],
)
def test_doubtful_classes_are_kept_with_a_warning_that_an_order_ends(load, labels, message):
    with pytest.warns(UserWarning, match=message):
        assert load(labels).y_train.tolist() == list(range(len(labels)))
    assert load(labels, classes=labels[::-1]).y_test.tolist() == list(range(len(labels)))[::-1]


@pytest.mark.parametrize("classes", [range(10), "0,1,2,3,4,5,6,7,8,9"])
def test_an_order_keeps_the_numbers_of_labels_with_a_gap(load, classes):
    labels = [0, 1, 2, 4, 5, 6, 7, 8, 9]
    with pytest.warns(UserWarning, match=r"'4' is output 3.*classes=range\(10\)"):
        assert load(labels).y_test.tolist() == list(range(9))
    with pytest.warns(UserWarning, match="lists '3', of which"):
        found = load(labels, classes=classes, limit=9)
    assert (found.n_classes, found.y_test.tolist()) == (10, labels)


def test_an_order_may_admit_a_class_that_only_the_test_split_has(load):
    with pytest.warns(UserWarning, match="only the test split has the classes '2'"):
        assert load([0, 1], [0, 1, 2], classes=range(3)).y_test.tolist() == [0, 1, 2]


def test_an_order_may_list_more_classes_than_the_data_has(load):
    with pytest.warns(UserWarning, match="lists 'b', of which"):
        found = load(["a", "c"], classes="c,b,a")
    assert (found.n_classes, found.y_train.tolist()) == (3, [2, 0])


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("my classes.txt", "sea lion\ncat\nant\n"),
        ("windows.txt", "\ufeffsea lion \r\n\r\ncat\r\nant"),
        ("line.csv", "sea lion, cat, ant\n"),
        ("list.json", json.dumps(["sea lion", "cat", "ant"])),
        ("class_to_idx.json", json.dumps({"ant": 2, "cat": 1, "sea lion": 0})),
        ("id2label.json", json.dumps({"2": "ant", "0": "sea lion", "1": "cat"})),
    ],
)
def test_an_order_is_read_from_a_file(load, tmp_path, name, text):
    (tmp_path / name).write_bytes(text.encode())
    assert load(["ant", "cat", "sea lion"], classes=tmp_path / name).y_test.tolist() == [2, 1, 0]


@pytest.mark.parametrize(
    ("classes", "message"),
    [
        ("a,B", "has the classes 'b', which classes= does not list"),
        ("a,b,a", "lists 'a' more than once"),
        ("absent.txt", "two names or more, or be such a file"),
        ({"a", "b"}, "in order"),
        (2, "in order"),
        ({"a": 1, "b": 2}, "one of 0, 1, 2"),
    ],
)
def test_a_faulty_order_is_refused(load, classes, message):
    with pytest.raises(ValueError, match=message):
        load(["a", "b"], classes=classes)


def test_an_order_changes_the_labels_of_a_named_set_and_nothing_else(digits):
    assert data.load("digits", classes=range(10)).fingerprint == digits.fingerprint
    found = data.load("digits", classes=range(9, -1, -1))
    assert torch.equal(found.x_test, digits.x_test) and torch.equal(found.y_test, 9 - digits.y_test)
