"""The run behind ``notebooks/runs/certify.ipynb``: certify a stochastic MLP's error."""

import shutil
from typing import ClassVar

from pydantic import Field

from xlc_helpers import certificates, data
from xlc_helpers._device import resolve
from xlc_helpers.certificates.blocks import corner, layer_table, uncoupled
from xlc_helpers.certificates.bound import mean_risk
from xlc_helpers.certificates.plan import Plan
from xlc_helpers.certificates.sensitivity import theorem_table
from xlc_helpers.records import Record, keeps_warnings, open_run
from xlc_helpers.runs._data import DataSettings

POSTERIOR_FILE = "posterior.safetensors"
STAGES_FOLDER = "stages"


class CertifySettings(DataSettings, Plan):
    """The parameters of the certify notebook. The manual's page on certificates describes them."""

    kind: ClassVar[str] = "certify"

    size: int | None = Field(None, ge=1)
    limit: int | None = Field(None, ge=1)


@keeps_warnings
def run(settings: CertifySettings, *, progress: bool = True) -> Record:
    """Certify, or resume, or return the record of a run that has already finished.

    The test split plays no part in the certificate. Its risk is recorded for comparison.
    """
    resolve(settings.device)
    # A class-balanced subset would not be a sample of independent draws.
    options, seed = settings.data_options(), settings.split_seed
    dataset = data.load(settings.dataset, settings.size, settings.limit, seed=seed, **options)
    settings = settings.suited(len(dataset.y_train), dataset.shape, dataset.n_classes)
    inputs, eps = {"data": dataset.fingerprint}, settings.eps
    with open_run(settings, inputs | ({} if dataset.bounds else {"revision": "2"})) as opened:
        if opened.record is not None:
            return opened.record
        found = certificates.search(
            dataset,
            device=settings.device,
            checkpoint=opened.folder / STAGES_FOLDER,
            progress=progress,
            **settings.model_dump(include=set(Plan.model_fields)),
        )
        network, certificate = found.network, found.certificate
        unseen = dataset.x_test, dataset.y_test
        test = mean_risk(network, *unseen, settings.passes, settings.seed, 7)
        network.save(opened.folder / POSTERIOR_FILE)
        best = found.candidates.loc[found.candidates.certified_risk.idxmin()]
        results = {
            "certified_risk": certificate.certified_risk,
            "empirical_bound": certificate.empirical_bound,
            "empirical_risk": certificate.empirical_risk,
            "test_risk": test,
            "kl": certificate.kl,
            "best_posterior": best.posterior,
            "best_prior_scale": best.prior_scale,
            "n_bound": found.n,
            "n_prior": len(dataset.y_train) - found.n,
            "n_priors": settings.priors,
            "n_posteriors": settings.posteriors,
        }
        tables = {"candidates": found.candidates}
        if found.holdout is not None:
            results["holdout_bound"] = found.holdout.certified_risk
            results["holdout_risk"] = found.holdout.empirical_risk
        if isinstance(network, certificates.GaussianMLP) and eps:
            passes = 1 + settings.passes // 5  # Proofs are slow, and this is only for comparison.
            results["clean_test_risk"] = test
            results["test_risk"] = mean_risk(network, *unseen, passes, settings.seed, 7, eps=eps)
            tables["theorem"] = theorem_table(network, *unseen, eps)
        if (dense := found.dense) is not None:
            tables |= {"layers": layer_table(dense), "corner": corner(dense)}
        if dense is not None and not eps:
            for name, each in {"coupled": dense, "uncoupled": uncoupled(dense)}.items():
                results[f"{name}_risk"] = mean_risk(each, dataset.x_train, dataset.y_train, 2, 0)
        record = opened.finish(results, tables)
        shutil.rmtree(opened.folder / STAGES_FOLDER)
        return record
