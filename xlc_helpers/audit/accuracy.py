"""Natural, margin and robust risk, on as many examples as the time allows."""

import pandas as pd
import torch

from xlc_helpers._statistics import difference, proportion
from xlc_helpers.audit.budget import Budget
from xlc_helpers.audit.classifier import Subject
from xlc_helpers.audit.options import AuditOptions
from xlc_helpers.audit.samples import Split
from xlc_helpers.robustness import WorstCaseSearch, all_logits, margin_losses

# Beyond this, a 95% interval is already narrower than 2.3 points either way.
MOST_ATTACKED = 2000


def capped(split: Split, options: AuditOptions, most: int | None = None) -> int:
    return min(n for n in (len(split), options.limit, most) if n)


def risk_table(subject: Subject, options: AuditOptions, budget: Budget) -> pd.DataFrame:
    splits = {"train": subject.samples.train, "test": subject.samples.test}
    rows, errors = [], {}
    for name, split in splits.items():
        if split is None:
            continue
        allowed = budget.share(0.5) if name == "train" else budget
        natural = margin = n = 0
        for batch in allowed.batches(
            capped(split, options), least=8 * subject.least, largest=subject.batch_size
        ):
            x, y = split.take(batch)
            logits = all_logits(subject.model, x).cpu()
            natural += int(margin_losses(logits, y, 0.0).sum())
            margin += int(margin_losses(logits, y, options.gamma).sum())
            n += len(y)
        errors[name] = (natural, n)
        rows.append({"measure": f"{name}_risk", "n": n, **proportion(natural, n)})
        rows.append({"measure": f"{name}_margin_risk", "n": n, **proportion(margin, n)})
    if "train" in errors:
        both = errors["test"][1] + errors["train"][1]
        rows.append({"measure": "gap", "n": both, **difference(errors["test"], errors["train"])})
    return pd.DataFrame(rows)


def robust_table(
    subject: Subject, options: AuditOptions, budget: Budget
) -> tuple[pd.DataFrame, list[str]]:
    """Robust accuracy at each radius and at zero, and any signs of masked gradients."""
    test, radii = subject.samples.test, (0.0, *options.radii)
    bounds = (0, 1) if options.clip else None
    search = WorstCaseSearch(subject.model, radii, options.norm, bounds, options.seed)
    search.probe(test.take(range(min(capped(test, options), subject.batch_size, search.PROBED)))[0])
    most = capped(test, options, MOST_ATTACKED)
    batches = budget.batches(most, least=subject.least, largest=subject.batch_size)
    robust = [search.attack(*test.take(batch))[0] for batch in batches]
    n = len(search.broken_by)
    rows = [
        {"norm": options.norm, "eps": eps, "n": n, "robust": count, **proportion(count, n)}
        for eps, count in zip(radii, torch.cat(robust, 1).sum(1).tolist(), strict=True)
    ]
    table = pd.DataFrame(rows).rename(columns={"value": "accuracy"})
    return table, search.warnings
