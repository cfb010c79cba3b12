"""The Markdown of the What holds page. In each paper, the theorems come first."""

from itertools import groupby

import pandas as pd

from xlc_helpers.claims.catalogue import registry, verify
from xlc_helpers.claims.claim import Kind, Result, Verdict

_GROUPS = {
    Verdict.HOLDS: "As printed",
    Verdict.OTHER_ARGUMENT: "As printed",
    Verdict.REPAIRED: "Once repaired",
    Verdict.WEAKER: "Only weakened",
    Verdict.FAILS: "Fail",
    Verdict.UNSETTLED: "Unsettled",
}


def _by_paper() -> dict[str, list[Result]]:
    def order(result: Result) -> tuple[int, int]:
        return list(Kind).index(result.claim.kind), list(Verdict).index(result.verdict)

    papers: dict[str, list[Result]] = {claim.paper: [] for claim in registry().values()}
    for result in sorted(map(verify, registry()), key=order):
        papers[result.claim.paper].append(result)
    # What this book adds comes last.
    return dict(sorted(papers.items(), key=lambda item: item[0] == "this book"))


def _heading(paper: str) -> str:
    return "Statements that this book adds" if paper == "this book" else f"The {paper}"


def counts(paper: str) -> pd.DataFrame:
    """How many of a paper's statements hold: a row for each kind, which are never added up."""
    results = _by_paper()[paper]
    kinds = [result.claim.kind.capitalize() for result in results]
    groups = [_GROUPS[result.verdict] for result in results]
    found = pd.crosstab(pd.Series(kinds, name="Kind"), pd.Series(groups))
    shown = [group for group in dict.fromkeys(_GROUPS.values()) if group in groups]
    return found.loc[list(dict.fromkeys(kinds)), shown].rename_axis(columns=None)


def overview() -> str:
    """A table for each paper and kind: statement, verdict, evidence, and a link to the chapter."""
    lines = []
    for paper, results in _by_paper().items():
        for kind, group in groupby(results, lambda result: result.claim.kind):
            lines += [f"**{_heading(paper)}: {kind}**", "", "| Statement | Verdict | Evidence |"]
            lines.append("|:--|:--|:--|")
            for result in group:
                claim = result.claim
                link = f"[{claim.title}]({claim.chapter}.ipynb) ({claim.source})"
                lines.append(f"| {link} | {result.verdict} | {result.evidence} |")
            lines.append("")
    return "\n".join(lines)


def details(paper: str) -> str:
    """A box for each statement of ``paper``, with what its checks found and any repair."""
    boxes = []
    for result in _by_paper().get(paper, []):
        claim, stands = result.claim, result.printed.holds
        boxes.append(
            f":::{{admonition}} {claim.title}: {result.verdict}\n"
            f":class: {'tip' if stands else 'note'}\n\n"
            f"{claim.source} · [derivation]({claim.chapter}.ipynb) · `{claim.name}`\n\n"
            f"{result.markdown()}\n:::"
        )
    return "\n\n".join(boxes)
