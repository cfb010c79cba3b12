from itertools import product

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

from xlc_helpers.studies.prediction import figures, summary
from xlc_helpers.studies.prediction.residuals import residual_correlation


def test_the_scores_along_each_setting_average_to_the_granulated_one(tmp_path):
    rows = pd.DataFrame(
        product("ab", range(3), [1, 2, 3], [0.1, 0.2]), columns=["dataset", "seed", "limit", "lr"]
    )
    rows[["gap", "margin"]] = np.random.default_rng(0).normal(size=(len(rows), 2))
    rows.assign(reached=True, size=rows.dataset.eq("a") + 7).to_csv(tmp_path / summary.TABLE)
    grid = summary.summarise(tmp_path)
    assert (grid.axes, grid.within) == (["lr", "limit"], ["dataset"])
    along = grid.scores("Gap").filter(like="Along").loc["Margin"]
    assert along.mean() == pytest.approx(grid.rankings["Gap"].score.margin)


@pytest.mark.parametrize("by_cell", [False, True])
def test_a_residual_correlation_is_that_of_a_regression(by_cell):
    random, cell = np.random.default_rng(0), np.arange(120) // 3
    noise = random.normal(size=(120, 3)) + random.normal(size=(40, 1))[cell]
    values = pd.DataFrame(noise.cumsum(1), columns=["x", "y", "z"])
    ranks = values.groupby(cell % 2).rank().assign(known=cell if by_cell else cell % 2)
    fit = smf.ols("y ~ x + z + C(known)", ranks).fit()
    found = residual_correlation(values, cell % 2, cell, by_cell=by_cell)
    t = fit.tvalues["x"]
    assert found["score"] == pytest.approx(t / np.sqrt(t**2 + fit.df_resid))
    assert found["score_low"] < found["score"] < found["score_high"]


def test_ranking_keeps_each_measure_on_its_row_in_every_panel():
    table = pd.DataFrame({"score": [0.5, 0.1]}, ["alignment", "own_mine"])
    table = table.assign(score_low=0.0, score_high=1.0)
    left, right = figures.ranking({"a": table, "b": table[::-1]}).axes
    assert [label.get_text() for label in left.get_yticklabels()] == ["Alignment", "own_mine"]
    assert list(right.collections[-1].get_offsets()[:, 0]) == [0.5, 0.1]


def test_calibration_draws_the_share_rejected():
    figure = figures.calibration(pd.DataFrame({"test": [0.1, 0.2, 0.3, 0.9]}))
    assert np.interp(0.5, *figure.axes[0].lines[0].get_data()) == 0.75
