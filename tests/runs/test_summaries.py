"""Summaries of small records whose answers are known."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from xlc_helpers import chapter, theory
from xlc_helpers.claims.table1 import printed_table
from xlc_helpers.measures import rank
from xlc_helpers.runs.summaries import certify, features, measures, radii, train, unfamiliar
from xlc_helpers.runs.summaries.words import span


def write(folder, kind, settings, results=None, **tables):
    name = str(len(list(folder.iterdir())))
    record = {"format": 1, "kind": kind, "id": name, "settings": settings, "results": results or {}}
    record |= {key: {} for key in ("inputs", "versions", "hardware", "time")} | {"tables": tables}
    (folder / name).mkdir()
    (folder / name / "record.json").write_text(json.dumps(record))


def test_a_range_whose_ends_print_alike_is_one_number():
    assert span(pd.Series([1500, 2, 7])) == "2 to 1,500"
    assert span(pd.Series([-0.716, -0.724]), "+.2f") == "-0.72"


def test_other_protocols_against_closed_forms(tmp_path):
    history = {"epoch": [0, 1, 2, 3], "train_risk": [9, 51, 51, 51], "test_risk": [9, 62, 60, 61]}
    history |= {"tau_mean": [0, 1, 2, 3], "tau_abs_mean": [0, 1, 2, 3]}
    results = {"selected_epoch": 2, "last_epoch": 3, "train_risk": 50, "last_train_risk": 50}
    settings = {"depth": 2, "activation": "linear", "seed": 0, "select_after": 0}
    write(tmp_path, "train", settings, results, history=history)
    found = train.summarise(tmp_path).protocols(400).set_index(["measured", "chosen"])
    whole = found.loc["whole"].loc[["test", "train", "last"]]
    assert whole[["gap", "tau_mean"]].to_numpy().tolist() == [[10, 2], [12, 1], [11, 3]]
    # The least of three normals lies 3 / (2 sqrt(pi)) standard deviations below their mean.
    assert found.gap["sample", "train"] == pytest.approx(11 + 2.5 * 1.5 / np.pi**0.5, abs=0.2)
    spread = 100 * np.sqrt((0.5 * 0.5 + 0.61 * 0.39) / 400)
    assert found.sampling_sd["sample", "last"] == pytest.approx(spread, rel=0.05)


def test_saturated_radii_and_part_finished_seeds_are_left_out(tmp_path):
    for seed, depth in [(0, 1), (0, 2), (0, 3), (0, 4), (1, 1)]:
        risks = {"radius": [0.1, 0.5], "test_robust_risk": [10 * depth + 90 * seed, 92 + depth]}
        risks |= {"test_robust_excess": [-depth, 0], "robust_gap": [1, 1]}
        settings = {"depth": depth, "activation": "relu", "seed": seed}
        write(tmp_path, "radii", settings, {"tau_mean": depth, "tau_abs_mean": depth}, risks=risks)
    study = radii.summarise(tmp_path)
    found = study.association.query("statistic == 'tau_mean'")
    assert study.usable == [0.1]
    np.testing.assert_allclose(found.rho, [1, -1, np.nan])
    np.testing.assert_allclose(found.p_value, [2 / 24, 2 / 24, np.nan])
    assert not found.clear.any()  # Four rows are too few, however well they agree.
    assert study.links("test_robust_risk", "tau_abs_mean").rho.tolist() == pytest.approx([1])
    assert study.rho("test_robust_excess", "tau_mean") == "-1.00"


def test_a_link_between_rows_can_be_reversed_within_them(tmp_path):
    for depth in range(1, 6):
        for seed in range(3):
            plain = 10 * depth - seed
            added = (100 - plain) * (6 - depth) / 100
            risks = {"radius": [0.1], "test_robust_risk": [plain + added], "robust_gap": [0]}
            taus = dict.fromkeys(train.TAUS, depth + seed / 10)
            settings = {"depth": depth, "activation": "relu", "seed": seed}
            write(tmp_path, "radii", settings, taus, risks=risks | {"test_robust_excess": [added]})
    study = radii.summarise(tmp_path)
    np.testing.assert_allclose(study.rows.lost, [5, 4, 3, 2, 1])
    found = [study.links(name, "tau_mean").rho.item() for name in radii.FOLLOW_UPS]
    np.testing.assert_allclose(found, [1, np.nan, -1, -1])


def test_redrawn_seeds_reach_the_links_of_the_seeds_alone(tmp_path):
    for seed, taus in enumerate([[1, 2, 3], [2, 1, 3]]):
        for depth, tau in enumerate(taus):
            risks = {"radius": [0.1]} | {outcome: [depth] for outcome in radii.OUTCOMES}
            settings = {"depth": depth, "activation": "relu", "seed": seed}
            write(tmp_path, "radii", settings, dict.fromkeys(train.TAUS, tau), risks=risks)
    # Each seed is drawn twice a quarter of the time.
    np.testing.assert_allclose(radii.summarise(tmp_path).resampled("tau_mean"), [[0.5, 1]])


def test_the_planned_detector_is_chosen_among_the_first_variants(tmp_path):
    rows = [
        ("full", "raw", (9, 1), (1, 1), False),
        ("full", "unit length", (6, 6), (70, 60), False),
        ("full", "length √D", (9, 9), (99, 99), True),
        ("energy", "T = 1", (1, 1), (99, 99), False),
        ("energy", "T = 2", (2, 2), (75, 58), True),
    ]
    table = pd.DataFrame(rows, columns=["detector", "variant", "choosing", "auroc", "chosen"])
    table = table.assign(other=[("a", "b")] * len(rows)).explode(["choosing", "auroc", "other"])
    write(tmp_path, "unfamiliar", {"arch": "net", "model": None}, detectors=table.to_dict("list"))
    assert unfamiliar.summarise(tmp_path).as_planned.tolist() == [-5, 2]


def test_the_papers_own_table_with_its_signs_flipped_and_unequal_seeds(tmp_path):
    for row in printed_table().itertuples():
        # Each set of offsets has mean 0 and standard deviation 1.
        offsets = [-1, 0, 1] if row.depth > 2 else [-(0.5**0.5), 0.5**0.5]
        for seed, offset in enumerate(offsets):
            tau = row.tau_mean + offset * row.tau_sd / 10
            settings = {"depth": row.depth, "activation": row.activation, "width": 256}
            results = {"gap": row.gap + 1, "tau_mean": -tau, "tau_abs_mean": tau}
            layers = {"tau": [-tau] * (row.depth - 1), "p_value": [0.01] * (row.depth - 1)}
            write(tmp_path, "train", settings | {"seed": seed}, results, layers=layers)
    study = train.summarise(tmp_path, tmp_path)
    assert study.seeds == "2 to 3 seeds"
    np.testing.assert_allclose(study.rows.gap_off, 1)
    assert (study.close.signed, study.close.magnitudes) == (0, 9)
    # The paper says that the highest matches at every depth, and the lowest at depth 8 only.
    assert study.matches.loc["tau_abs_mean"].tolist() == [3, 1]
    assert study.matches.top.tau_mean == 0
    printed = stats.spearmanr(printed_table().tau_mean, printed_table().gap).statistic
    np.testing.assert_allclose(study.with_gap, [-printed, printed])
    np.testing.assert_allclose(study.spread.magnitudes, [0.1] * 6)
    assert study.layers.uncorrected.all()
    assert (study.layers.significant == (study.layers.depth < 8)).all()


def test_a_missing_tail_counts_as_infinite(tmp_path):
    for dataset, tail in {"a": [1.0, 2.0, None], "b": [3.0, 1.0, 2.0]}.items():
        tails = {"tap": [0, 1, 2], "tail": tail, "low": tail, "high": tail, "filters": [9] * 3}
        write(tmp_path, "features", {"arch": "mlp", "dataset": dataset}, tails=tails)
    study = features.summarise(tmp_path)
    assert study.rising.tolist() == [True, False]
    assert study.last_tap.to_dict("list") == {"heavier": [1, 2, 0], "lighter": [1, 0, 0]}


def test_the_best_certificate_is_rounded_up_and_set_beside_a_hold_out_bound(tmp_path):
    for risk in (9.0, 4.001):
        results = {"certified_risk": risk, "empirical_bound": 2.45, "n_bound": 1000}
        write(tmp_path, "certify", {"prior_fraction": 0.5}, results)
    top = certify.summarise(tmp_path).top
    assert top.stated == 4.01
    assert stats.binom.cdf(25, 1000, top.hold_out / 100) == pytest.approx(0.025)


def test_the_nats_that_blocks_save_would_bring_the_certificate_up_to_the_rivals():
    study = certify.summarise(chapter.results(None, "curvature_depths"))
    row = study.blocks.iloc[0]
    tried = study.tried.query("depth == @row.depth and seed == @row.seed").set_index("posterior")
    full, run = tried.loc["full"], study.runs.iloc[0]
    options = {"n": int(run.n_bound), "delta": 0.025 / run.n_priors}
    raised = theory.inverted_kl_bound(full.empirical_bound / 100, full.kl + row.saved, **options)
    assert 100 * raised == pytest.approx(tried.certified_risk["layer"], abs=1e-3)


def test_the_positive_control_is_a_paired_t_interval():
    study = measures.summarise(chapter.results(None, "cause"))
    free = study.runs.query("tau_target.isna() and depth == 4")
    gaps = free.assign(flip=free.augment == "flip").pivot(
        index="seed", columns="flip", values="gap"
    )
    expected = stats.ttest_rel(gaps[True], gaps[False]).confidence_interval()
    assert study.control.loc["gap", 4][["low", "high"]].tolist() == pytest.approx(list(expected))


def test_the_unplanned_fits_take_their_own_columns(tmp_path):
    for seed in range(2):
        for target in (-1, 0, 1):
            results = {"tau_centred": target, "tau_mean": target / 4, "gap": seed + target}
            results |= dict.fromkeys(["tau_balanced", "test_robust_risk", "alignment_mean"], 0.5)
            results |= {"robust_gap": -3 * target, "reached": True}
            write(tmp_path, "measures", {"depth": 2, "seed": seed, "tau_target": target}, results)
    study, span = measures.summarise(tmp_path), measures.SPAN[1] - measures.SPAN[0]
    assert study.uncentred_effects.slope["signed", "gap", 2] == pytest.approx(4 * span)
    assert study.robust_gap_effects.slope["signed", "robust_gap", 2] == pytest.approx(-3 * span)


def test_an_effect_of_the_highest_target_alone_goes_with_it(tmp_path):
    for seed in range(3):
        for target in (-1, 0, 1, 2):
            results = {"tau_centred": target, "tau_balanced": target, "gap": seed + 2 * target}
            results |= {"test_robust_risk": seed + 10 * (target == 2), "reached": True}
            results |= {"alignment_mean": 0.5}
            write(tmp_path, "measures", {"depth": 2, "seed": seed, "tau_target": target}, results)
    study, span = measures.summarise(tmp_path), measures.SPAN[1] - measures.SPAN[0]
    for fits, robust in ((study.effects, 3), (study.nearer_effects, 0)):
        slopes = fits.slope["signed"][["gap", "test_robust_risk"]] / span
        np.testing.assert_allclose(slopes, [2, robust], atol=1e-9)


def test_the_scores_along_each_setting_average_to_the_granulated_one():
    grid = measures.summarise(chapter.results(None, "ranking"))
    table = grid.rankings()["Gap"].set_index("measure")
    for name in ("tau", "weight_correlation"):
        each = [grid.along(axis, table.loc[name]) for axis in grid.axes]
        assert np.mean(each) == pytest.approx(table.score[name])


def test_the_papers_mean_is_scored_as_a_ranking_of_that_column_alone_would():
    grid = measures.summarise(chapter.results(None, "ranking"))
    only_mean = grid.runs.assign(tau_first=grid.runs.tau_mean, tau_last=grid.runs.tau_mean)
    row = rank(only_mean, axes=grid.axes).set_index("measure").loc["tau"]
    assert grid.as_printed == pytest.approx(row.sign * row.score)


def test_untrained_layers_differ_as_their_shapes_say():
    # At initialisation, a pair's null s.d. is near (N_l N_{l-1} N_{l-2})^(-1/2).
    widths = np.array([3072, *[256] * 7, 10])
    sd = (widths[:-2] * widths[1:-1] * widths[2:]) ** -0.5
    ratio = train.summarise(chapter.results(None, "table1")).later_over_early.untrained
    np.testing.assert_allclose(ratio, sd[3:].mean() / sd[:3].mean(), rtol=0.05)


def test_leads_pair_subsets_at_the_largest_sample(tmp_path):
    streamed = {"tap": [0] * 6, "n": [9, 9, 9, 9, 4, 4], "channels": list("abbaaa")}
    streamed |= {"method": ["ours", "ours", "rival", "rival", "ours", "rival"]}
    streamed |= {"gain": [5, 7, 3, 4, 0, 9], "flagged": [True, False, True, False, True, True]}
    write(tmp_path, "features", {"arch": "resnet18", "dataset": "mnist"}, streamed=streamed)
    found = features.summarise(tmp_path).leads("ours", "rival").droplevel(features.LAYER)
    assert found.to_dict() == {"lead": {"a": 1, "b": 4}, "capped": {"a": False, "b": True}}


def test_the_lead_at_each_size_is_the_first_taps(tmp_path):
    rows = [
        {"tap": tap, "n": n, "subset": subset, "method": method, "gain": gain + subset}
        for tap, n, lead in [(0, 4, 3), (0, 9, -1), (1, 4, 50), (1, 9, 50)]
        for method, gain in [("ours", lead + n), ("rival", n)]
        for subset in (0, 1)
    ]
    table = pd.DataFrame(rows).to_dict("list")
    write(tmp_path, "features", {"arch": "resnet18", "dataset": "mnist"}, streamed=table)
    found = features.summarise(tmp_path).lead_by_size("ours", "rival")
    assert found.to_dict() == {"lead": {4: 3, 9: -1}, "subsets": {4: 2, 9: 2}}


def test_a_higher_limit_is_compared_on_the_subsets_that_were_repeated(tmp_path):
    leads = {"usual": {"a": 1, "b": 2, "c": 9, "d": 0.5}, "larger": {"c": 4, "a": 0.25}}
    for name, each in leads.items():
        rows = [
            {"tap": 0, "n": 9, "channels": key, "flagged": lead >= 1, "method": method, "gain": g}
            for key, lead in each.items()
            for method, g in [("log_series", 3 + lead), ("legendre_tuned", 3)]
        ]
        (tmp_path / name).mkdir()
        table = pd.DataFrame(rows).to_dict("list")
        write(tmp_path / name, "features", {"arch": "resnet18", "dataset": "mnist"}, streamed=table)
    *found, repeated = features.size_limit(*(features.summarise(tmp_path / name) for name in leads))
    assert found == [0.75, 0.5, 2]
    assert repeated.droplevel(features.LAYER).to_dict("index") == {
        "c": {"before": 9, "after": 4, "capped": True},
        "a": {"before": 1, "after": 0.25, "capped": False},
    }


def test_a_candidate_is_judged_against_the_same_seeds(tmp_path):
    paper = printed_table().query("depth == 2").set_index("activation").gap
    offsets = {
        "usual": {"linear": [-1, -1, 9], "relu6": [1, 3, 50], "sigmoid": [-3, -3, 0]},
        "candidate": {"linear": [1, 1.8], "relu6": [-3, -2], "sigmoid": [2, 3]},
    }
    for name, rows in offsets.items():
        (tmp_path / name).mkdir()
        for activation, each in rows.items():
            for seed, offset in enumerate(each):
                results = dict.fromkeys(["train_risk", "test_risk", *train.TAUS], 0)
                settings = {"depth": 2, "activation": activation, "seed": seed}
                results["gap"] = paper[activation] + offset
                write(tmp_path / name, "train", settings, results)
    found = train.trial_of(*(train.summarise(tmp_path / name) for name in offsets)).loc[2]
    assert found.met.to_dict() == {"linear": True, "relu6": False, "sigmoid": True}
    np.testing.assert_allclose(found.sd_usual, [0, 2**0.5, 0])
