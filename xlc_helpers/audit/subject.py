"""A model joined to its data: preprocessing in front, and labels that match its outputs."""

from dataclasses import dataclass, replace
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from xlc_helpers._device import device_of, evaluating
from xlc_helpers.audit.options import AuditOptions
from xlc_helpers.audit.samples import Data, Samples
from xlc_helpers.data import resize
from xlc_helpers.models import MLP, Opened, Preprocessing
from xlc_helpers.robustness import check_inputs

_LUMA = (0.299, 0.587, 0.114)


class Classifier(nn.Module):
    """Images in [0, 1] to float32 logits. Attacks and Jacobians see the preprocessing too."""

    def __init__(self, net: nn.Module, steps: Preprocessing, channels: int, flat: bool) -> None:
        super().__init__()
        self.net, self.steps, self.channels, self.flat = net, steps, channels, flat
        self.training = net.training
        self.dtype = next((p.dtype for p in net.parameters() if p.is_floating_point()), torch.float)

    def prepare(self, x: Tensor) -> Tensor:
        size = self.steps.size
        if size and x.shape[2:] != (size, size):
            x = F.interpolate(x, (size, size), mode="bilinear", antialias=max(x.shape[2:]) > size)
        x = x.expand(-1, self.channels, -1, -1)
        if (self.steps.mean, self.steps.std) != ((0,), (1,)):
            mean, std = (x.new_tensor(v)[:, None, None] for v in (self.steps.mean, self.steps.std))
            if self.channels == 1:
                mean, std = mean.mean(), std.mean()
            x = (x - mean) / std
        return (x.flatten(1) if self.flat else x).to(self.dtype).contiguous()

    def forward(self, x: Tensor) -> Tensor:
        out = self.net(self.prepare(x))
        out = getattr(out, "logits", out)
        out = out[0] if isinstance(out, tuple | list) else out
        return out.float() if isinstance(out, Tensor) else out


@dataclass(frozen=True)
class Subject:
    model: Classifier
    samples: Samples
    shape: tuple[int, ...]
    n_outputs: int
    by_wordnet: bool
    preprocessing: str

    @property
    def device(self) -> torch.device:
        return device_of(self.model, torch.device("cpu"))

    @property
    def batch_size(self) -> int:
        """Autograd keeps every activation, so large images go a few at a time."""
        side = self.model.steps.size
        pixels = max(self.shape[1] * self.shape[2], (side or 0) ** 2)
        return max(1, min(256, 2**19 // pixels))

    @property
    def least(self) -> int:
        """The examples given to a slow measurement, however little time is left."""
        return max(2, self.batch_size // 8)

    def example(self) -> Tensor:
        """One input as the network itself receives it."""
        return self.model.prepare(self.samples.test.take(range(1))[0].to(self.device))


def join(opened: Opened, data: Data, options: AuditOptions) -> Subject:
    """Check that the model runs on the data, and has its classes."""
    if (net := opened.module) is None:
        raise ValueError(
            f"{opened.name} is only weights, and running it on data needs its architecture. Give "
            "--arch (arch= in Python), as a name or as module:callable; or leave the data out."
        )
    steps = _preprocessing(opened, options)
    samples = data.samples(steps, options.seed)
    if isinstance(net, MLP) and steps.size and data.folder is None:
        samples = samples.mapped(partial(resize, size=steps.size))  # As in training.
    stored = samples.test.take(range(1))[0].shape[1]
    for name in ("mean", "std"):
        if len(getattr(steps, name)) not in {1, 3, stored}:
            raise ValueError(f"{name} needs one value, or one for each of {stored} channels.")

    errors = []
    counts = dict.fromkeys([stored, {1: 3, 3: 1}.get(stored, stored)])
    for flat, channels in ((flat, count) for flat in (False, True) for count in counts):
        fitted = samples.mapped(_grey) if channels < stored else samples
        model, (x, y) = Classifier(net, steps, channels, flat), fitted.test.take(range(2))
        try:
            with torch.no_grad(), evaluating(model):
                logits = model(x.to(device_of(model, x.device)))
        except Exception as error:  # A model may reject an input in any way it likes.
            errors.append(f"of shape {tuple(x.shape[1:])} ({error})")
            continue
        check_inputs(model, x, torch.zeros_like(y), (0, 1) if options.clip else None)
        outputs, by_wordnet = data.outputs(logits.shape[1], opened.name)
        shape = tuple(x.shape[1:])
        text = _describe(steps, shape, data.folder is not None, stored, channels)
        return Subject(model, fitted.relabelled(outputs), shape, logits.shape[1], by_wordnet, text)
    raise ValueError(
        f"{opened.name} does not run on the images of {data.name}, {errors[0]}. If it needs "
        "another size, give --size (size= in Python)."
    )


def _preprocessing(opened: Opened, options: AuditOptions) -> Preprocessing:
    steps, net = opened.preprocessing, opened.module
    if isinstance(net, MLP) and len(net.shape) == 3 and net.shape[1] == net.shape[2]:
        steps = replace(steps, size=net.shape[1])
    given = {k: v for k in ("size", "mean", "std") if (v := getattr(options, k)) is not None}
    if not given:
        return steps
    known = "" if steps == Preprocessing() else f"{steps.origin}, with "
    return replace(steps, **given, origin=f"{known}{' and '.join(given)} as given")


def _grey(x: Tensor) -> Tensor:
    return (x * x.new_tensor(_LUMA)[:, None, None]).sum(1, keepdim=True).clamp(0, 1)


def _describe(
    steps: Preprocessing, shape: tuple[int, ...], folder: bool, stored: int, channels: int
) -> str:
    parts = []
    if steps.size and shape[1:] != (steps.size, steps.size):
        parts.append(f"resized to {steps.size} px after any attack")
    elif steps.size and folder:
        parts.append(f"{steps.interpolation} resize, then the central {steps.crop:.0%}")
    if channels != stored:
        parts.append("made grey" if channels == 1 else "grey repeated as RGB")
    if (steps.mean, steps.std) != ((0,), (1,)):
        mean, std = (", ".join(f"{v:.4g}" for v in each) for each in (steps.mean, steps.std))
        parts.append(f"mean ({mean}), std ({std})")
    return f"{'; '.join(parts) or 'pixels in [0, 1]'} (source: {steps.origin})"
