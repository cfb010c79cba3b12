"""The run behind ``notebooks/runs/margin_bound.ipynb``: Theorem 3.1 on a trained MLP."""

from typing import Annotated, Any, ClassVar, Self

from pydantic import Field, model_validator

from xlc_helpers import data, models, robustness
from xlc_helpers._checks import require_choice
from xlc_helpers._device import resolve
from xlc_helpers.certificates import margin_table
from xlc_helpers.models import ACTIVATIONS
from xlc_helpers.records import Record, Settings, identity, keeps_warnings, open_run
from xlc_helpers.runs import train


class MarginBoundSettings(Settings):
    """The parameters of the margin-bound notebook. The manual's page on theory describes them."""

    kind: ClassVar[str] = "margin_bound"
    # The training run's own identity is hashed in the place of `training`.
    unhashed: ClassVar[frozenset[str]] = Settings.unhashed | {"training", "training_out"}

    dataset: str = "digits"
    training: dict[str, Any] = Field(default_factory=dict)
    training_out: str | None = None
    gammas: tuple[Annotated[float, Field(gt=0, lt=0.5)], ...] = Field(
        (0.1, 0.25, 0.45), min_length=1
    )
    delta: float = Field(0.035, gt=0, lt=1)
    sample_size: int = Field(1000, ge=1)
    seed: int = Field(0, ge=0)

    def network(self) -> train.TrainSettings:
        shared = self.model_dump(include={"dataset", "device", "threads"})
        shared["out"] = self.training_out or self.out
        return train.TrainSettings(**self.training | shared)

    @model_validator(mode="after")
    def _usable(self) -> Self:
        if clash := sorted(set(self.training) & {"dataset", "device", "threads", "out", "model"}):
            raise ValueError(f"training may not set {clash[0]}; the network is this run's own MLP")
        if self.network().bias:
            raise ValueError("the margin bound is for the paper's network, which has no biases")
        require_choice("activation", self.network().activation, ACTIVATIONS)
        return self


@keeps_warnings
def run(settings: MarginBoundSettings) -> Record:
    """Evaluate the bound, training the network first if its weights are absent."""
    wanted = settings.network()
    dataset = data.load(wanted.dataset, wanted.size, wanted.limit, classes=wanted.classes)
    with open_run(settings, {"network": identity(wanted, {"data": dataset.fingerprint})}) as opened:
        if opened.record is not None:
            return opened.record
        model = models.load(train.run(wanted, need_weights=True).folder).to(
            resolve(settings.device)
        )
        initial = models.MLP(
            model.shape, model.n_classes, model.depth, model.width, seed=wanted.seed
        )
        options = settings.model_dump(include={"gammas", "delta", "sample_size", "seed"})
        table = margin_table(model, initial, dataset.x_train, dataset.y_train, **options)
        results = {
            "bound": table.bound[table.maximum == "analytic"].min(),
            "sampled_bound": table.bound[table.maximum == "sampled"].min(),
            "train_risk": robustness.risk(model, dataset.x_train, dataset.y_train),
            "test_risk": robustness.risk(model, dataset.x_test, dataset.y_test),
            "n_train": len(dataset.y_train),
            "widths": "-".join(map(str, model.widths)),
            "activation": model.activation,
        }
        return opened.finish(results, {"margins": table})
