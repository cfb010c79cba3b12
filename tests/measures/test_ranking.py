from itertools import combinations, product

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.metrics import mutual_info_score

from xlc_helpers import _plugins, measures
from xlc_helpers.measures import kendall
from xlc_helpers.measures.names import VARIANTS

AXES = ["depth", "width", "lr"]


def study():
    """Measures that are noise, except for an alignment that falls as the gap rises."""
    rng = np.random.default_rng(0)
    runs = pd.DataFrame(product([0, 1], *[range(3)] * 3), columns=["seed", *AXES])
    ours = (*VARIANTS["tau"], *VARIANTS["alignment"], *VARIANTS["weight_correlation"])
    for name in (*ours, "gap", "train_loss"):
        runs[name] = rng.normal(size=len(runs))
    return runs.assign(reached=True, alignment_last=-runs.gap)


def ranked(runs, **options):
    return measures.rank(runs, axes=AXES, **options).set_index("measure")


def test_granulated_kendall_averages_scipy_over_groups_then_axes():
    runs = study().query("seed == 0").drop([0, 1, 14])
    expected = [
        np.mean(
            [
                stats.kendalltau(group.tau_mean, group.gap).statistic
                for _, group in runs.groupby([other for other in AXES if other != axis])
                if len(group) > 1
            ]
        )
        for axis in AXES
    ]
    found = measures.granulated_kendall(runs.tau_mean, runs.gap, runs[["seed", *AXES]])
    assert found == pytest.approx(np.mean(expected))


def test_a_measure_that_tracks_one_axis_scores_on_that_axis_alone():
    grid = pd.DataFrame(product([1, 2, 3], [None, 0.5]), columns=["depth", "target"])
    outcome = 10 * grid.depth + grid.target.fillna(0)
    assert measures.granulated_kendall(grid.depth, outcome, grid) == 0.5
    assert measures.granulated_kendall(outcome.where(grid.index > 0), outcome, grid) == 1


def test_a_bootstrap_sample_is_its_rows_repeated():
    x, y = np.random.default_rng(0).normal(size=(2, 5))
    copies = np.array([2, 0, 1, 3, 1])
    rows = np.repeat(np.arange(5), copies)
    signs = [np.sign((x[i] - x[j]) * (y[i] - y[j])) for i in rows for j in rows if i != j]
    pairs = kendall.Comparisons(np.arange(5)[:, None], np.zeros(5))
    assert pairs.scores(x, y, copies[None], np.arange(5))[0][1] == pytest.approx(np.mean(signs))


@pytest.mark.parametrize("score", ["granulated", "kendall"])
def test_a_large_tables_intervals_are_nearly_the_exact_ones(monkeypatch, score):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(product(range(3), range(12), range(12), [0]), columns=["seed", *AXES])
    table["gap"] = np.tile(rng.normal(size=144), 3) + rng.normal(0, 0.3, len(table))
    table["mine"] = table.gap + np.tile(rng.normal(size=144), 3)
    exact = ranked(table, columns=["mine"], score=score).loc["mine"]
    monkeypatch.setattr(kendall, "_EXACT", 0)
    linear = ranked(table, columns=["mine"], score=score).loc["mine"]
    assert linear.score == exact.score
    widths = [each.score_high - each.score_low for each in (linear, exact)]
    assert widths[0] == pytest.approx(widths[1], rel=0.15)
    assert linear.score_low < exact.score < linear.score_high


def test_choices_come_from_the_first_seed_and_scores_from_the_second():
    runs = study()
    second = runs.seed == 1
    runs.loc[second, "alignment_last"] = runs.gap
    runs.loc[second, "alignment_first"] = runs.gap
    row = ranked(runs).loc["alignment"]
    assert (row.variant, row.sign, row.chosen_on, row.score) == ("alignment_last", -1, 1, -1)


def test_kendall_scores_leads_and_yardsticks_match_scipy():
    runs = study()
    table, first, second = ranked(runs, score="kendall"), runs[:27], runs[27:]
    baseline = table.loc["weight_correlation"]
    expected = baseline.sign * stats.kendalltau(second[baseline.variant], second.gap).statistic
    assert baseline.score == pytest.approx(expected)
    assert baseline.score_low < expected < baseline.score_high
    assert table.index[0] == "alignment"
    assert table.lead.alignment == pytest.approx(1 - expected)
    assert table.lead_low.alignment == pytest.approx(1 - baseline.score_high)
    repeat = stats.kendalltau(first.gap, second.gap).statistic
    assert table.score.first_seed == pytest.approx(repeat)


def test_networks_that_miss_the_loss_are_left_out():
    runs = study()
    worst = runs.groupby("seed").gap.idxmax()
    runs.loc[worst, ["reached", "alignment_last"]] = False, 99.0
    assert ranked(runs).score.alignment == 1
    assert ranked(runs.assign(reached=True)).score.alignment < 1


def test_the_readers_measure_joins_records_made_without_it():
    runs = study()
    again = runs.assign(own_mine=3 * runs.gap)
    assert ranked(pd.concat([runs, again])).score.own_mine == 1
    with pytest.raises(ValueError, match="several values of own_mine"):
        ranked(pd.concat([again, again.assign(own_mine=0.0)]))


def test_an_edited_measure_is_ranked_as_its_code_now_stands(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    versions = []
    for day, sign in enumerate((1, -1)):
        (tmp_path / "edited.py").write_text(f"sign = {sign}")
        code = {"measure": "edited:f", "code:measure": _plugins.fingerprint("edited:f")}
        versions.append(study().assign(own_f=sign * study().gap, finished=day, **code))
    for source, sign in (("sign = -1", -1), ("sign = 1", 1), ("not yet run", -1)):
        (tmp_path / "edited.py").write_text(source)
        assert ranked(pd.concat(versions), columns=["own_f"]).sign.own_f == sign


def test_a_setting_may_be_a_list():
    runs = study()
    listed = runs.assign(width=[[8 * w] * (w + 1) for w in runs.width])
    assert ranked(listed).score.to_dict() == pytest.approx(ranked(runs).score.to_dict())


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda runs: runs.loc[[0] * 10_001].assign(lr=range(10_001)), {}, "At most 10,000"),
        (lambda runs: runs[:28], {}, "two or more networks of each seed"),
        (lambda runs: runs.assign(reached=False), {}, "two or more networks of each seed"),
        (lambda runs: runs.assign(lr=0), {}, "another setting varies"),
        (lambda runs: runs.drop(columns="seed"), {}, "needs a seed"),
        (lambda runs: runs.drop(columns="lr"), {}, "axes must name"),
        (lambda runs: runs[["seed", "gap", *AXES]], {}, "in columns="),
        (lambda runs: runs.assign(mine="1,5"), {"columns": ["mine"]}, "'mine' must hold numbers"),
        (lambda runs: runs, {"columns": ["tua_mean"]}, "Did you mean 'tau_mean'"),
        (lambda runs: runs, {"baseline": "nothing"}, "Unknown baseline"),
        (lambda runs: runs, {"outcome": "gapp"}, "Did you mean 'gap'"),
        (lambda runs: runs, {"score": "spearman"}, "Unknown score"),
    ],
)
def test_bad_studies_are_named(change, options, message):
    with pytest.raises(ValueError, match=message):
        ranked(change(study()), **options)


def mine(seeds):
    """A reader's table, in no order, with settings of several types."""
    rng = np.random.default_rng(1)
    cells = product(range(seeds), [2, 3, 4], ["thin", "wide"], [0.1, None])
    table = pd.DataFrame(cells, columns=["seed", *AXES])
    table["gap"] = 3 * table.depth + 4 * rng.normal(size=len(table))
    table["flat"] = -table.gap + 3 * rng.normal(size=len(table))
    return table.sample(frac=1, random_state=0)


def test_any_table_with_more_seeds_is_scored_on_all_but_the_lowest():
    table = mine(4)
    found = ranked(table, columns=["flat", "depth"], score="kendall", baseline="depth")
    taus = [stats.kendalltau(each.flat, each.gap).statistic for _, each in table.groupby("seed")]
    assert set(found.index) == {"flat", "depth", "first_seed"}
    assert found.sign.flat == -1 and found.chosen_on.flat == pytest.approx(-taus[0])
    assert found.score.flat == pytest.approx(-np.mean(taus[1:]))
    assert found.lead.flat == pytest.approx(found.score.flat - found.score.depth)


def test_copies_of_a_seed_do_not_narrow_the_interval():
    table = mine(2)
    copied = pd.concat([table, table[table.seed == 1].assign(seed=2)])
    twice, once = (ranked(each, columns=["flat"]).loc["flat"] for each in (copied, table))
    assert (twice.score_low, twice.score_high) == pytest.approx((once.score_low, once.score_high))


def test_one_seed_chooses_nothing():
    table = mine(1).assign(flat=lambda each: 0.3 * each.flat - each.gap)
    found = ranked(table, columns=["depth", "flat"], score="kendall")
    assert list(found.index) == ["flat", "depth"] and found.chosen_on.isna().all()
    assert found.score.flat == pytest.approx(stats.kendalltau(table.flat, table.gap).statistic)


def test_three_networks_get_a_warning_and_no_interval():
    table = pd.DataFrame({"seed": [0] * 3 + [1] * 3, "name": [*"abcabc"], "gap": range(6)})
    with pytest.warns(UserWarning, match="at most 3 cells"):
        found = measures.rank(table.assign(m=table.gap), axes=["name"], columns=["m"])
    assert (found.score == 1).all() and found[["score_low", "score_high"]].isna().all(axis=None)


@pytest.mark.parametrize("test_size", [None, 100_000])
def test_sign_errors_follow_their_definition(test_size):
    table = mine(6)
    cells = dict(list(table[table.seed > 0].fillna(0).groupby(AXES)))
    rates, enough = [], []
    for (one, first), (other, second) in combinations(cells.items(), 2):
        if sum(a != b for a, b in zip(one, other, strict=True)) == 1:
            gaps = np.subtract.outer(first.gap.to_numpy(), second.gap.to_numpy())
            wrong = gaps * np.subtract.outer(first.flat.to_numpy(), second.flat.to_numpy()) > 0
            weight = np.ones(gaps.shape)
            if test_size:
                chance = 2 * np.exp(-2 * test_size * (abs(gaps) / 100 / 2) ** 2)
                weight = np.maximum(np.maximum(1 - chance, 0) ** 2 - 0.5, 0)
            rates.append(np.average(wrong, weights=weight))
            enough.append(weight.sum() ** 2 / (weight**2).sum() >= 12)
    found = ranked(table, columns=["flat"], test_size=test_size).loc["flat"]
    assert found.sign_error == pytest.approx(np.mean(rates))
    assert found.worst_sign_error == pytest.approx(np.array(rates)[enough].max())
    assert ranked(table[table.seed < 4], columns=["flat"]).worst_sign_error.isna().all()


def test_conditional_information_matches_scikit_learn_over_ordered_pairs():
    table = mine(1).fillna(0)[1:]  # Groups of unequal sizes, which count the same.
    pairs = table.merge(table, how="cross")
    pairs = pairs.assign(g=pairs.gap_x > pairs.gap_y, m=pairs.flat_x > pairs.flat_y)
    scores = []
    for given in combinations(AXES, 2):
        groups = [
            each for _, each in pairs.groupby([a + end for a in given for end in ("_x", "_y")])
        ]
        shared = sum(mutual_info_score(each.g, each.m) for each in groups)
        scores.append(shared / sum(stats.entropy(each.g.value_counts()) for each in groups))
    found = ranked(table.assign(same=table.gap), columns=["flat", "same", "depth"])
    assert found.cmi.flat == pytest.approx(min(scores))
    assert (found.cmi.same, found.cmi.depth) == pytest.approx((1, 0))
    assert 0 < found.cmi_chance.flat < 0.5


def test_within_a_setting_nothing_is_compared_across_it():
    cells = [(d, s, a, b) for d in "uv" for s in range(3) for a in range(4) for b in range(3)]
    table = pd.DataFrame(cells, columns=["data", "seed", "a", "b"])
    noise = np.random.default_rng(0).normal(size=(2, len(table)))
    table = table.assign(gap=table.a + noise[0], mine=table.a + noise[1] - 99 * table.data.eq("u"))
    options = {"axes": ["a", "b"], "columns": ["mine"]}
    whole = measures.rank(table, within=["data"], **options).set_index("measure")
    parts = [
        measures.rank(rows, **options).set_index("measure") for _, rows in table.groupby("data")
    ]
    for name in ("score", "sign_error", "cmi"):
        assert whole[name].mine == pytest.approx(np.mean([part[name].mine for part in parts]))
    with pytest.raises(TypeError, match="within must be a list"):
        measures.rank(table, within="data", **options)
