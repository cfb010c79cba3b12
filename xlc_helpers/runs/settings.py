"""A released name for what ``xlc_helpers.records`` holds."""

from xlc_helpers.records import Settings

__all__ = ["Settings"]
