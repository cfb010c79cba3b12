"""The run behind ``notebooks/runs/audit.ipynb``: an audit with a record, for sweeps."""

import hashlib
from typing import Any, ClassVar

import pandas as pd

from xlc_helpers._paths import without_folders
from xlc_helpers.audit import Report
from xlc_helpers.audit.analysis import Audit
from xlc_helpers.audit.folder import PAGE_FILE
from xlc_helpers.audit.options import AuditOptions
from xlc_helpers.audit.report import shareable
from xlc_helpers.measures.names import CURVATURE
from xlc_helpers.models import MLP
from xlc_helpers.records import Record, keeps_warnings, open_run
from xlc_helpers.runs import train
from xlc_helpers.runs._data import DataSettings

_FEW_PAIRS = 250  # Beyond this, the test of alignment draws more shuffles than it did.


class AuditSettings(DataSettings, AuditOptions):
    """The parameters of the audit notebook. The manual's page on audits describes them."""

    kind: ClassVar[str] = "audit"
    unhashed: ClassVar[frozenset[str]] = DataSettings.unhashed | {"model"}

    model: str | None = None
    arch: str | None = None
    dataset: str | None = None  # type: ignore[assignment]

    def recorded(self) -> dict[str, Any]:
        """The record lies in the report's folder, and is shared with it."""
        return without_folders(settings := super().recorded(), settings.values())


@keeps_warnings
def run(settings: AuditSettings, *, progress: bool = True) -> Record:
    """Audit one model into a run folder, or return the record of an audit that has finished.

    With no model, a small MLP is trained to stand in, so that the notebook runs as it comes.
    """
    if settings.model is None:
        shared: dict[str, Any] = {"dataset": settings.dataset or "digits", "out": settings.out}
        shared |= settings.data_options()
        example = train.TrainSettings(**shared, device=settings.device, epochs=20, robust_size=0)
        folder = train.run(example, need_weights=True, progress=progress).folder
        return run(settings.model_copy(update=shared | {"model": str(folder)}), progress=progress)
    options = AuditOptions(**{name: getattr(settings, name) for name in AuditOptions.model_fields})
    how = {k: v for k, v in settings.data_options().items() if k != "classes"}
    audit = Audit(
        [settings.model], settings.arch, settings.dataset, None, settings.device, options, **how
    )
    if audit.data is None:  # Weights alone are read on the CPU, and the record must say so.
        settings = settings.model_copy(update={"device": "cpu"})
    with open_run(settings, _identity(audit)) as opened:
        record = opened.record
        if record is None:
            tables = audit.measure(progress).tables
            opened.warnings = without_folders(opened.warnings, audit.paths)
            record = opened.finish(_results(tables), tables)
        if not (opened.folder / PAGE_FILE).exists():
            report(record).save(opened.folder)
    return record


def report(record: Record) -> Report:
    """The report of a finished run, which needs neither its weights nor its data."""
    return shareable(
        {name: record.table(name) for name in record.tables},
        {
            name: record.settings[name]
            for name in AuditOptions.model_fields
            if name in record.settings
        },
        {"versions": record.versions, "hardware": record.hardware},
    )


def _identity(audit: Audit) -> dict[str, str]:
    """What decides an audit's numbers, beside its settings."""
    case = audit.cases[0]
    opened, subject = case.opened, case.subject
    inputs = {"weights": opened.fingerprint, "pairing": str(case.layout.traced), **opened.inputs}
    if audit.data is not None and subject is not None:
        inputs |= {"data": audit.data.fingerprint, "input": subject.about["preprocessing"]}
        if subject.unseen == "fifth":
            inputs["split"] = "held out"
        if subject.matched_by == "names":
            inputs["classes"] = hashlib.sha256(repr(opened.classes).encode()).hexdigest()
    # Version 0.1 gave the same numbers only for weights alone, with nothing to trace or fold.
    folds = any(key.endswith("running_var") for key in opened.state)
    plain = type(opened.module) is MLP or (opened.module is None and not folds)
    if subject is not None or not plain or len(case.layout.pairs) > _FEW_PAIRS:
        inputs["revision"] = "2" if subject is None else "3"
    return without_folders(inputs, audit.paths)


def _results(tables: dict[str, pd.DataFrame]) -> dict[str, Any]:
    results: dict[Any, Any] = tables["models"].drop(columns="model").to_dict("records")[0]
    if "risks" in tables:
        results |= tables["risks"].set_index("measure")["value"].to_dict()
    if "jacobian" in tables:
        results["jacobian_mean"] = tables["jacobian"]["mean"].iloc[0]
    if "curvature" in tables:
        results |= tables["curvature"][list(CURVATURE)].iloc[0].to_dict()
    return results
