"""The picture for each answer of the Findings page. Each is drawn as its chapter draws it."""

import os

from xlc_helpers import chapter
from xlc_helpers.claims.table1 import printed_table
from xlc_helpers.studies import feasibility
from xlc_helpers.studies.cause import figures as cause
from xlc_helpers.studies.cause import penalty
from xlc_helpers.studies.certification import summary as certification
from xlc_helpers.studies.certification.figures import bound_parts
from xlc_helpers.studies.copulas.figures import lead_over_histogram
from xlc_helpers.studies.copulas.summary import recorded
from xlc_helpers.studies.prediction import summary as prediction
from xlc_helpers.studies.prediction.figures import ranking
from xlc_helpers.studies.proofs import summary as proving
from xlc_helpers.studies.proofs.figures import both_sides
from xlc_helpers.studies.replication import defended
from xlc_helpers.studies.replication import summary as replication
from xlc_helpers.studies.replication.figures import gap_against_tau, robust_gaps
from xlc_helpers.studies.theory_figures import tau_limits
from xlc_helpers.studies.unfamiliar import summary as detection
from xlc_helpers.studies.unfamiliar.figures import aurocs

Results = str | os.PathLike[str] | None


def theory(results: Results) -> None:
    if results is None:
        chapter.figure(
            tau_limits(feasibility.limits(), feasibility.printed()),
            caption="""Each mark is a correlation that the paper reports. A formula applies only
            below its line. As printed it covers most, repaired ("all-ones") none, and redone for
            the measured pairs ("unit") most again.""",
            alt="Nine points, all above one limit, and seven of them below two others.",
        )


def gaps(results: Results) -> None:
    study, ours = replication.summarise(chapter.results(results, "table1")), results is None
    if study.layers.empty:
        return chapter.skip("the gaps and the correlations", "table1")
    chapter.figure(
        gap_against_tau(study.runs.dropna(subset="tau_mean"), printed_table() if ours else None),
        caption="Each filled mark is one trained network."
        + " Hollow marks are the paper's. The activation sets the gap, and the correlation wanders."
        * ours,
        alt="Scatter plots of the gap against the mean correlation, one for each depth.",
    )


def attacks(results: Results) -> None:
    compared = defended.comparisons(replication.summarise(chapter.results(results, "figure1")))
    if not compared:
        return chapter.skip("training against attacks", "figure1")
    chapter.figure(
        robust_gaps(compared[0].history),
        caption=f"""Networks trained against attacks, where β is the defence's strength. The
        correlation leaves the grey band of chance at {compared[0].outside:.0%} of the epochs.""",
        alt="Two measures of harm under attack, and the correlation, through training.",
    )


def forcing(results: Results) -> None:
    study, ours = penalty.summarise(chapter.results(results, "cause")), results is None
    if study.slopes.empty:
        return chapter.skip("the effect of holding the correlation", "cause")
    chapter.figure(
        cause.penalty(study.plain, study.slopes, penalty.SPAN if ours else None),
        caption="What a forced correlation does to the gap, and to the error under attack."
        + " Little moves within the paper's range, which is shaded." * ours,
        alt="The gap and the error under attack against the correlation, at each depth.",
    )


def predictors(results: Results) -> None:
    grid = prediction.summarise(chapter.results(results, "ranking"))
    if not grid.rankings:
        return chapter.skip("the ranking of a grid of networks", "ranking_mnist")
    chapter.figure(
        ranking(grid.rankings),
        caption="How well each measure orders the networks. Bracketed rows are yardsticks."
        + " Used as they are, none comes near a rerun." * (results is None),
        alt="Each measure's score for the gap and for the error under attack, with its interval.",
    )


def certificates(results: Results) -> None:
    study = certification.summarise(chapter.results(results, "curvature_depths"))
    if study.blocks.empty:
        return chapter.skip("what correlation does to a certificate", "curvature_depths")
    chapter.figure(
        bound_parts(study.compared),
        caption="""The certified error and its complexity term, the KL, with no correlation among
        the weights (diagonal), with it inside layers, and between layers too (full)."""
        + " Each step lowers the bound." * (results is None),
        alt="Stacked bars of error and of KL, for each depth and each kind of correlation.",
    )


def proofs(results: Results) -> None:
    study = proving.summarise(chapter.results(results, "proof_depths"))
    if study.runs.empty:
        return chapter.skip("the proofs of trained networks", "proof_depths")
    chapter.figure(
        both_sides(study.curves),
        caption="Accuracy as the attack grows. The truth lies between the solid and dashed curves."
        + " They nearly meet in the shallow networks." * (results is None),
        alt="A panel for each network. Accuracy under attack falls, above three proved floors.",
    )


def copulas(results: Results) -> None:
    study = recorded(results, "streamed")
    if "streamed" not in study.tables:
        return chapter.skip("the copulas on every position", "streamed")
    chapter.figure(
        lead_over_histogram(study),
        caption="Each mark is a layer. Above the line, DCF-Copula beats the histogram."
        + " It wins narrowly where dependence is weak, and loses widely where it is strong."
        * (results is None),
        alt="A scatter plot of the lead over the histogram against the strength of the dependence.",
    )


def unfamiliar(results: Results) -> None:
    study = detection.summarise(chapter.results(results, "unfamiliar"))
    if not study.tables:
        return chapter.skip("the detectors of unfamiliar inputs", "unfamiliar_resnet20")
    chapter.figure(
        aurocs(study.chosen, detection.DETECTORS),
        caption="How often, in 100, a detector ranks a familiar image above an unfamiliar one."
        + " No detector is best in every case." * (results is None),
        alt="The scores of six detectors, with intervals, and a panel for each network.",
    )
