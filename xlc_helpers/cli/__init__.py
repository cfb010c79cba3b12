"""The ``xlc`` command: ``init``, ``book``, ``sweep`` and ``audit``."""

from xlc_helpers.cli.commands import app, main

__all__ = ["main"]
