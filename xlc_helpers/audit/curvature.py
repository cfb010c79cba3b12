"""The information between layers and the curvature, on as many training examples as fit."""

import pandas as pd

from xlc_helpers.audit.budget import Budget
from xlc_helpers.audit.samples import Split
from xlc_helpers.audit.subject import Subject
from xlc_helpers.measures.curvature import EXAMPLES, curvature_measures
from xlc_helpers.models.reading.folding import folded
from xlc_helpers.models.reading.graph import Graph


def curvature_table(subject: Subject, graph: Graph, train: Split, budget: Budget) -> pd.DataFrame:
    most = subject.most(train, EXAMPLES)
    rows = budget.batches(most, least=subject.least, largest=subject.batch_size)
    batches = (train.take(each)[0] for each in rows)
    n, found = curvature_measures(folded(graph), batches, most, len(train))
    return pd.DataFrame([{"n": n, "n_train": len(train)} | found])
