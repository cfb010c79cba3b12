"""The device refuses and allows what CUDA does. On CUDA, these check the rules themselves."""

import pytest
import torch

REFUSED = {
    "arithmetic": lambda x: x + torch.ones(3),
    "in place on the host": lambda x: torch.ones(3).add_(x),
    "a product": lambda x: torch.ones(2, 3) @ x,
    "joining": lambda x: torch.cat([x, torch.ones(1)]),
    "host labels": lambda x: torch.nn.functional.cross_entropy(x[None], torch.tensor([0])),
    "index_select": lambda x: x.index_select(0, torch.tensor([0, 1])),
    "indexing the host": lambda x: torch.ones(3)[x.long()],
    "the CPU's generator": lambda x: x.normal_(generator=torch.Generator()),
    "a layer left behind": lambda x: torch.nn.Conv1d(1, 1, 2)(x[None, None]),
    "numpy": lambda x: x.numpy(),
}
READS = {
    "item": lambda x: x.sum().item(),
    "a condition": lambda x: bool(x.isfinite().all()),
    "tolist": lambda x: x.tolist(),
    "cpu": lambda x: x.cpu(),
    "a mask": lambda x: x[x > 0],
    "nonzero": lambda x: x.nonzero(),
    "unique": lambda x: x.unique(),
    "a checked factorisation": lambda x: torch.linalg.cholesky((x + 1).diag()),
}


@pytest.mark.parametrize("name", REFUSED)
def test_mixing_devices_is_refused(device, name):
    with pytest.raises((RuntimeError, TypeError), match=r"(?i)device|should be the same"):
        REFUSED[name](torch.arange(3.0, device=device))


def test_host_scalars_and_indices_are_allowed_and_views_share_memory(device):
    x = torch.arange(4.0).to(device)
    x.view(2, 2).T[0] *= torch.tensor(3.0)
    assert x.device.type == device.type
    assert x[torch.tensor([2, 1])].tolist() == [6, 1]


@pytest.mark.parametrize("name", READS)
def test_a_read_is_counted(device, reads, name):
    x = torch.arange(3.0, device=device, requires_grad=True)
    x.where(x > 0, 0).square().sum().backward()
    assert not reads
    READS[name](x.detach())
    assert reads
