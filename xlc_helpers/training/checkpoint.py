"""The state of a run between two epochs, in one safetensors file.

No random state is stored, because each epoch's randomness is drawn from the seed and its number.
"""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor, nn

from xlc_helpers.models import read_header, write_tensors

FORMAT = 1


@dataclass
class Progress:
    """What a run has found so far. ``history[k]`` describes the network after ``k`` epochs."""

    history: list[dict[str, float]] = field(default_factory=list)
    selected_epoch: int = 0
    selected: dict[str, Tensor] = field(default_factory=dict)
    seconds: float = 0.0
    cpu_seconds: float = 0.0


def save(
    path: Path,
    owner: dict[str, Any],
    model: nn.Module,
    optimiser: torch.optim.Optimizer,
    progress: Progress,
) -> None:
    tensors = {f"model/{key}": value for key, value in model.state_dict().items()}
    tensors |= {f"selected/{key}": value for key, value in progress.selected.items()}
    for index, moments in optimiser.state_dict()["state"].items():
        tensors |= {f"adam/{index}/{name}": value for name, value in moments.items()}
    found = {key: value for key, value in vars(progress).items() if key != "selected"}
    write_tensors(path, tensors, {"format": FORMAT, "owner": owner, "progress": found})


def restore(
    path: Path, owner: dict[str, Any], model: nn.Module, optimiser: torch.optim.Optimizer
) -> Progress:
    """Put the model and optimiser back as they were, if ``owner`` is the run that saved them."""
    try:
        header, tensors = read_header(path, FORMAT), safetensors.torch.load_file(path)
        saved_by, found = header["owner"], header["progress"]
    except (safetensors.SafetensorError, KeyError) as error:
        raise ValueError(
            f"The checkpoint {path} is truncated or damaged. Delete it to train from the start."
        ) from error
    if differing := sorted(k for k in {*owner, *saved_by} if owner.get(k) != saved_by.get(k)):
        raise ValueError(
            f"The checkpoint {path} is from a run that differs in {', '.join(differing)}. "
            "Use another path, or delete it to train from the start."
        )

    def part(prefix: str) -> dict[str, Tensor]:
        return {
            k.removeprefix(prefix): v.clone() for k, v in tensors.items() if k.startswith(prefix)
        }

    model.load_state_dict(part("model/"))
    state = optimiser.state_dict()
    for key, value in part("adam/").items():
        index, name = key.split("/")
        state["state"].setdefault(int(index), {})[name] = value
    optimiser.load_state_dict(state)
    return Progress(**found, selected=part("selected/"))
