"""The batched linear relaxation, against a search of the whole ball."""

from itertools import pairwise

import pytest
import torch

from xlc_helpers._device import generator
from xlc_helpers.robustness.proofs.relaxation import least_leads, relaxed_proofs

TURNS, LENGTHS = torch.linspace(0, 2 * torch.pi, 360).double(), torch.linspace(0, 1, 9)
DISC = (LENGTHS[:, None, None] * torch.stack([TURNS.cos(), TURNS.sin()], 1)).view(-1, 2)


@pytest.mark.parametrize("hidden", [(), (5,), (4, 3), (3, 4, 3)])
@pytest.mark.parametrize("eps", [0.02, 0.7])
def test_no_point_of_the_ball_is_below_the_floor(hidden, eps):
    random = generator(len(hidden))
    weights = [
        torch.randn(6, b, a, generator=random).double() for a, b in pairwise((2, *hidden, 3))
    ]
    x, y = (
        torch.randn(6, 8, 2, generator=random).double(),
        torch.randint(3, (6, 8), generator=random),
    )
    z = x[:, :, None] + eps * DISC
    for layer, weight in enumerate(weights):
        z = (z.relu() if layer else z) @ weight.mT[:, None]
    least = (z.take_along_dim(y[..., None, None], 3) - z).amin(2)
    gaps = least - least_leads(weights, x, y, eps)
    assert gaps.min() > -1e-12
    if not hidden or eps < 0.1:  # Where no unit bends, it is exact.
        assert gaps.quantile(0.75 if hidden else 1.0) < 1e-3
    assert ((least > 0).sum(2) == 2)[relaxed_proofs(weights, x, y, eps)].all()


def test_a_tie_and_a_lead_within_rounding_are_not_proved():
    def proved(gap):
        weights = [torch.tensor([[[1e9 + gap], [1e9]]], dtype=torch.float64)]
        return bool(relaxed_proofs(weights, torch.ones(1, 1, 1), torch.zeros(1, 1).long(), 0.0))

    assert proved(100) and not proved(1e-6) and not proved(0)


@pytest.mark.parametrize("scale", [1, 1e-33])
def test_a_wrong_answer_is_not_proved_at_any_scale(scale):
    weights = [torch.eye(2)[None], torch.tensor([[[1.0, -2], [0, 0]]])]
    x = scale * torch.tensor([[[1.7, 1]]], dtype=torch.float64)
    assert not relaxed_proofs(weights, x, torch.zeros(1, 1).long(), scale / 1000)
