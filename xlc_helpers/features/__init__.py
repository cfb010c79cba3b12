"""Activations of named layers of any module, streamed or sampled in bounded memory."""

from xlc_helpers.features.cache import cached_sample
from xlc_helpers.features.sampling import Sample, sample, sample_batches
from xlc_helpers.features.spooling import Spool, spool
from xlc_helpers.features.taps import Tap, find_layers, probe_taps, stream

__all__ = ["Sample", "sample", "stream"]
