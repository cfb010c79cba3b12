"""Run records. Each kind of run has a module here, and a thin notebook in ``notebooks/runs``."""

from xlc_helpers.records import Record, load, load_table, read_record, write

__all__ = ["Record", "load", "load_table", "read_record", "write"]
