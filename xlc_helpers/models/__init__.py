"""The paper's MLP, and the reading of weights."""

from xlc_helpers.models.files import WEIGHTS_FILE, read_state_dict
from xlc_helpers.models.hubs import Preprocessing
from xlc_helpers.models.kernels import Head, as_plain_mlp, first_and_head, logits, through_head
from xlc_helpers.models.layers import Layout, Pair, Source, find_layout, layer_pairs
from xlc_helpers.models.mlp import ACTIVATIONS, MLP, activation_factory
from xlc_helpers.models.opening import Opened, open_model
from xlc_helpers.models.outputs import as_logits, call_model
from xlc_helpers.models.saving import load, read_header, save, write_tensors

__all__ = ["MLP", "load", "read_state_dict", "save"]
