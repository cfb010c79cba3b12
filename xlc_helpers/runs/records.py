"""A released name for what ``xlc_helpers.records`` holds."""

from xlc_helpers.records import open_run

__all__ = ["open_run"]
