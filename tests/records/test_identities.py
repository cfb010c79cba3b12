"""The fixed table, and the book's records against their sweep files."""

import hashlib
import json
from collections import defaultdict
from typing import ClassVar

import pytest

from xlc_helpers._files import packaged_book
from xlc_helpers._options import HASHED_AGAINST
from xlc_helpers.records.reading import find_records
from xlc_helpers.records.writing import digest, identity
from xlc_helpers.runs.finding import settings_of
from xlc_helpers.runs.train import TrainSettings
from xlc_helpers.sweeps.file import read_sweep

BOOK = packaged_book()
KINDS = [path.stem for path in sorted(BOOK.glob("notebooks/runs/*.ipynb"))]


def test_no_entry_of_the_table_has_changed():
    """A new setting may be entered, and this hash then renewed. An old one may never change."""
    found = hashlib.sha256(json.dumps(HASHED_AGAINST, sort_keys=True).encode()).hexdigest()
    assert found[:16] == "e44a65034c58c196"


@pytest.mark.parametrize("kind", KINDS)
def test_every_default_that_could_change_is_in_the_table(kind):
    settings = settings_of(kind)
    given = {name for name, field in settings.model_fields.items() if field.default is not None}
    assert given - settings.unhashed <= set(HASHED_AGAINST[kind])


def test_the_last_epoch_is_another_run_only_where_an_epoch_was_selected():
    def same(epochs):
        both = (TrainSettings(epochs=epochs, select_after=after) for after in (None, 150))
        return len({identity(each, {}) for each in both}) == 1

    assert same(20) and same(151) and not same(152)


def test_a_users_kind_inherits_the_fixed_table_but_keeps_its_own_defaults():
    class Mine(TrainSettings):
        kind: ClassVar[str] = "mine"
        width: int = 8

    assert Mine(select_after=150).hashed() == {}
    assert Mine(width=256).hashed() == {"width": 256, "select_after": None}


def test_every_published_record_is_a_point_of_a_sweep_file():
    points = defaultdict(list)
    for sweep in map(read_sweep, BOOK.glob("notebooks/configs/*.yml")):
        kind = sweep.notebook.path.stem
        points[kind] += [settings_of(kind)(**sweep.given(point)) for point in sweep.points()]
    records = list(find_records(BOOK / "book/results"))
    # A follow-up's own training runs are published beside it.
    points["train"] += [each.network() for each in points["jacobian"] + points["symmetry"]]
    hashed = {kind: [each.hashed() for each in found] for kind, found in points.items()}
    data = {record.inputs["data"] for record in records if record.kind == "train"}
    networks = {
        identity(each.network(), {"data": fingerprint})
        for each in points["jacobian"] + points["margin_bound"]
        for fingerprint in data
    }
    strays = [
        record.folder
        for record in records
        if all(
            digest(record.kind, each, record.inputs) != record.id for each in hashed[record.kind]
        )
        or ("network" in record.inputs and record.inputs["network"] not in networks)
    ]
    assert len(records) > 300 and strays == []
