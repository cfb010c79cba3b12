import pytest

from xlc_helpers.claims import Claim, Evidence, Outcome, Statement, Verdict

PROVED = Outcome(True, Evidence.PROOF, "proved")
STUCK = Outcome(False, Evidence.PROOF, "did not simplify")
REFUTED = Outcome.at_example(False, "1 > 0")


def claim_with(printed, step=None, repair=None, conclusion=None, **rest):
    def wrap(outcome):
        return outcome and Statement("text", lambda: outcome)

    return Claim(
        name="n", title="t", paper="p", source="s", chapter="c",
        printed=wrap(printed), step=wrap(step), repair=wrap(repair), conclusion=wrap(conclusion),
        **rest,
    )  # fmt: skip


@pytest.mark.parametrize(
    ("printed", "step", "repair", "verdict"),
    [
        (PROVED, None, None, Verdict.HOLDS),
        (PROVED, PROVED, None, Verdict.HOLDS),
        (PROVED, REFUTED, None, Verdict.OTHER_ARGUMENT),
        (REFUTED, None, PROVED, Verdict.REPAIRED),
        (REFUTED, None, REFUTED, Verdict.FAILS),
        (REFUTED, None, STUCK, Verdict.FAILS),
        (REFUTED, None, None, Verdict.FAILS),
        (STUCK, None, PROVED, Verdict.UNSETTLED),
    ],
)
def test_verdict_follows_from_outcomes(printed, step, repair, verdict):
    assert claim_with(printed, step, repair).verify().verdict is verdict


@pytest.mark.parametrize("weakens", [False, True])
@pytest.mark.parametrize(
    ("conclusion", "verdict"),
    [(PROVED, Verdict.REPAIRED), (REFUTED, Verdict.WEAKER), (STUCK, Verdict.UNSETTLED)],
)
def test_the_conclusions_check_decides_whether_a_repair_is_weaker(conclusion, verdict, weakens):
    claim = claim_with(REFUTED, None, PROVED, conclusion, weakens=weakens)
    assert claim.verify().verdict is verdict


def test_weakens_is_read_where_there_is_no_conclusion():
    assert claim_with(REFUTED, None, PROVED, weakens=True).verify().verdict is Verdict.WEAKER


def test_an_example_that_survives_is_only_numerical_evidence():
    assert Outcome.at_example(True, "").evidence is Evidence.NUMERICAL
    with pytest.raises(ValueError, match="cannot support"):
        Outcome(True, Evidence.COUNTEREXAMPLE, "")


def test_markdown_names_each_kind_of_evidence():
    text = claim_with(REFUTED, repair=PROVED).verify().markdown()
    assert "Refuted: counterexample.* 1 > 0" in text
    assert "Confirmed: symbolic proof for all sizes.* proved" in text
