"""A model joined to its data: examples that it takes, and labels that match its outputs."""

import math
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import Any

import torch
from torch import Tensor, nn

from xlc_helpers._device import device_of, evaluating
from xlc_helpers.audit import radii
from xlc_helpers.audit.held_out import Unseen
from xlc_helpers.audit.options import AuditOptions
from xlc_helpers.audit.samples import Data, Samples, Split
from xlc_helpers.data.arrays import resize
from xlc_helpers.models.classes import outputs_for
from xlc_helpers.models.loading.sources import Opened
from xlc_helpers.models.preprocessing import Preprocessing, attached, grey, twin
from xlc_helpers.models.reading.behaviour import fault
from xlc_helpers.models.reading.outputs import call_model
from xlc_helpers.robustness.inputs import batch_size_for, prepared

_COMPARED = 2**24  # Values, in the examples that give the scale of a radius.


@dataclass(frozen=True)
class Subject:
    """``net`` takes the samples, and ``model`` is the same with logits for outputs.

    ``fault`` says why it is not a function of one example alone, if it is not. ``about`` is its
    part of the table ``models``, and ``matched_by`` is how classes were given their outputs.
    """

    net: nn.Module
    model: nn.Module
    samples: Samples
    options: AuditOptions
    radii: tuple[float, ...]
    bounds: tuple[float, float] | None
    n_outputs: int
    batch_size: int
    fault: str | None
    matched_by: str
    unseen: Unseen
    about: dict[str, Any]

    @property
    def device(self) -> torch.device:
        return device_of(self.model, torch.device("cpu"))

    @property
    def least(self) -> int:
        """The examples given to a slow measurement, however little time is left."""
        return max(2, self.batch_size // 8)

    def most(self, split: Split, cap: int | None = None) -> int:
        return min(n for n in (len(split), self.options.limit, cap) if n)

    def example(self) -> Tensor:
        return self.samples.test.take(range(2))[0]


def join(opened: Opened, data: Data, options: AuditOptions, unseen: Unseen) -> Subject:
    """Check that the model runs on the data, and has its classes."""
    net = opened.for_pixels(options.size, options.mean, options.std)
    steps, pixels = attached(net) or opened.preprocessing, data.bounds is not None
    if not pixels and steps.standardises and not steps.trained and options.mean is None:
        raise ValueError(
            f"{opened.name} takes pixels in [0, 1], and standardises them itself. {data.name} has "
            "other values. Give the pixels or, if these are standardised already, mean=0 and std=1."
        )
    if pixels and options.norm == "linf" and max(options.eps or [0]) > 1:
        raise ValueError("eps is in [0, 1] pixel units; write 8/255 for 8 levels.")
    samples = data.samples(steps, unseen != "all", options.seed)
    if steps.trained and steps.size and not data.is_folder and len(data.source.shape) == 3:
        samples = samples.mapped(partial(resize, size=steps.size))  # As in training.
    net, samples, n_outputs, changes = _fitted(net, samples, steps, pixels, opened.name, data.name)
    ordered = options.classes is not None
    outputs, matched_by = outputs_for(net, data.classes, n_outputs, ordered=ordered)
    samples = samples.relabelled(outputs)

    shape = tuple(samples.test.take(range(1))[0].shape[1:])
    x, y = samples.test.take(range(max(8, min(500, _COMPARED // math.prod(shape)))))
    in_order = [data.classes[k] for k in outputs.argsort()]
    about = {
        "data": data.name,
        "input_shape": " × ".join(map(str, shape)),
        "preprocessing": _described(steps, shape, data, changes),
        "class_order": ", ".join(in_order[:4]) + ", …" * (len(in_order) > 4),
        "baseline_risk": 100 * (1 - int(samples.test.labels.bincount().max()) / len(samples.test)),
        "class_distance": radii.class_distance(x.cpu(), y, options.norm),
    }
    default = radii.FOR_IMAGES[options.norm]
    if not pixels:
        spreads = radii.spreads(
            (samples.train or samples.test).take(range(10_000))[0], data.columns
        )
        about["narrowest"], about["narrowest_sd"] = min(spreads.items(), key=lambda each: each[1])
        default = radii.for_table(list(spreads.values()))
    # Autograd keeps every activation, so large images go a few at a time.
    area = max(math.prod(shape[1:] if len(shape) == 3 else shape), math.prod(steps.sides or ()))
    model = prepared(net, x, y, fixed=False)[0]
    batch_size = max(1, min(256, 2**19 // area, batch_size_for(model, x)))
    eps, bounds = tuple(sorted(set(options.eps or default))), data.bounds if options.clip else None
    return Subject(
        *(net, model, samples, options, eps, bounds, n_outputs, batch_size),
        *(fault(model, x), matched_by, unseen, about),
    )


def _fitted(
    net: nn.Module, samples: Samples, steps: Preprocessing, pixels: bool, name: str, data: str
) -> tuple[nn.Module, Samples, int, list[str]]:
    """A network that refuses the examples as they are may take them flat, or in grey or colour."""
    x = samples.test.take(range(2))[0]
    colours: list[str | None] = [None]
    if pixels and x.ndim == 4 and x.shape[1] in (1, 3):
        other = "made grey" if x.shape[1] == 3 else "grey repeated as RGB"
        colours = [other] if steps.channels == 4 - x.shape[1] else [None, other]
    errors = []
    for flat, colour in product((False, True), colours):
        given, tried = samples.mapped(grey) if colour == "made grey" else samples, net
        repeat = colour == "grey repeated as RGB" and attached(net) is None
        try:
            if flat or repeat:
                tried = twin(net)
                tried.register_forward_pre_hook(partial(_reshaped, flat=flat, repeat=repeat))
            with torch.no_grad(), evaluating(tried):
                batch = given.test.take(range(2))[0]
                logits = call_model(tried, batch.to(device_of(net, batch.device)))
        except Exception as error:  # A model may reject an input in any way it likes.
            errors.append(error)
        else:
            return tried, given, logits.shape[1], [colour] if colour else []
    raise ValueError(
        f"{name} does not run on the examples of {data}, of shape {tuple(x.shape[1:])} "
        f"({errors[0]})." + " If it needs another size, give --size (size= in Python)." * pixels
    ) from errors[0]


def _reshaped(_: nn.Module, inputs: tuple[Tensor], *, flat: bool, repeat: bool) -> Tensor:
    x = inputs[0].repeat(1, 3, 1, 1) if repeat else inputs[0]
    return x.flatten(1) if flat else x


def _described(steps: Preprocessing, shape: tuple[int, ...], data: Data, changes: list[str]) -> str:
    parts = []
    if steps.sides and shape[1:] != steps.sides:
        parts.append(f"resized to {steps.size or steps.sides} px after any attack")
    elif steps.sides and data.is_folder:
        frame = f"{steps.interpolation} resize, then the central {steps.crop:.0%}"
        parts.append("framed by its processor" if steps.processor else frame)
    parts += changes
    if steps.standardises:
        mean, std = (", ".join(f"{v:.4g}" for v in each) for each in (steps.mean, steps.std))
        parts.append(f"mean ({mean}), std ({std})")
    plain = "values as given" if data.bounds is None else "pixels in [0, 1]"
    return f"{'; '.join(parts) or plain} (source: {steps.origin})"
