"""Image data sets, by name or from the reader's files."""

from xlc_helpers.data.arrays import resize
from xlc_helpers.data.dataset import Dataset, balanced_subset
from xlc_helpers.data.folders import ImageFolder
from xlc_helpers.data.labels import ClassOrder, class_order, reordered
from xlc_helpers.data.loading import holds_pictures, load, open_source
from xlc_helpers.data.pictures import Prepare, fitted

__all__ = ["Dataset", "load"]
