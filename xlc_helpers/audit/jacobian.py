"""The largest singular value of the logits' Jacobian, exactly or by power iteration."""

import pandas as pd
import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel

from xlc_helpers import robustness
from xlc_helpers._device import device_of, evaluating, generator
from xlc_helpers.audit.accuracy import capped
from xlc_helpers.audit.budget import Budget
from xlc_helpers.audit.options import AuditOptions
from xlc_helpers.audit.subject import Subject
from xlc_helpers.robustness import NORMS

MOST = 1000
_ITERATIONS, _TOLERANCE = 30, 1e-3


def jacobian_table(subject: Subject, options: AuditOptions, budget: Budget) -> pd.DataFrame:
    test, classes = subject.samples.test, subject.n_outputs
    # The whole Jacobian costs a backward pass a class, and power iteration about twenty in all.
    exact = classes <= 20 or (classes <= 100 and subject.batch_size >= 256)
    found = []
    most = capped(test, options, MOST)
    for batch in budget.batches(most, least=subject.least, largest=subject.batch_size):
        x = test.take(batch)[0]
        if exact:
            found.append(robustness.jacobian_norms(subject.model, x))
        else:
            found.append(power_iteration(subject.model, x, options.seed))
    norms = pd.Series(torch.cat(found).cpu().double().numpy())
    row = {"method": "exact" if exact else "power iteration", "n": len(norms)}
    row |= {"mean": norms.mean(), "standard_error": norms.sem(), "median": norms.median()}
    return pd.DataFrame([row | {"largest": norms.max()}])


def power_iteration(model: nn.Module, x: Tensor, seed: int) -> Tensor:
    """``||J(x)||_2`` from below, by iterating ``u <- J J^T u`` until it rises by under 0.1%.

    ``J^T u`` is linear in u, so differentiating it with respect to u multiplies by J.
    """
    unit = NORMS["l2"].normalise
    # The fused attention kernels cannot be differentiated twice.
    with torch.enable_grad(), evaluating(model), sdpa_kernel(SDPBackend.MATH):
        inputs = x.detach().to(device_of(model, x.device), copy=True).requires_grad_()
        logits = model(inputs.clone())
        start = torch.randn(1, logits.shape[1], generator=generator(seed)).to(logits)
        u = unit(start).repeat(len(x), 1).requires_grad_()
        (transposed,) = torch.autograd.grad(logits, inputs, u, create_graph=True)
        back, norms = transposed.detach(), logits.new_zeros(len(x))
        for _ in range(_ITERATIONS):
            v = unit(back.flatten(1)).view_as(back)
            (forward,) = torch.autograd.grad(transposed, u, v, retain_graph=True)
            (back,) = torch.autograd.grad(logits, inputs, unit(forward), retain_graph=True)
            before, norms = norms, back.flatten(1).norm(dim=1)
            if (norms - before <= _TOLERANCE * norms).all():
                break
    return norms
