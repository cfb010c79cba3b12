"""What is unusual in a report's tables, and what to do about it. Thresholds are rules of thumb."""

import math
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import pandas as pd

from xlc_helpers.audit.findings import radius

DEAD_SHARE, WIDE_GAP, PARALLEL = 0.25, 10, 0.9


class Advice(NamedTuple):
    seen: str
    remedy: str


def unusual(tables: Mapping[str, pd.DataFrame]) -> dict[str, list[Advice]]:
    checks = {"features": _dead, "layers": _parallel, "risks": _gap, "robustness": _radii}
    return {
        model: [
            advice
            for name, check in checks.items()
            if name in tables and len(own := tables[name][tables[name]["model"] == model])
            for advice in check(own)
        ]
        for model in tables["models"]["model"]
    }


def _dead(features: pd.DataFrame) -> Iterator[Advice]:
    shares = features["dead"] / features["channels"]
    if count := int((shares >= DEAD_SHARE).sum()):
        worst = features.iloc[int(shares.argmax())]
        others = f" At {count} of {len(features)} taps, {DEAD_SHARE:.0%} or more are dead."
        yield Advice(
            f"{shares.max():.0%} of the units at {worst['layer']} are dead: {worst['dead']:,} of "
            f"{worst['channels']:,} never varied over {worst['n']:,} test images."
            + (others if count > 1 else ""),
            "Check the preprocessing, and on few images confirm it with more. Then try a lower "
            "learning rate, less weight decay or a leaky activation; or prune those units. They "
            "still enter τ̂ and the other measures of weights.",
        )


def _parallel(layers: pd.DataFrame) -> Iterator[Advice]:
    # Rows of very few entries are nearly parallel by chance.
    inputs = layers["shape"].map(lambda shape: math.prod(map(int, shape.split(" × ")[1:])))
    outputs = layers["shape"].map(lambda shape: int(shape.split(" × ")[0]))
    # Two logits are trained to be opposite.
    alike = layers[(layers["weight_correlation"] >= PARALLEL) & (inputs >= 4) & (outputs > 2)]
    if len(alike):
        worst = alike.iloc[int(alike["weight_correlation"].argmax())]
        yield Advice(
            f"The units of {worst['layer']} have nearly parallel weights (mean absolute cosine "
            f"{worst['weight_correlation']:.2f}), so they compute much the same thing.",
            "Check that the layer was initialised at random, and try less weight decay. A "
            "narrower layer may do as well.",
        )


def _gap(risks: pd.DataFrame) -> Iterator[Advice]:
    for gap in risks[risks["measure"] == "gap"].to_dict("records"):
        if gap["low"] >= WIDE_GAP:
            yield Advice(
                f"The test risk is {gap['value']:.1f} points above the training risk.",
                "Check that both splits come from one source and have the same labels. If so, the "
                "model overfits: try more data, augmentation or an earlier stop.",
            )
        elif gap["high"] < 0:
            yield Advice(
                f"The test risk is {-gap['value']:.1f} points below the training risk.",
                "Check that the splits are not swapped, and that the model never saw the test "
                "images. They may also just be easier.",
            )


def _radii(curve: pd.DataFrame) -> Iterator[Advice]:
    clean, *attacked = curve.to_dict("records")
    least, most = attacked[0], attacked[-1]
    if clean["robust"] and 10 * least["robust"] <= clean["robust"]:
        yield Advice(
            f"The smallest radius, {radius(least['eps'])}, already takes the accuracy from "
            f"{clean['accuracy']:.1f}% to {least['accuracy']:.1f}%.",
            "That is usual without adversarial training. Give a smaller eps to see where it "
            "falls. If such attacks matter to you, train against them, as TRADES does.",
        )
    elif clean["robust"] and most["robust"] == clean["robust"]:
        yield Advice(
            f"No attack changed a correct answer, even at the radius {radius(most['eps'])}.",
            "Give a larger eps before you call the model robust. Radii are measured on pixels "
            "that run from 0 to 1.",
        )
