"""Checks whose code is a chapter's own cells, so that the page and the verdict cannot drift apart.

A cell tagged ``step-NAME`` is a step, and its ``assert`` statements are what it establishes. Steps
run after the cells tagged ``parameters`` and ``symbols``, and see nothing else of the chapter.
"""

import ast
import json
from collections.abc import Callable
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

from xlc_helpers._files import packaged_book
from xlc_helpers.claims.claim import Evidence, Outcome

Edit = tuple[str, str]


def run_steps(chapter: str, steps: str, edit: Edit | None = None) -> SimpleNamespace:
    """Run the steps named in ``steps``, and return the variables that they leave.

    ``edit`` replaces one piece of their code by another, to make a wrong variant.
    """
    # Always the package's copy: a reader's own may be older, or changed on purpose.
    notebook = json.loads((packaged_book() / "notebooks" / f"{chapter}.ipynb").read_bytes())
    tagged = {
        tag: "".join(cell["source"])
        for cell in notebook["cells"]
        for tag in cell["metadata"].get("tags", ())
    }
    tags = ["parameters", "symbols", *(f"step-{step}" for step in steps.split())]
    if missing := [tag for tag in tags if tag not in tagged]:
        raise ValueError(f"{chapter}.ipynb has no cell tagged {missing[0]}. Restore that tag.")
    source = "\n".join(tagged[tag] for tag in tags)
    if edit:
        if source.count(edit[0]) != 1:
            raise ValueError(f"{edit[0]!r} must occur exactly once in these steps of {chapter}.")
        source = source.replace(*edit)
    variables: dict[str, Any] = {}
    tree = ast.parse(source)
    for node in ast.walk(tree):
        if isinstance(node, ast.Assert):
            node.msg = ast.copy_location(ast.Constant(ast.unparse(node.test)), node)
    # optimize=0, or `python -O` would drop the assertions and confirm anything.
    exec(compile(tree, chapter, "exec", dont_inherit=True, optimize=0), variables)
    return SimpleNamespace(**variables)


@dataclass(frozen=True)
class Derivation:
    """A check that runs ``steps`` of ``chapter``, and has ``evidence`` if their assertions pass.

    For a counterexample, they assert that the statement is broken. ``detail`` may be a function of
    their variables. ``also`` is an independent check that must hold too, such as an enumeration.
    """

    chapter: str
    steps: str
    evidence: Evidence
    detail: str | Callable[[SimpleNamespace], str]
    also: Callable[..., Outcome] | None = None

    def __call__(self, *, edit: Edit | None = None, **variant: Any) -> Outcome:
        try:
            found = run_steps(self.chapter, self.steps, edit)
        except AssertionError as error:
            # Sympy's failure to reduce an expression neither proves nor refutes anything.
            return Outcome(False, Evidence.NONE, f"This step did not go through: `{error}`.")
        detail = self.detail if isinstance(self.detail, str) else self.detail(found)
        if self.also:
            second = self.also(**variant)
            if not second.holds:
                return second
            detail = f"{detail} {second.detail}"
        return Outcome(self.evidence is not Evidence.COUNTEREXAMPLE, self.evidence, detail)
