"""A network as dense matrices with known activations between them, or a refusal."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from xlc_helpers._device import generator
from xlc_helpers.models.reading.behaviour import require_deterministic
from xlc_helpers.models.reading.graph import Graph, Node, Unreadable
from xlc_helpers.models.reading.outputs import as_logits, call_model, classifier
from xlc_helpers.models.reading.recording import Rejected, read
from xlc_helpers.robustness.gradients import borrowed, without_cudnn
from xlc_helpers.robustness.proofs.activations import KNOWN, Activation, activation_of
from xlc_helpers.robustness.proofs.affine import Affine, is_affine

MAX_UNITS, MAX_INPUTS = 4096, 2**14
_TAKES = (
    "A Lipschitz bound follows a chain of linear layers, convolutions, average pooling, batch "
    f"normalisation and rescaling, with these activations: {KNOWN}."
)


@dataclass(frozen=True)
class LayerChain:
    """Affine ``layers`` on flat vectors, with an activation between each two."""

    layers: list[Affine]
    activations: list[Activation]

    @property
    def weights(self) -> list[Tensor]:
        return [layer.weight for layer in self.layers]

    def clean(self, x: Tensor) -> list[Tensor]:
        """Every layer's output before its activation. The last is the logits."""
        h, found = x.flatten(1).to(self.weights[0]), []
        for k, layer in enumerate(self.layers):
            found.append(h @ layer.weight.T + layer.bias)
            if k < len(self.activations):
                h = self.activations[k].function(found[-1])
        return found

    @without_cudnn()
    def rounding(self, x: Tensor, eps: float) -> Tensor:
        """For one affine layer: how far rounding can put a lead out, within ``eps`` of each row."""
        (layer,) = self.layers
        sizes = x.flatten(1).to(layer.weight).abs() + eps
        return math.sqrt(2) * layer.slip(sizes).norm(dim=1, keepdim=True)


def read_chain(model: nn.Module, shape: Sequence[int] | None) -> LayerChain:
    """``model`` in evaluation mode, for inputs of ``shape`` or of its first layer's."""
    return chain_of(graph_of(model, shape))


def graph_of(model: nn.Module, shape: Sequence[int] | None) -> Graph:
    if not isinstance(model, nn.Module):
        raise TypeError(f"The model must be a torch.nn.Module, not {type(model).__name__}.")
    first = next((m.in_features for m in model.modules() if hasattr(m, "in_features")), 1)
    x = torch.rand(4, *(shape or getattr(model, "shape", [first])), generator=generator(0))
    try:
        graph = read(model, x)
    except Rejected as error:
        if shape:
            raise
        raise ValueError("Give shape, that of one input: the model does not state it.") from error
    logits = classifier(model, x)
    require_deterministic(logits, x)
    return verified(graph, logits, x)


def verified(graph: Graph, model: nn.Module, x: Tensor) -> Graph:
    """``graph``, if it gives ``model``'s logits, also at inputs that it was not read on."""
    if graph.example.element_size() < 4:
        raise Unreadable(
            "In 16 bits, rounding can change a label that a proof says is safe. Give "
            "model.float(), which has the same weights."
        )
    with borrowed(model, torch.cat([x[:2], x[:2] + 0.25])) as (x,):
        expected, rows = call_model(model, x), x.to(graph.example)[:, None]
        found = torch.cat([as_logits(graph.values(row, [graph.output])[0], 1) for row in rows])
    tolerance = torch.finfo(found.dtype).eps ** 0.5 * expected.abs().amax(0)
    if found.shape != expected.shape or ((found - expected).abs() > tolerance).any():
        raise Unreadable(
            "The operations that were seen do not give the model's logits. Its forward pass may "
            "change its own weights, copy a value outside torch's view, or round away most digits."
        )
    return graph


def chain_of(graph: Graph) -> LayerChain:
    """The chain for the recursion, which holds a square matrix as wide as each layer."""
    chain = divided(graph)
    sizes = [("The input", chain.layers[0].inputs, MAX_INPUTS)]
    sizes += [(f"Layer {k}", each.outputs, MAX_UNITS) for k, each in enumerate(chain.layers, 1)]
    for what, size, limit in sizes:
        if size > limit:
            raise Unreadable(
                f"{what} has {size:,} values. The recursion holds dense matrices, so it takes at "
                f"most {MAX_INPUTS:,} inputs, and {MAX_UNITS:,} units in each activation."
            )
    return folded(chain)


def divided(graph: Graph, apart: bool = False) -> LayerChain:
    """Cut at each activation and, to keep layers ``apart``, between two with none between them."""
    runs: list[list[Node]] = [[graph.nodes[0]]]
    activations = []
    for node in graph.nodes[1:]:
        where = f"Layer {node.module!r}" if node.module else "The model"
        phi = activation_of(node)
        if phi is None and not is_affine(node):
            raise Unreadable(f"{where} computes {node.op}, which cannot be bounded. {_TAKES}")
        cut = apart and node.kind == "layer" and any(n.kind == "layer" for n in runs[-1][1:])
        if not set(node.inputs) <= set(runs[-1][-1:] if phi or cut else runs[-1]):
            raise Unreadable(f"{where} has a skip connection or a branch, at {node.op}. {_TAKES}")
        if phi or cut:
            activations.append(phi or Activation(torch.clone, "identity", 1, 1))
            runs.append([node] if phi else [runs[-1][-1], node])
        else:
            runs[-1].append(node)
    device = graph.example.device
    layers = [Affine(run[0], run[1:], device, run is runs[-1]) for run in runs]
    return LayerChain(layers, activations)


# cuDNN may convolve by transforms, whose rounding the bound on a sum does not cover.
@without_cudnn()
@torch.inference_mode(False)
def folded(chain: LayerChain) -> LayerChain:
    """Form the matrices, unless one would be both huge and larger than the weights behind it."""
    for k, layer in enumerate(chain.layers, 1):
        stored = sum(node.weight.numel() for node in layer.nodes if node.kind == "layer")
        if layer.inputs * layer.outputs > max(MAX_INPUTS * MAX_UNITS, 2 * stored):
            raise Unreadable(
                f"Layer {k} would be a dense matrix of {layer.outputs:,} by {layer.inputs:,}, and "
                f"the limit is {MAX_INPUTS * MAX_UNITS:,} entries."
            )
    if not all(
        each.weight.isfinite().all() and each.bias.isfinite().all() for each in chain.layers
    ):
        raise ValueError("The model holds NaN or infinite weights.")
    return chain
