"""Robust accuracy from above by attacks and, where it applies, from below by a proof."""

import time

import pandas as pd
import torch
from torch import Tensor

from xlc_helpers._statistics import proportion
from xlc_helpers.audit.budget import Budget
from xlc_helpers.audit.findings import MASKING, NOTE, Note
from xlc_helpers.audit.subject import Subject
from xlc_helpers.models.reading.graph import Graph
from xlc_helpers.robustness.attacks.worst_case import WorstCaseSearch
from xlc_helpers.robustness.proofs.certificate import proved_within
from xlc_helpers.robustness.proofs.chain import verified
from xlc_helpers.robustness.proofs.circuit import circuit_of
from xlc_helpers.robustness.proofs.form import least_seconds
from xlc_helpers.robustness.proofs.prover import Prover
from xlc_helpers.robustness.risks import all_logits

# Beyond this, a 95% interval is already narrower than 2.3 points either way.
MOST_ATTACKED = 2000
# Standard effort needs time for this many examples, at about so many forward passes each.
_FEWEST, _PASSES = 100, 1000


def robust_table(
    subject: Subject, graph: Graph | None, budget: Budget
) -> tuple[pd.DataFrame, list[Note]]:
    """Robust accuracy at each radius and at zero, and what the reader should know about it."""
    test, options, radii = subject.samples.test, subject.options, (0.0, *subject.radii)
    most = subject.most(test, MOST_ATTACKED)
    few = test.take(range(min(most, subject.batch_size, WorstCaseSearch.PROBED)))[0]
    effort = _affordable(subject, few, most, budget) if options.effort == "auto" else options.effort
    prover, notes = _prover(subject, graph, few, budget)
    threat = radii, options.norm, subject.bounds
    search = WorstCaseSearch(subject.model, *threat, options.seed, effort)
    search.probe(few)
    standing, proved = (torch.zeros(len(radii), dtype=torch.int64) for _ in range(2))
    for batch in budget.batches(most, least=subject.least, largest=subject.batch_size):
        x, y = test.take(batch)
        robust = search.attack(x, y)[0]
        standing += robust.sum(1).cpu()
        if prover is not None:
            proved += proved_within(prover, x, y, radii, robust).sum(1).cpu()
    n = len(search.broken_by)
    rows = [
        {"norm": options.norm, "eps": eps, "n": n, "robust": count, **proportion(count, n)}
        for eps, count in zip(radii, standing.tolist(), strict=True)
    ]
    table = pd.DataFrame(rows).rename(columns={"value": "accuracy"})
    table = table.assign(effort=effort, unit="data" if "narrowest" in subject.about else "pixels")
    if prover is not None:
        table["certified"] = 100 * proved.numpy() / n
    if n < min(most, _FEWEST):
        notes.append((NOTE, f"Only {n} examples were attacked. More minutes would add others."))
    notes += [(MASKING, sign) for sign in search.warnings]
    return table, notes + [(NOTE, text) for text in search.unsettled]


def _prover(
    subject: Subject, graph: Graph | None, few: Tensor, budget: Budget
) -> tuple[Prover | None, list[Note]]:
    if subject.options.norm != "l2" or graph is None:
        return None, []
    try:
        if graph.branch:
            raise ValueError(graph.branch)
        circuit = circuit_of(verified(graph.needed_for([graph.output]), subject.model, few))
    except ValueError as error:
        return None, [(NOTE, f"Robustness is not proved. {error}")]
    if (seconds := least_seconds(circuit.narrowed)) > budget.left:
        text = (
            f"Robustness is not proved, since that alone would take at least {seconds / 60:.2g} "
            "minutes on one core. Give more minutes."
        )
        return None, [(NOTE, text)]
    return Prover(circuit), []


def _affordable(subject: Subject, few: Tensor, most: int, budget: Budget) -> str:
    started = time.monotonic()
    all_logits(subject.model, few).cpu()
    seconds = (time.monotonic() - started) / len(few) * _PASSES * min(most, _FEWEST)
    return "standard" if seconds <= budget.left else "quick"
