"""The progress bar of long work."""

import sys
from collections.abc import Collection, Iterator
from typing import TypeVar

from tqdm import tqdm

T = TypeVar("T")


def bar(total: int, unit: str, *, shown: bool, done: int = 0, label: str | None = None) -> tqdm:
    # Text, since a widget would not reach papermill's log; and notebooks paint stderr as an error.
    stream = sys.stdout if "ipykernel" in sys.modules else sys.stderr
    return tqdm(desc=label, total=total, initial=done, unit=unit, disable=not shown, file=stream)


def counted(items: Collection[T], unit: str, *, shown: bool) -> Iterator[T]:
    with bar(len(items), unit, shown=shown) as progress:
        for item in items:
            yield item
            progress.update()
