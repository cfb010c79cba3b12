"""The run behind ``notebooks/runs/features.ipynb``: the density of one network's features."""

import math
from pathlib import Path
from typing import Any, ClassVar, Self

import pandas as pd
from pydantic import Field, model_validator
from tqdm.auto import tqdm

from xlc_helpers import data, density, features
from xlc_helpers._device import resolve
from xlc_helpers._files import write_text
from xlc_helpers.density import histogram_table, require_size
from xlc_helpers.features import cached_sample, find_layers
from xlc_helpers.models import cnn
from xlc_helpers.records import Record, Settings, open_run
from xlc_helpers.runs import features_network

FILTERS_FILE = "filters.csv"
CACHE_FOLDER = ".cache"
_FEWEST_IMAGES = 10


class FeatureSettings(Settings):
    """The parameters of the features notebook. The manual's page on features describes them."""

    kind: ClassVar[str] = "features"
    unhashed: ClassVar[frozenset[str]] = Settings.unhashed | {"weights", "batch_size", "cache"}

    dataset: str = "digits"
    size: int | None = Field(None, ge=1)
    train_images: int = Field(2000, ge=_FEWEST_IMAGES)
    test_images: int = Field(1000, ge=1)
    arch: str = "small_cnn"
    weights: str | None = None
    input_size: int = Field(224, ge=32)
    epochs: int = Field(3, ge=1)
    layers: tuple[str, ...] | None = None
    max_samples: int = Field(100_000, ge=100)
    bins: int = Field(32, ge=2)
    tail_quantile: float = Field(0.9, gt=0, lt=1)
    dim: int = Field(4, ge=2, le=6)
    n_terms: int = Field(11, ge=2)
    n_subsets: int = Field(30, ge=0)
    test_stride: int = Field(1, ge=1)
    vine_subsets: int = Field(0, ge=0)
    noise_subsets: int = Field(0, ge=0)
    seed: int = Field(0, ge=0)
    batch_size: int = Field(16, ge=1)
    cache: bool = False

    @model_validator(mode="after")
    def _usable(self) -> Self:
        resolve(self.device)
        require_size("n_terms", self.n_terms, self.dim)
        features_network.check(self.arch, self.weights, set(self.hashed()))
        if self.vine_subsets > self.n_subsets:
            raise ValueError("vine_subsets may not exceed n_subsets, whose first subsets it shares")
        if self.vine_subsets:
            density.VineCopula()
        return self


def run(settings: FeatureSettings, *, progress: bool = True) -> Record:
    """Sample and analyse the features, or return the record of a run that has already finished."""
    limit = (settings.train_images, settings.test_images)
    dataset = data.load(settings.dataset, settings.size, limit)
    if len(dataset.y_train) < _FEWEST_IMAGES:
        raise ValueError(f"{dataset.name} needs {_FEWEST_IMAGES} training images or more.")
    cache = Path(settings.out).expanduser() / CACHE_FOLDER
    network = features_network.Network(settings, dataset)
    layers = list(settings.layers or cnn.default_taps(network.model))
    find_layers(network.model, layers)
    with open_run(settings, {"data": dataset.fingerprint, **network.inputs}) as opened:
        if opened.record is not None:
            return opened.record
        results: dict[str, Any] = network.ready(cache)
        results |= {"n_train": len(dataset.y_train), "n_test": len(dataset.y_test)}
        splits = []
        for index, images in enumerate((dataset.x_train, dataset.x_test)):
            options = {"max_samples": settings.max_samples, "batch_size": settings.batch_size}
            options["seed"] = 2 * settings.seed + index
            splits.append(
                cached_sample(cache, network.model, images, layers, **options)
                if settings.cache
                else features.sample(network.model, images, layers, **options)
            )
        tables = _analyse(splits[0], splits[1], settings, progress)
        write_text(opened.folder / FILTERS_FILE, tables.pop("filters").to_csv(index=False))
        return opened.finish(results | _headlines(tables, settings), tables)


def _analyse(
    train: dict[str, features.Sample],
    test: dict[str, features.Sample],
    settings: FeatureSettings,
    progress: bool,
) -> dict[str, pd.DataFrame]:
    parts: dict[str, list[pd.DataFrame]] = {}
    for tap, layer in enumerate(tqdm(train, desc="Layers", disable=not progress)):
        try:
            tables = _marginals(layer, train[layer], test[layer], settings)
        except ValueError as error:
            raise ValueError(f"Layer {layer!r}: {error}") from error
        # Draw the second tap: the first is often too dependent to see, and later ones too little.
        tables |= _copulas(train[layer], test[layer], settings, tap == min(1, len(train) - 1))
        for name, table in tables.items():
            table.insert(0, "tap", tap)
            parts.setdefault(name, []).append(table)
    return {name: pd.concat(tables, ignore_index=True) for name, tables in parts.items()}


def _marginals(
    layer: str, train: features.Sample, test: features.Sample, settings: FeatureSettings
) -> dict[str, pd.DataFrame]:
    filters = density.marginal_table(
        train.values, test.values, bins=settings.bins, quantile=settings.tail_quantile
    )
    fitted, counts = filters[filters["status"] == "fitted"], filters["status"].value_counts()
    row = {"layer": layer, "n_train": len(train.values), "n_test": len(test.values)}
    row["filters"] = len(filters)
    row |= {name: counts.get(name, 0) for name in ("fitted", "dead", "constant", "sparse")}
    row |= {name: fitted[name].mean() for name in ("zero_mass", "kl_noise")}
    tables = {"filters": filters, "layers": pd.DataFrame([row])}
    tables |= {"marginals": density.layer_summary(filters), "tails": density.tail_summary(filters)}
    if len(fitted):
        first = fitted["filter"].iloc[0]
        histogram = histogram_table(train.values[:, first], test.values[:, first], settings.bins)
        tables["histograms"] = histogram.round(6).assign(filter=first)
    return tables


def _copulas(
    train: features.Sample, test: features.Sample, settings: FeatureSettings, draw: bool
) -> dict[str, pd.DataFrame]:
    live = len(density.live_channels(train.values))
    tables: dict[str, pd.DataFrame] = {}
    arrays = train.values, test.values[:: settings.test_stride]
    scores, summaries = [], []
    for dim in sorted({2, settings.dim}):
        if live < dim or settings.n_subsets == 0:
            continue
        methods = density.default_methods(dim, n_terms=settings.n_terms)
        shared: dict[str, Any] = {"dim": dim, "groups": train.groups, "seed": settings.seed}
        table = density.compare_copulas(
            *arrays, methods=methods, n_subsets=settings.n_subsets, **shared
        )
        # The vine is left out of the summary, as it may have seen fewer subsets.
        summaries.append(density.summarise_copulas(table).assign(dim=dim))
        if dim == 2 and draw:
            gains = table[table["method"] == "log_series"].set_index("channels")["gain"]
            pair = list(map(int, gains.idxmax().split()))
            tables["bivariate"] = density.density_table(
                arrays[0][:, pair], arrays[1][:, pair], train.groups, methods, seed=settings.seed
            )
        if dim == settings.dim and settings.vine_subsets:
            vine = {"vine": density.VineCopula}
            extra = density.compare_copulas(
                *arrays, methods=vine, n_subsets=settings.vine_subsets, **shared
            )
            table = pd.concat([table, extra])
        scores.append(table.assign(dim=dim))
    if scores:
        table = pd.concat(scores).round({"seconds": 3, "gain": 6, "floored": 5, "negative": 5})
        tables["subsets"] = table[["dim", "subset", "channels"]].drop_duplicates()
        tables["scores"] = table.drop(columns=["channels", "cross_entropy"])
        summary = pd.concat(summaries)
        tables["copulas"] = summary.assign(
            cross_entropy=summary["dim"] * math.log(2) - summary["gain"]
        )
    if settings.noise_subsets and live >= settings.dim:
        sizes: dict[str, Any] = {
            "dim": settings.dim,
            "n_terms": settings.n_terms,
            "seed": settings.seed,
        }
        tables["noise"] = density.noise_table(
            *arrays, train.groups, n_subsets=settings.noise_subsets, **sizes
        )
    return tables


def _headlines(tables: dict[str, pd.DataFrame], settings: FeatureSettings) -> dict[str, float]:
    tails = tables["tails"]["tail"]
    results = {"tail_first": tails.iloc[0], "tail_last": tails.iloc[-1]}
    if "copulas" in tables:
        summary = tables["copulas"]
        gains = summary[summary["dim"] == settings.dim].groupby("method")["gain"].mean()
        results |= {f"gain_{name}": gains.get(name) for name in ("legendre", "log_series")}
    return results
