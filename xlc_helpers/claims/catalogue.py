"""Every claim of the package, gathered from the modules that define ``CLAIMS``."""

import difflib
import importlib
import pkgutil
from functools import cache
from pathlib import Path

import pandas as pd

from xlc_helpers.claims.claim import Claim, Result


@cache
def _gather() -> tuple[Claim, ...]:
    found: list[Claim] = []
    for module in pkgutil.iter_modules([str(Path(__file__).parent)]):
        found += getattr(importlib.import_module(f"{__package__}.{module.name}"), "CLAIMS", ())
    names = [claim.name for claim in found]
    if repeated := sorted({name for name in names if names.count(name) > 1}):
        raise ValueError(f"Claims share a name: {', '.join(repeated)}. Rename one of each pair.")
    return tuple(sorted(found, key=lambda claim: claim.chapter))


def registry() -> dict[str, Claim]:
    """Every claim by name, in the order of the book's chapters."""
    return {claim.name: claim for claim in _gather()}


@cache
def verify(name: str) -> Result:
    """Run the checks of the claim called ``name``, once a process.

    Args:
        name: A key of ``registry()``.

    Example:
        >>> str(claims.verify("layer-sums").verdict)
        'holds'
    """
    known = registry()
    if name not in known:
        close = difflib.get_close_matches(str(name), known, n=1)
        hint = f"Did you mean {close[0]!r}?" if close else "claims.registry() lists the names."
        raise ValueError(f"No claim is called {name!r}. {hint}")
    return known[name].verify()


def table() -> pd.DataFrame:
    """Verify every claim, a row each.

    Columns: name, title, paper, source, verdict, evidence, chapter, kind.
    """
    return pd.DataFrame(
        {
            "name": name,
            "title": claim.title,
            "paper": claim.paper,
            "source": claim.source,
            "verdict": str(verify(name).verdict),
            "evidence": verify(name).evidence,
            "chapter": claim.chapter,
            "kind": str(claim.kind),
        }
        for name, claim in registry().items()
    )
