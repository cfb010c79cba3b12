"""Keeping warnings for a record or a report, where a batch user will see them."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

_KEPT = (UserWarning, RuntimeWarning)


@contextmanager
def collecting(keep: Callable[[str], object] = len) -> Iterator[list[str]]:
    """List the block's distinct warnings, and pass each to ``keep`` as it is raised.

    The reader's filters still decide whether one is shown, or is an error, but not what is listed.
    """
    found: list[str] = []
    filters, show = list(warnings.filters), warnings.showwarning

    def note(message: Any, category: type[Warning], file: str, line: int, *rest: Any) -> None:
        if not issubclass(category, _KEPT):
            show(message, category, file, line, *rest)
        elif (text := str(message)) not in found:
            found.append(text)
            keep(text)
            with warnings.catch_warnings():
                warnings.filters[:], warnings.showwarning = filters, show  # type: ignore[index]
                warnings.warn_explicit(message, category, file, line)

    with warnings.catch_warnings():
        for category in _KEPT:
            warnings.simplefilter("always", category)
        warnings.showwarning = note  # type: ignore[assignment]
        yield found
