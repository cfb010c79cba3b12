"""Numbering the classes, and checking that the two splits mean the same by them."""

import os
import re
import unicodedata
import warnings
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import torch
from pydantic import BeforeValidator
from torch import Tensor

from xlc_helpers._files import read_json, read_text
from xlc_helpers._options import listed
from xlc_helpers.data.dataset import Dataset

Order = tuple[str, ...] | None
UNLABELLED = ("", "<na>", "na", "n/a", "nan", "none", "null")
_GIVE = "give classes= (--classes), as a list of names or a file with one to a line"


def class_order(given: Any) -> Order:
    """The reader's ``classes``: names, one text with commas, or the path of a list of them."""
    if given is None:
        return None
    if isinstance(given, str | os.PathLike):
        path = Path(given).expanduser()
        given = _read_list(path) if os.path.isfile(path) else listed(str(given), names=True)
        if len(given) < 2:
            raise ValueError(f"classes must list two names or more, or be such a file: {path}.")
    if isinstance(given, Mapping):
        given = _by_number(given)
    if isinstance(given, Tensor | np.ndarray):
        given = given.tolist()
    if isinstance(given, set | frozenset) or not isinstance(given, Iterable):
        raise ValueError(f"classes must be names in order, or a file of them, not {given!r}.")
    names = tuple(map(str, given))
    if twice := [name for name, count in Counter(map(_canonical, names)).items() if count > 1]:
        raise ValueError(f"classes lists {_some(twice)} more than once.")
    return names


# As a setting. A file is read at once, so that the record and the identity hold the names.
ClassOrder = Annotated[Sequence[str] | None, BeforeValidator(class_order)]


def _read_list(path: Path) -> Any:
    if path.suffix.lower() != ".json":
        lines = [line.strip() for line in read_text(path).splitlines() if line.strip()]
        return listed(lines[0], names=True) if len(lines) == 1 else lines
    try:
        content = read_json(path)
    except ValueError as error:
        raise ValueError(f"Cannot read the classes in {path}: {error}") from error
    return content if isinstance(content, list | dict) else []


def _by_number(mapping: Mapping[Any, Any]) -> list[Any]:
    """From torchvision's ``class_to_idx``, or its inverse."""
    for pairs in ([(k, name) for name, k in mapping.items()], mapping.items()):
        names = {str(k): name for k, name in pairs}
        if names.keys() == set(map(str, range(len(mapping)))):
            return [names[str(k)] for k in range(len(mapping))]
    raise ValueError("A mapping of classes must pair each name with one of 0, 1, 2 and so on.")


def number(
    source: object, train: Sequence[Any], test: Sequence[Any], order: Order, has_split: bool
) -> tuple[tuple[str, ...], Tensor]:
    """The classes, and the number of each label in ``train`` and then in ``test``.

    Without an ``order``, whole numbers are sorted by value and anything else as text.
    """
    numeric = all(isinstance(label, int) for label in {*train, *test})
    # macOS stores é as two characters and Linux as one, and nobody can see the difference.
    spelling: dict[str, str] = {}
    name_of = {
        label: spelling.setdefault(_canonical(str(label)), str(label))
        for split in (train, test)
        for label in sorted(set(split), key=str)
    }
    in_train, in_test = ({name_of[label] for label in set(split)} for split in (train, test))
    found = sorted(in_train | in_test, key=int if numeric else str)
    if strays := [name for name in found if name not in in_train]:
        problem = f"{source}: only the test split has the classes {_some(strays)}"
        if order is None:
            raise ValueError(f"{problem}. {_likely_cause(strays, in_train, in_test, numeric)}")
        _warn(f"{problem}, so a model trained here gets all their examples wrong.")
    if has_split and (absent := [name for name in found if name not in in_test]):
        _warn(
            f"{source}: the test split has no example of the classes {_some(absent)}, so the gap "
            "compares risks on different classes. Check that both splits use the same labels."
        )
    if order is None:
        _question(source, found, numeric)
    index = dict(zip(found, _places(source, found, order), strict=True))
    numbers = [index[name_of[label]] for split in (train, test) for label in split]
    return order or tuple(found), torch.tensor(numbers)


def reordered(dataset: Dataset, order: Order) -> Dataset:
    """A data set whose classes are numbered already, with the reader's numbers instead."""
    if order is None or order == dataset.classes:
        return dataset
    places = torch.tensor(_places(dataset.name, dataset.classes, order))
    y_train, y_test = (places.to(y.device)[y] for y in (dataset.y_train, dataset.y_test))
    return replace(dataset, y_train=y_train, y_test=y_test, classes=order)


def _places(source: object, found: Sequence[str], order: Order) -> list[int]:
    index = {_canonical(name): k for k, name in enumerate(found if order is None else order)}
    if missing := [name for name in found if _canonical(name) not in index]:
        raise ValueError(
            f"{source} has the classes {_some(missing)}, which classes= does not list. "
            f"It lists {_some(index)}."
        )
    places = [index[_canonical(name)] for name in found]
    used = set(places)
    if idle := [name for name, k in index.items() if k not in used]:
        _warn(f"classes= lists {_some(idle)}, of which {source} has no example. Each is an output.")
    return places


def _likely_cause(strays: list[str], train: set[str], test: set[str], numeric: bool) -> str:
    alike = {_loosely(name): name for name in sorted(train)}
    if twin := next((name for name in strays if _loosely(name) in alike), None):
        cause = f"The training split spells {twin!r} as {alike[_loosely(twin)]!r}."
    elif numeric:
        spans = [f"{min(split, key=int)} to {max(split, key=int)}" for split in (train, test)]
        cause = f"Training labels run from {spans[0]}, and test labels from {spans[1]}."
    else:
        cause = f"The training split has {_some(sorted(train))}."
    return f"{cause} Label both splits alike; or, if this is meant, {_GIVE}."


def _question(source: object, found: list[str], numeric: bool) -> None:
    """Warn of classes that can be read as they stand, but may well be meant otherwise."""
    if len(found) == 1:
        _warn(f"{source} has only the class {found[0]!r}, so no risk on it means anything.")
    elif all(re.fullmatch(r"\s*-?[0-9]{1,18}(\.0+)?\s*", name) for name in found):
        _question_numbers(source, found)
    if blank := [name for name in found if name.strip().lower() in UNLABELLED]:
        _warn(
            f"{source}: the labels {_some(blank)} are read as classes. If they mark unlabelled "
            f"examples, remove those; if not, {_GIVE}."
        )
    if numeric:
        return
    counts = Counter(map(_loosely, found))
    if twins := [name for name in found if counts[_loosely(name)] > 1]:
        _warn(
            f"{source}: {_some(twins)} are read as separate classes. If they are one, spell them "
            f"alike; if not, {_GIVE}."
        )
    by_value = sorted(found, key=lambda name: re.sub(r"\d+", lambda m: m[0].zfill(20), name))
    if moved := [k for k, name in enumerate(found) if name != by_value[k]]:
        _warn(
            f"{source}: the classes are sorted as text, as torchvision does, so "
            f"{found[moved[0]]!r} is output {moved[0]}. If a model numbers them otherwise, {_GIVE}."
        )


def _question_numbers(source: object, found: list[str]) -> None:
    values = [int(name.partition(".")[0]) for name in found]
    if sorted(values) == list(range(len(found))):
        return
    k = next(k for k, value in enumerate(values) if value != k)
    _warn(
        f"{source}: the labels {_some(found)} are not 0 to {len(found) - 1}, so they are "
        f"renumbered, and {found[k]!r} is output {k}. If one, such as -1, -100 or 255, marks "
        f"unlabelled examples, remove those. To set the outputs, {_GIVE}. List classes with no "
        "example too: classes=range(10) keeps the labels 0 to 9 as they are."
    )


def _canonical(name: str) -> str:
    return unicodedata.normalize("NFC", name)


def _loosely(name: str) -> str:
    text = re.sub(r"[\s_\u200b\ufeff]+|(?<=.)-", "", unicodedata.normalize("NFKC", name).casefold())
    return re.sub(r"(?<![\d.])0+(?=\d)|\.0+$", "", text)


def _some(names: Collection[str]) -> str:
    shown = ", ".join(repr(name) for name, _ in zip(names, range(10), strict=False))
    return shown if len(names) <= 10 else f"{shown} and {len(names) - 10} more"


def _warn(text: str) -> None:
    warnings.warn(text, stacklevel=3)
