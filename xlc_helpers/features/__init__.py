"""Activations of named layers of any module, streamed or sampled in bounded memory."""

from xlc_helpers.features.cache import cached_sample
from xlc_helpers.features.sampling import Sample, sample
from xlc_helpers.features.taps import find_layers, stream

__all__ = ["Sample", "sample", "stream"]
