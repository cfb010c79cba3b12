"""What is good and bad in a report's tables, and what to try. The thresholds are rules of thumb."""

import math
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import pandas as pd

from xlc_helpers.audit import radii

GOOD, BAD, NEITHER = "What is good", "What is bad, and what to try", "Also worth knowing"
NOTE, WARNING, MASKING = "note", "warning", "masked gradients"
NEAR_CHANCE, WEAK = 0.8, 0.5  # Shares of the errors that a constant answer makes.
HOLDS, FALLS = 0.9, 0.75  # Shares of the correct answers that survive an attack.
FEWEST_RIGHT = 10  # Among fewer correct answers, a loss of one in ten cannot show.
DEAD_SHARE, WIDE_GAP, PARALLEL = 0.25, 10, 0.9
LIMITS = (
    "Errors, attacks and proofs are direct measurements, and hold for data like these. The "
    "measures of weights and features only describe a network. The book ranked them on small MLPs "
    "and CNNs, so a higher or lower value need not mean a better model."
)
Note = tuple[str, str]  # Its kind and its text.
Row = Mapping[Any, Any]
Tables = Mapping[str, pd.DataFrame]


class Finding(NamedTuple):
    verdict: str
    seen: str
    remedy: str = ""


def of_model(tables: Tables, name: str) -> tuple[Row, Tables]:
    """One model's row of ``models``, without its empty cells, and its part of each other table."""
    own = {key: rows for key, t in tables.items() if len(rows := t[t["model"] == name])}
    return own["models"].iloc[0].dropna().to_dict(), own


def findings(model: Row, own: Tables) -> list[Finding]:
    found = [_weights(model)]
    if "risks" in own:
        risks = own["risks"].set_index("measure").to_dict("index")
        found.append(_errors(model, risks["test_risk"]))
        others: list[Finding] = []
        if "robustness" in own:
            masked = "notes" in own and MASKING in set(own["notes"]["kind"])
            others += _attacks(model, own["robustness"].to_dict("records"), masked)
        if "gap" in risks:
            others.append(_gap(risks["gap"], risks["train_risk"]))
        guesses = risks["test_risk"]["value"] >= NEAR_CHANCE * model.get("baseline_risk", math.inf)
        found += map(_no_merit, others) if guesses else others
        if pd.notna(risks["test_risk"].get("bound")):
            found.append(_bounds(risks["test_risk"], own["robustness"].to_dict("records")))
    if "features" in own:
        found.append(_dead(own["features"]))
    if "layers" in own:
        found += _parallel(own["layers"])
    return found


def _no_merit(found: Finding) -> Finding:
    """A constant answer has no gap and survives every attack, so neither speaks for a guesser."""
    if found.verdict != GOOD:
        return found
    return Finding(NEITHER, f"{found.seen} That means little in a model so near chance.")


def opening(tables: Tables) -> dict[str, tuple[str, dict[str, list[Finding]]]]:
    """For each model, the terms that its findings use, and those and its notes by verdict."""
    found = {}
    for name in tables["models"]["model"]:
        model, own = of_model(tables, name)
        notes = own["notes"][["kind", "text"]].to_numpy() if "notes" in own else []
        every = findings(model, own)
        every += [Finding(NEITHER if kind == NOTE else BAD, text) for kind, text in notes]
        groups = {v: [each for each in every if each.verdict == v] for v in (GOOD, BAD, NEITHER)}
        found[name] = _terms(model, own), {v: group for v, group in groups.items() if group}
    return found


def _terms(model: Row, own: Tables) -> str:
    if "risks" not in own:
        return "Only the weights were read. Errors, attacks and features need data."
    said = "Brackets hold 95% intervals, which allow for the luck of the sample."
    if "robustness" not in own:
        return said
    curve = own["robustness"].to_dict("records")
    return f"{radii.meaning(model, curve[0]['norm'], _telling(curve)['eps'])} {said}"


def _interval(row: Row) -> str:
    return f"({row['low']:.1f} to {row['high']:.1f})"


def rounded_up(bound: float) -> str:
    return f"{math.ceil(10 * bound) / 10:.1f}"


def _noun(model: Row) -> str:
    return "examples" if "narrowest" in model else "images"


def _weights(model: Row) -> Finding:
    if not (count := model["n_pairs"]):
        return Finding(NEITHER, "It has no pair of consecutive layers that could be compared.")
    how = ", inferred from names and shapes" if model["pairing"] == "inferred" else ""
    return Finding(
        NEITHER,
        f"It has {count} pair{'s' * (count > 1)} of consecutive layers{how}. The correlation of "
        f"the two layers' weights (τ̂) differs from chance in {model['tau_significant'] or 'none'} "
        "of them. Alignment, whether units with similar incoming weights have similar outgoing "
        f"ones, differs from chance in {model['alignment_significant'] or 'none'}. Neither is good "
        "or bad in itself.",
    )


def _errors(model: Row, test: Row) -> Finding:
    seen = (
        f"It misclassifies {test['value']:.1f}% of {test['n']:,} test {_noun(model)} from "
        f"{model['data']} {_interval(test)}."
    )
    if (constant := model.get("baseline_risk")) is None:
        return Finding(NEITHER, seen)
    seen += f" Always answering the commonest class would misclassify {constant:.1f}%."
    if test["value"] > WEAK * constant:
        if test["value"] >= NEAR_CHANCE * constant:
            seen += (
                f" So it does {'no' if test['high'] >= constant else 'little'} better than chance."
            )
        remedy = (
            "Check that it gets its input as it did in training, and that its outputs are these "
            f"classes in this order: {model['class_order']}; if not, give their order with "
            "--classes. If so, train it longer, or try a larger model."
        )
        return Finding(BAD, seen, remedy)
    if test["high"] >= NEAR_CHANCE * constant:
        return Finding(NEITHER, f"{seen} The sample is too small to show a clear lead.")
    return Finding(GOOD, seen)


def _gap(gap: Row, train: Row) -> Finding:
    seen = (
        f"It misclassifies {train['value']:.1f}% of its training data. The gap, test error less "
        f"training error, is {gap['value']:.1f} percentage points {_interval(gap)}"
    )
    if gap["low"] >= WIDE_GAP:
        remedy = (
            "Check that both splits come from one source and have the same labels. If so, the "
            "model overfits: try more data, augmentation or an earlier stop."
        )
        return Finding(BAD, f"{seen}, which is wide.", remedy)
    if gap["high"] < 0:
        remedy = (
            "Check that the splits are not swapped, and that the model never saw the test data. "
            "They may also just be easier."
        )
        return Finding(BAD, f"{seen}: it does better on the test data.", remedy)
    if gap["high"] < WIDE_GAP:
        return Finding(GOOD, f"{seen}, under the {WIDE_GAP} that would suggest overfitting.")
    return Finding(
        NEITHER,
        f"{seen}. That neither shows nor rules out the {WIDE_GAP} that suggests overfitting.",
    )


def _telling(curve: list[dict[Any, Any]]) -> Row:
    """The first radius at which the accuracy has fallen, or else the largest."""
    return next((r for r in curve[1:] if r["robust"] <= FALLS * curve[0]["robust"]), curve[-1])


def _attacks(model: Row, curve: list[dict[Any, Any]], masked: bool) -> Iterator[Finding]:
    clean, row, last = curve[0], _telling(curve), curve[-1]
    if not clean["robust"]:
        yield Finding(NEITHER, f"None of the {clean['n']:,} to be attacked was classified rightly.")
        return

    def effect(row: Row) -> str:
        said = (
            f"On {row['n']:,} test {_noun(model)}, attacks of {radii.NORM_NAMES[row['norm']]} "
            f"radius {radii.text(row['eps'])} take the accuracy from {clean['accuracy']:.1f}% to "
            f"{row['accuracy']:.1f}% {_interval(row)}."
        )
        said += " Only the quick attacks ran." * (row.get("effort", "quick") == "quick")
        if pd.notna(proved := row.get("certified")):
            return f"{said} For {proved:.1f}% it is proved that no such attack can succeed."
        return f"{said} A stronger attack could only lower it."

    seen = effect(row)
    if row is not last and last["robust"] < row["robust"]:
        seen += f" At radius {radii.text(last['eps'])} the accuracy is {last['accuracy']:.1f}%."
    if masked:
        lower = "far lower"
        remedy = (
            "Attack a copy without the steps that hide its gradient, such as rounding, and try "
            "the results on this model."
        )
        if pd.notna(row.get("certified")):
            lower = "as low as the proved share"
            remedy = "Rely on that share, and look for units that are dead or saturated."
        seen += (
            " Its gradients seem masked: they mislead the attack that follows them (PGD), so the "
            f"true accuracy may be {lower}."
        )
        yield Finding(BAD, seen, remedy)
        return
    if row["robust"] <= FALLS * clean["robust"]:
        remedy = (
            "That is usual for a model with no defence. If such changes can occur, train against "
            'them, as training.fit does with objective="trades" (the book\'s Chapter 2).'
        )
        if 2 * row["eps"] > model.get("class_distance", math.inf):
            remedy = "That is over half the distance between classes, so any model would lose some."
            remedy += " Judge it at a smaller radius." * (row is not curve[1])
        if row is curve[1]:
            remedy += " Give a smaller eps to see where the fall begins."
        yield Finding(BAD, seen, remedy)
    elif row["robust"] < HOLDS * clean["robust"]:
        yield Finding(NEITHER, seen)
    if held := [each for each in curve[1:] if each["robust"] >= HOLDS * clean["robust"]]:
        remedy = "Give a larger eps to see where it falls." if held[-1] is last else ""
        if clean["robust"] < FEWEST_RIGHT:
            yield Finding(NEITHER, f"{effect(held[-1])} That is too few to judge by.", remedy)
        else:
            yield Finding(GOOD, effect(held[-1]), remedy)


def _bounds(test: Row, curve: list[dict[Any, Any]]) -> Finding:
    seen = f"With 95% confidence, its error on new data is at most {rounded_up(test['bound'])}%."
    # The largest radius at which the bound still speaks for most examples, or else the least.
    proved = [row for row in curve if pd.notna(row.get("bound"))]
    for row in ([row for row in proved if row["bound"] < 50] or proved[:1])[-1:]:
        seen += (
            f" Under any attack of L2 radius {radii.text(row['eps'])} it is at most "
            f"{rounded_up(row['bound'])}%, with the same confidence."
        )
    return Finding(
        NEITHER,
        f"{seen} A hold-out bound needs unseen data: it is void if the test data helped to train, "
        "tune or choose the model, and the audit cannot check that.",
    )


def _dead(features: pd.DataFrame) -> Finding:
    shares = features["dead"] / features["channels"]
    worst = features.iloc[int(shares.argmax())]
    if (count := int((shares >= DEAD_SHARE).sum())) == 0:
        return Finding(
            GOOD,
            f"Its units are in use: the share that never varies is {shares.max():.0%} in the worst "
            "layer that was read.",
        )
    others = f" At {count} of {len(features)} places, {DEAD_SHARE:.0%} or more are dead."
    return Finding(
        BAD,
        f"{shares.max():.0%} of the units at {worst['layer']} are dead: {worst['dead']:,} of "
        f"{worst['channels']:,} never varied over {worst['n']:,} test examples."
        + (others if count > 1 else ""),
        "Check the preprocessing, and confirm it on more data. Then try a lower learning rate, "
        "less weight decay or a leaky activation; or prune those units.",
    )


def _parallel(layers: pd.DataFrame) -> Iterator[Finding]:
    # Rows of very few entries are nearly parallel by chance.
    inputs = layers["shape"].map(lambda shape: math.prod(map(int, shape.split(" × ")[1:])))
    outputs = layers["shape"].map(lambda shape: int(shape.split(" × ")[0]))
    # Two logits are trained to be opposite.
    alike = layers[(layers["weight_correlation"] >= PARALLEL) & (inputs >= 4) & (outputs > 2)]
    if len(alike):
        worst = alike.iloc[int(alike["weight_correlation"].argmax())]
        yield Finding(
            BAD,
            f"The units of {worst['layer']} have nearly parallel weights (a mean absolute cosine "
            f"of {worst['weight_correlation']:.2f}, of at most 1), so they compute much the same.",
            "Check that the layer was initialised at random, and try less weight decay. A "
            "narrower layer may do as well.",
        )
