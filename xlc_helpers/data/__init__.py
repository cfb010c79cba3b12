"""Image data sets, by name or from the reader's files."""

from xlc_helpers.data.arrays import resize
from xlc_helpers.data.dataset import Dataset, balanced_subset
from xlc_helpers.data.loading import load

__all__ = ["Dataset", "load"]
