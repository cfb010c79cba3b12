import numpy as np
import pandas as pd
import pytest

from xlc_helpers.audit.advice import unusual
from xlc_helpers.audit.findings import radius
from xlc_helpers.audit.latex import tabular


def seen(name, **columns):
    tables = {"models": pd.DataFrame({"model": ["m", "other"]})}
    found = unusual(tables | {name: pd.DataFrame(columns).assign(model="m")})
    assert found["other"] == []
    return " ".join(advice.seen for advice in found["m"])


def test_each_check_speaks_only_past_its_threshold():
    taps = {"layer": ["a", "b"], "channels": [1000, 100], "n": 500}
    assert seen("features", dead=[249, 24], **taps) == ""
    assert "86% of the units at b" in seen("features", dead=[250, 86], **taps)
    assert "2 of 2 taps" in seen("features", dead=[250, 86], **taps)
    gap = {"measure": ["gap"], "value": [12.0]}
    assert seen("risks", low=9, high=15, **gap) == ""
    assert "12.0 points above" in seen("risks", low=10, high=14, **gap)
    assert "3.0 points below" in seen("risks", measure=["gap"], value=-3, low=-5, high=-1)
    layers = {"layer": [*"abc"], "shape": ["8 × 1", "2 × 9", "8 × 2 × 3"]}
    assert seen("layers", weight_correlation=[1, 1, 0.8], **layers) == ""
    assert "units of c" in seen("layers", weight_correlation=[1, 1, 0.95], **layers)
    for robust, text in (([90, 9, 0], "radius, 0.1,"), ([90, 90, 90], "even at the radius 0.3")):
        assert text in seen("robustness", eps=[0, 0.1, 0.3], robust=robust, accuracy=robust)
    for robust in ([90, 50, 0], [0, 0, 0]):
        assert seen("robustness", eps=[0, 0.1, 0.3], robust=robust, accuracy=robust) == ""


@pytest.mark.parametrize("text", ["0", "0.3", "0.1", "0.031", "2", "8/255", "0.5/255", "0.25/255"])
def test_a_radius_is_printed_as_it_was_given(text):
    top, _, bottom = text.partition("/")
    eps = float(top) / float(bottom or 1)
    assert radius(eps) == radius(float(f"{eps:.7g}")) == text  # Records keep seven digits.


def test_a_table_in_latex():
    names = ["[a]_b & 5%--$", "\\input{x}\n\n<#^~>"]
    table = pd.DataFrame({"model": names, "n_all": [12345, 2], "p": [-1.23456e-7, np.nan]})
    assert tabular(table, several=True).splitlines()[1:] == [
        r"\begin{tabular}{lrr}",
        r"\toprule",
        r"model & n all & p \\",
        r"\midrule",
        r"{[}a{]}\_b \& 5\%-{}-\$ & $12345$ & $-1.235 \times 10^{-7}$ \\",
        r"\textbackslash{}input\{x\}  \textless{}\#\textasciicircum{}\textasciitilde{}"
        r"\textgreater{} & $2$ & -- \\",
        r"\bottomrule",
        r"\end{tabular}",
    ]
    assert "model" not in tabular(table, several=False)
