"""Reading a module, by recording the operations of one forward pass.

They are recorded where torch dispatches them, so it does not matter which classes, hooks or
scripts asked for them. ``torch.export`` gives the same operations, but takes seconds to start.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.modules.module import register_module_forward_hook, register_module_forward_pre_hook
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map, tree_map_only

from xlc_helpers._device import device_of, evaluating, seeded
from xlc_helpers.models.reading import operations
from xlc_helpers.models.reading.graph import Graph, Kind, Node, Slot, Unreadable
from xlc_helpers.models.reading.outputs import first_result, unwrap

_STORED_AS = re.compile(r"(\.parametrizations)?[._]weight(_[gv]|_orig|\.original\d*)?$")
_COPIED_OUT = re.compile(r"tolist|numpy|item|(new_)?tensor|__(array|dlpack|deepcopy|float|int)__")
_Place = tuple[tuple[int, ...], tuple[int, ...], int]


def read(model: nn.Module, x: Tensor) -> Graph:
    """The operations by which ``model`` turns any one row of ``x`` into its logits."""
    graph = record(model, x[:1])
    if graph.branch:
        raise Unreadable(graph.branch)
    return graph.needed_for([graph.output])


def record(model: nn.Module, example: Tensor) -> Graph:
    """The operations behind all that ``model`` returns for this batch, in evaluation mode."""
    model = unwrap(model)
    with torch.inference_mode(False), torch.no_grad(), evaluating(model):
        like = next((p for p in model.parameters() if p.is_floating_point()), example)
        dtype = like.dtype if example.is_floating_point() else None
        example = example.detach().to(device_of(model, example.device), dtype, copy=True)
        given = example.clone()
        recorder = _Recorder(model, given)
        with seeded(0, example.device), recorder.watching():
            try:
                returned = model(given)
            except (Unreadable, torch.OutOfMemoryError):
                raise
            except Exception as error:  # A model may reject an input in any way it likes.
                raise Rejected(
                    f"The model does not run on a batch of shape {tuple(example.shape)}: {error}"
                ) from error
        results = tree_leaves(returned)
        with suppress(ValueError):
            results.insert(0, first_result(returned))
        ends = [node for each in results if isinstance(node := recorder.node_of(each), Node)]
    if not ends:
        raise Unreadable(recorder.branch or "The model returns nothing made from its input.")
    logits = _before_softmax(ends[0], len(example))
    matrices = tuple(name for name, each in model.named_parameters() if each.ndim >= 2)
    graph = Graph(tuple(recorder.nodes), logits, example, recorder.branch, matrices)
    return graph.needed_for([logits, *(end for end in ends if end is not ends[0])])


class Rejected(Unreadable):
    """The module raised an error on the example."""


def _before_softmax(end: Node, n: int) -> Node:
    node, found, bent = end, end, False
    classes = torch.Size(end.shape).numel() // n
    while node.op in ("reshape", "log", "exp", "softmax", "log_softmax", "sigmoid"):
        over = node.shape[node.args["dim"]] if "softmax" in node.op else None
        lone = node.op == "sigmoid" and classes == 1 and not bent
        bent |= node.op != "reshape"
        if over == classes > 1 or lone:
            found = node.inputs[0]
        elif over or node.op == "sigmoid":
            break
        node = node.inputs[0]
    return found


class _Recorder(TorchDispatchMode):
    def __init__(self, model: nn.Module, x: Tensor) -> None:
        super().__init__()
        self.nodes = [Node("input", "input", "input", tuple(x.shape), torch.clone)]
        self.branch: str | None = None
        self.names = {module: name for name, module in model.named_modules()}
        self.running = [""]
        self.calls: Counter[str] = Counter()
        self.aliases: dict[Tensor, list[str]] = defaultdict(list)
        for name, parameter in model.named_parameters(remove_duplicate=False):
            self.aliases[parameter].append(name)
        self.learnt = {each.untyped_storage() for each in self.aliases}
        # Tensors hash by identity. A constant has the parameters that it was made from. Any other
        # has its node, and the number of writes to its memory that the node accounts for.
        self.origins = {parameter: {parameter} for parameter in self.aliases}
        self.known = {x: (self.nodes[0], 0)}
        self.varying = {x.untyped_storage()}
        self.writes: dict[Any, list[tuple[_Place, Node]]] = defaultdict(list)

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # Or the first operation imports the compiler.

    @contextmanager
    def watching(self) -> Iterator[None]:
        def enter(module: nn.Module, _: Any) -> None:
            self.running.append(self.names.get(module, self.running[-1]))

        def leave(*_: Any) -> None:
            self.running.pop()

        # Below autograd, an operation such as ``linear`` arrives whole, and not as its parts.
        with (
            register_module_forward_pre_hook(enter),
            register_module_forward_hook(leave),
            torch._C._AutoDispatchBelowAutograd(),
            _Escapes(self),
            self,
        ):
            yield

    @property
    def place(self) -> str:
        return f"Layer {self.running[-1]!r}" if self.running[-1] else "The model"

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if "quantiz" in func.name():
            raise Unreadable(f"{self.place} is quantised. Give the model as it was before that.")
        op, schema = operations.name_of(func), func._schema.arguments
        given = {a.name: a.default_value for a in schema if a.has_default_value()}
        given |= dict(zip((a.name for a in schema), args, strict=False)) | (kwargs or {})
        given = {a.name: given[a.name] for a in schema}
        written = [a.name for a in schema if a.alias_info and a.alias_info.is_write]
        tensors = [each for each in tree_leaves(given) if isinstance(each, Tensor)]
        if operations.SHAPE_ONLY.fullmatch(op) or func is torch.ops.aten.to.other:
            tensors = tensors[:-1]
        sources = {each: node for each in tensors if (node := self.node_of(each))}
        origins = set().union(*(self.origins.get(each, ()) for each in tensors))
        random = operations.is_random(func, given)
        if not sources and not random:
            result = func(*args, **(kwargs or {}))
            for each in tree_leaves(result):
                if isinstance(each, Tensor) and origins:
                    self.origins[each] = origins
            return result

        inputs = list(dict.fromkeys(sources.values()))
        named = tree_map_only(
            Tensor,
            lambda t: Slot(inputs.index(sources[t])) if t in sources else self._kept(t),
            given,
        )
        result = func(*args, **(kwargs or {}))
        results = tree_leaves(result)
        self.branches(bool(written) and result is None)  # It writes, but does not say where.
        if torch.Tag.dynamic_output_shape in func.tags and _selects(op, given, sources):
            self.branches()
        for index, each in enumerate(results):
            if not isinstance(each, Tensor):
                self.branches(each is not None)
                continue
            if not random and operations.is_copy(op, tensors[0], each):
                node = inputs[0]
            elif operations.RESHAPE.fullmatch(op) and each.dtype == tensors[0].dtype:
                arguments = {"input": Slot(0), "shape": tuple(each.shape)}
                node = self._add("affine", "reshape", each, torch.reshape, inputs, arguments)
            elif origins and (layer := operations.as_layer(op, named)):
                op, function = (op, func) if "conv" in op else ("linear", nn.functional.linear)
                node = self._add("layer", op, each, function, inputs, layer, origins)
            else:
                function = partial(_pure, func, written, index)
                kind = operations.kind_of(func, named) if each.is_floating_point() else "other"
                node = self._add(kind, op, each, function, inputs, named, origins)
            writes = self.writes[each.untyped_storage()]
            if written and torch.Tag.inplace_view not in func.tags:
                writes.append((_place(each), node))
            self.known[each] = node, len(writes)
            self.varying.add(each.untyped_storage())
        return result

    def node_of(self, tensor: Any) -> Node | None:
        """None for a constant. A tensor also changes when a view of its memory is written to."""
        if not isinstance(tensor, Tensor) or tensor.layout != torch.strided:
            return None
        node, seen = self.known.get(tensor, (None, 0))
        writes = self.writes.get(tensor.untyped_storage(), [])
        # An alias that no operation made, as nn.Parameter(h) is, would pass for a constant.
        self.branches(node is None and not writes and tensor.untyped_storage() in self.varying)
        for place, new in writes[seen:]:
            inputs, old = ([new, node], Slot(1)) if node else ([new], tensor.clone())
            function = partial(_overwritten, _place(tensor), place)
            arguments = {"old": old, "new": Slot(0)}
            node = self._add("affine", "overwrite", tensor, function, inputs, arguments)
            self.known[tensor] = node, len(writes)
        return node

    def branches(self, does: bool = True) -> None:
        if does and self.branch is None:
            self.branch = (
                f"{self.place} looks at its input's values in Python, as an if, item() or numpy() "
                "does, so what it computes for one input says nothing of another."
            )

    def _kept(self, constant: Tensor) -> Tensor:
        """The model may go on to change any constant but a parameter."""
        strided = constant.layout == torch.strided
        kept = constant.detach()
        return kept if strided and constant.untyped_storage() in self.learnt else kept.clone()

    def _add(
        self,
        kind: Kind,
        op: str,
        result: Tensor,
        function: Any,
        inputs: list[Node],
        args: dict[str, Any],
        origins: Any = (),
    ) -> Node:
        module = self.running[-1]
        parameters = frozenset(self.aliases[each][0] for each in origins)
        node = Node(
            kind, op, module or op, tuple(result.shape), function, tuple(inputs), args, module
        )
        node = replace(node, parameters=parameters)
        if kind == "layer":
            # A tied weight has several names, and goes by that of the module that is using it.
            names = self.aliases[max(origins, key=lambda p: (p.numel(), p.ndim, self.aliases[p]))]
            name = layer_name(next((n for n in names if n.startswith(f"{module}.")), names[0]))
            self.calls[name] += 1
            node = replace(node, name=name + f"#{self.calls[name]}" * (self.calls[name] > 1))
        self.nodes.append(node)
        return node


class _Escapes(TorchFunctionMode):
    """Sees the ways out of torch that are not dispatched. It also keeps attention unfused."""

    def __init__(self, recorder: _Recorder) -> None:
        super().__init__()
        self.recorder = recorder

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = getattr(func, "__name__", "")
        given = [*args[name in ("new_tensor", "new") :], *(kwargs or {}).values()]
        if name in ("as_tensor", "asarray", "new"):  # These copy only what is in a list.
            given = [each for each in given if isinstance(each, list | tuple)]
        elif not _COPIED_OUT.fullmatch(name):
            given = []
        self.recorder.branches(any(map(self.recorder.node_of, tree_leaves(given))))
        if name == "__set__" and any(map(self.recorder.node_of, args[1:])):  # x.data = ...
            self.recorder.branches()
        return func(*args, **(kwargs or {}))


def layer_name(parameter: str) -> str:
    """The layer that holds a parameter, however its weight is stored."""
    return _STORED_AS.sub("", parameter)


def _selects(op: str, given: dict[str, Any], sources: dict[Tensor, Node]) -> bool:
    """Whether the result's shape follows the input's values. A fixed index does not."""
    return op != "index" or any(i in sources and i.dtype == torch.bool for i in given["indices"])


def _pure(operator: Any, written: list[str], index: int, /, **args: Any) -> Tensor:
    """Run an operation without changing its arguments."""
    if written:
        # Adding a zero gives a constant the batch axis that the other arguments have under vmap.
        others = [a for k, a in args.items() if k not in written and isinstance(a, Tensor)]
        zero = sum(other.new_zeros((), dtype=torch.bool) for other in others)
        args |= {name: tree_map(lambda t: (t + zero).to(t.dtype), args[name]) for name in written}
    return tree_leaves(operator(**args))[index]


def _place(tensor: Tensor) -> _Place:
    return tuple(tensor.shape), tensor.stride(), int(tensor.storage_offset())


def _overwritten(mine: _Place, theirs: _Place, *, old: Tensor, new: Tensor) -> Tensor:
    """``old``, after ``new`` was written to a place that may overlap its own."""
    ends = (
        start + sum(step * (side - 1) for side, step in zip(shape, strides, strict=True))
        for shape, strides, start in (mine, theirs)
    )
    source = torch.full((max(ends) + 1,), -1)
    source.as_strided(*theirs).copy_(torch.arange(new.numel()).view(theirs[0]))
    index = source.as_strided(*mine).to(new.device)
    return torch.where(index >= 0, new.flatten()[index], old)
