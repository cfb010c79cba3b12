"""The book's measurements, made on the reader's own model. Chapter 20 reads such a report."""

from xlc_helpers.audit.analysis import Audit, run
from xlc_helpers.audit.options import AuditOptions
from xlc_helpers.audit.report import PAGE_FILE, Report, destination

__all__ = ["Report", "run"]
