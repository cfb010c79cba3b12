"""The options of a search for a certificate, and how many choices they must pay for."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from xlc_helpers._options import Options
from xlc_helpers.certificates.encoding import KINDS, NOT_LIPSCHITZ
from xlc_helpers.certificates.gaussian import MAX_DENSE
from xlc_helpers.certificates.learning import BATCH

# The declared grid of priors, for a posterior fitted to the curvature. The whole of it is paid for,
# so any of its points may be chosen after seeing the data. Changing it would void that.
GRID = {"n_features": 4096, "depth": 8, "width": 4096, "seed": 127}  # The largest of each.
SCALES = frozenset(float(f"{k}e{power}") for k in range(10, 100) for power in range(-3, 1))
GRID_SIZE = len(KINDS) * len(SCALES) * math.prod(most + 1 for most in GRID.values())
_CURVATURE = ("features", "n_features", "curvature_rounds", "curvature_lr")
_ISOTROPIC = (
    *("posterior_epochs", "posterior_lr", "augment"),
    *("tau_fractions", "ranks", "coupling_epochs", "coupling_lr"),
)
_SUITED = (
    *("depth", "width", "prior_fraction", "prior_epochs", "prior_scales"),
    *("posterior_epochs", "posterior_lr", "features", "n_features", "passes"),
)
_UNDER_ATTACK = {"depth": 2, "width": 24, "prior_fraction": 0.0, "passes": 5}
_COSINES = 100
_WIDEST_ATTACKED = 256  # The relaxation can hold a layer's width squared for each example.
_PRIOR_STEPS, _POSTERIOR_STEPS = 300, 600  # The fewest, however few the examples.


class Plan(Options):
    """The options of ``search``. The manual's page on certificates describes them."""

    eps: float = Field(0.0, ge=0)
    depth: int = Field(3, ge=1)
    width: int = Field(256, ge=1)
    prior_fraction: float = Field(0.5, ge=0, lt=1)
    prior_epochs: int = Field(15, ge=1)
    prior_lr: float = Field(3e-3, gt=0)
    augment: bool = False
    prior_scales: tuple[Annotated[float, Field(gt=0)], ...] = Field((0.05, 0.2), min_length=1)
    posterior_epochs: int = Field(2, ge=1)
    posterior_lr: float = Field(3e-3, gt=0)
    tau_fractions: tuple[Annotated[float, Field(gt=-1, lt=1)], ...] = ()
    ranks: tuple[Annotated[int, Field(ge=1)], ...] = ()
    coupling_epochs: int = Field(2, ge=1)
    coupling_lr: float = Field(0.02, gt=0)
    covariances: tuple[Literal["diagonal", "layer", "full"], ...] = ()
    features: Literal["pixels", "cosine", "edges"] = "pixels"
    n_features: int = Field(64, ge=1)
    curvature_rounds: int = Field(60, ge=1)
    curvature_lr: float = Field(0.05, gt=0)
    passes: int = Field(30, ge=1)
    delta: float = Field(0.035, gt=0, lt=1)
    monte_carlo_delta: float = Field(0.01, gt=0)
    searches: int = Field(1, ge=1)
    seed: int = Field(0, ge=0)
    split_seed: int = Field(0, ge=0)

    @model_validator(mode="before")
    @classmethod
    def _unset(cls, values: dict[str, Any]) -> dict[str, Any]:
        return {k: v for k, v in values.items() if v is not None or k not in _SUITED}

    def suited(self, n: int, shape: Sequence[int], classes: int) -> Self:
        """This plan for ``n`` examples of ``shape``, with each option that was left out chosen."""
        if self.eps:
            return self._under_attack(shape, classes)._for_its_prior(n)
        return self._for_its_prior(n)

    def _under_attack(self, shape: Sequence[int], classes: int) -> Self:
        given, inputs = self.model_dump(exclude_unset=True), math.prod(shape)
        images = len(shape) == 3 and min(shape[1:]) > 1
        found: dict[str, Any] = _UNDER_ATTACK | {"features": "cosine" if images else "pixels"}
        found |= given
        if found["features"] == "cosine":
            inputs = found.setdefault("n_features", min(inputs, _COSINES))
        if not found["prior_fraction"]:
            found.setdefault("prior_scales", (1.2,))
        widths = [inputs, *[found["width"]] * (found["depth"] - 1), classes]
        dense = sum(a * b for a, b in pairwise(widths)) <= MAX_DENSE
        found["covariances"] = self.covariances or ("full" if dense else "diagonal",)
        return type(self)(**found)

    def _for_its_prior(self, n: int) -> Self:
        def epochs(least: int, steps: int, examples: int) -> int:
            return max(least, math.ceil(steps / math.ceil(examples / BATCH)))

        found: dict[str, Any]
        if seen := int(self.prior_fraction * n):
            found = {"prior_epochs": epochs(self.prior_epochs, _PRIOR_STEPS, seen)}
            found |= {"width": 16} if set(self.covariances) - {"diagonal"} else {}
        elif self.covariances:
            found = {"width": 16, "prior_scales": (3.0,)}
        else:
            found = {"width": 64, "prior_scales": (0.5,), "posterior_lr": 0.1}
            found["posterior_epochs"] = epochs(8, _POSTERIOR_STEPS, n)
        given = self.model_fields_set
        return self.model_copy(update={k: v for k, v in found.items() if k not in given})

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.monte_carlo_delta >= self.delta:
            raise ValueError("monte_carlo_delta is a part of delta, so it must be smaller")
        if self.depth == 1 and (self.tau_fractions or self.ranks):
            raise ValueError("tau_fractions and ranks correlate layers, so they need depth >= 2")
        changed = self.model_dump(exclude_defaults=True)
        curved = self.covariances or self.eps
        if idle := [k for k in (_ISOTROPIC if curved else _CURVATURE) if k in changed]:
            word = "with eps" if self.eps else f"with{'' if curved else 'out'} covariances"
            raise ValueError(f"{idle[0]} has no effect {word}")
        chosen = not self.eps or "features" in self.model_fields_set
        if chosen and self.features == "pixels" and "n_features" in changed:
            raise ValueError("n_features has no effect unless features is cosine or edges")
        if self.eps and self.features == "edges":
            raise ValueError(NOT_LIPSCHITZ)
        if self.eps and self.depth > 1 and self.width > _WIDEST_ATTACKED:
            raise ValueError(f"with eps, width is at most {_WIDEST_ATTACKED}")
        if self.covariances:
            self._require_on_grid()
        return self

    def _require_on_grid(self) -> None:
        if len(set(self.covariances)) < len(self.covariances):
            raise ValueError("covariances lists one twice")
        for name, most in GRID.items():
            if getattr(self, name) > most:
                raise ValueError(f"the grid of priors that is paid for has {name} up to {most}")
        if not set(self.prior_scales) <= SCALES:
            raise ValueError(
                "the grid of priors that is paid for has prior_scales from 0.01 to 99, with two "
                "significant digits"
            )

    @property
    def priors(self) -> int:
        return self.searches * (GRID_SIZE if self.covariances else len(self.prior_scales))

    @property
    def posteriors(self) -> int:
        """Only the best scale is given couplings, but any might have been, so all are counted."""
        if self.covariances:
            return self.searches * len(self.prior_scales) * len(self.covariances)
        return self.priors * (2 + len(self.tau_fractions) + len(self.ranks))
