"""The ``xlc`` command: ``init``, ``book``, ``sweep`` and ``audit``."""

from xlc_helpers.cli.app import main

__all__ = ["main"]
