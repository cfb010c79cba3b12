"""A released name for ``xlc_helpers.runs.audit``."""

from xlc_helpers.runs.audit import AuditSettings, report, run

__all__ = ["AuditSettings", "report", "run"]
