"""The kernels of the xlc book. Each part is imported when it is first used."""

from importlib import import_module
from importlib.metadata import version
from types import ModuleType

from xlc_helpers._threads import shorten_spin

shorten_spin()

__version__ = version("xlc")
__all__ = [
    "audit",
    "certificates",
    "chapter",
    "claims",
    "correlation",
    "data",
    "density",
    "features",
    "measures",
    "models",
    "plots",
    "robustness",
    "runs",
    "theory",
    "training",
]


def __getattr__(name: str) -> ModuleType:
    if name in __all__:
        return import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
