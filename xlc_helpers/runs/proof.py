"""The run behind ``notebooks/runs/proof.ipynb``: one network's robustness, proved and attacked."""

import copy
from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Self

import pandas as pd
import torch
from pydantic import Field, model_validator
from torch import Tensor

from xlc_helpers import correlation, data, robustness
from xlc_helpers._checks import require_choice
from xlc_helpers._device import generator
from xlc_helpers.models import MLP
from xlc_helpers.models.networks.mlp import ACTIVATIONS
from xlc_helpers.records import Record, keeps_warnings
from xlc_helpers.robustness.attacks.losses import logit_margin
from xlc_helpers.robustness.proofs.certificate import proved_within
from xlc_helpers.robustness.proofs.chain import graph_of
from xlc_helpers.robustness.proofs.circuit import circuit_of
from xlc_helpers.robustness.proofs.prover import Prover
from xlc_helpers.robustness.risks import all_logits
from xlc_helpers.runs._follow_up import FollowUpSettings, Found, follow_up
from xlc_helpers.training.metrics import splits_of


class ProofSettings(FollowUpSettings):
    """A training run's settings, and the L2 radii at which to prove and to attack its network."""

    kind: ClassVar[str] = "proof"

    radii: tuple[Annotated[float, Field(gt=0)], ...] = Field(
        (1 / 32, 1 / 16, 1 / 8, 1 / 4, 1 / 2, 1.0), min_length=1
    )
    examples: int = Field(200, ge=1)
    shuffles: int = Field(2, ge=1)

    @model_validator(mode="after")
    def _is_an_mlp(self) -> Self:
        network = self.network()
        if network.model is not None or network.depth < 2:
            raise ValueError(
                "this run shuffles the hidden units of its own MLP. For another network, use "
                "robustness.certified or the audit"
            )
        require_choice("activation", network.activation, ACTIVATIONS)
        return self

    def inputs(self, dataset: data.Dataset) -> dict[str, str]:
        """Revision 1 of the proof proved less. A training run's own revision is kept apart."""
        return super().inputs(dataset) | {"proof_revision": "2"}


@keeps_warnings
def run(settings: ProofSettings, *, progress: bool = True) -> Record:
    """Bound the robust accuracy from both sides, and the sensitivity with and without shuffling."""

    def measure(network: Any, dataset: data.Dataset, trained: Mapping[str, Any]) -> Found:
        seed = settings.network().seed
        x, y = splits_of(dataset, settings.examples)["test"]
        shuffles = [shuffled(network, seed, k) for k in range(settings.shuffles)]
        sensitivity = pd.DataFrame(_sensitivity(each, x) for each in (network, *shuffles))
        own = sensitivity.iloc[0]

        radii = [0.0, *sorted(set(settings.radii))]
        standing = robustness.worst_case(network, x, y, eps=radii, seed=seed).robust
        prover = Prover(circuit_of(graph_of(network, x.shape[1:])))
        proved = proved_within(prover, x, y, radii, standing, progress=progress)
        # A lead is a difference of two logits, which moves by at most root 2 times their constant.
        lead = logit_margin(all_logits(network, x).cpu(), y) / 2**0.5
        counts = {"attacked": standing.sum(1).tolist(), "certified": proved.sum(1).tolist()}
        for method in ("product", "recursion"):
            counts[f"by_{method}"] = [int((lead > eps * own[method]).sum()) for eps in radii]

        results = {name: trained[name] for name in ("tau_mean", "tau_abs_mean", "test_risk")}
        results |= {"alignment_mean": correlation.alignment(network).alignment.mean()}
        tables = {"counts": pd.DataFrame({"radius": radii} | counts), "sensitivity": sensitivity}
        sensitivity.insert(0, "shuffle", range(len(sensitivity)))
        return results | {"n_examples": len(y)}, tables

    return follow_up(settings, measure, progress)


@torch.no_grad()
def shuffled(network: MLP, *key: int) -> MLP:
    """A copy in which each hidden unit has another's outgoing weights. Every norm stays."""
    other, random = copy.deepcopy(network), generator(*key)
    for weight in other.weights[1:]:
        order = torch.randperm(weight.shape[1], generator=random)
        weight.copy_(weight[:, order.to(weight.device)])
    return other


def _sensitivity(network: MLP, x: Tensor) -> dict[str, float]:
    norms = robustness.jacobian_norms(network, x)
    return {
        "product": robustness.lipschitz_bound(network),
        "recursion": robustness.lipschitz_bound(network, method="recursion"),
        "largest_jacobian": float(norms.max()),
        "mean_jacobian": float(norms.mean()),
    }
