"""Two criteria that ask more of a measure than Kendall's tau does."""

import math
from itertools import combinations

import numpy as np
import pandas as pd
from scipy.special import entr

from xlc_helpers.measures.kendall import group_ids, ranks, stacked

LEAST_PAIRS = 12  # Dziugaite et al.'s threshold on an environment's effective number of pairs.


class Criteria:
    """Both, for networks that are compared along the first ``axes`` columns of ``codes`` alone."""

    def __init__(
        self, outcome: np.ndarray, codes: np.ndarray, axes: int, test_size: int | None
    ) -> None:
        ids = group_ids(codes[:, axes:])
        self.blocks = [ids == k for k in np.unique(ids)]
        self.outcome, self.codes = outcome, codes[:, :axes]
        self.errors = [SignErrors(outcome[b], self.codes[b], test_size) for b in self.blocks]

    def of(self, measure: np.ndarray) -> dict[str, float]:
        pairs = zip(self.errors, self.blocks, strict=True)
        found = pd.DataFrame([errors.of(measure[block]) for errors, block in pairs])
        mean, worst = found[0].mean(), found[1].max()
        return {"sign_error": mean, "worst_sign_error": worst, "cmi": self.cmi(measure)}

    def cmi(self, measure: np.ndarray) -> float:
        each = (
            conditional_information(measure[b], self.outcome[b], self.codes[b]) for b in self.blocks
        )
        return pd.Series(each).mean()


class SignErrors:
    """Dziugaite et al.'s sign error, for one outcome on a grid whose settings are ``codes``.

    An environment is two cells that differ in one setting, with every pair of their networks.
    Given ``test_size``, a pair counts as far as Hoeffding's inequality says that its outcomes,
    in points, really differ.
    """

    def __init__(self, outcome: np.ndarray, codes: np.ndarray, test_size: int | None) -> None:
        cells, pairs = group_ids(codes), [np.zeros((2, 0), int)]
        for k in range(codes.shape[1]):
            for rows in stacked(group_ids(np.delete(codes, k, 1))):
                known = ~np.isnan(outcome[rows])
                apart = cells[rows][:, :, None] < cells[rows][:, None]
                group, i, j = np.nonzero(apart & known[:, None] & known[:, :, None])
                pairs.append(np.stack([rows[group, i], rows[group, j]]))
        self.i, self.j = i, j = np.hstack(pairs)
        alone = cells.max() + 1 == len(cells)  # Then each pair is an environment.
        self.places = (
            np.arange(len(i)) if alone else pd.factorize(cells[i] * len(cells) + cells[j])[0]
        )
        self.signs, self.weights = np.sign(ranks(outcome)[i] - ranks(outcome)[j]), np.ones(len(i))
        if test_size is not None:
            doubt = 2 * np.exp(-2 * test_size * ((outcome[i] - outcome[j]) / 200) ** 2)
            self.weights = ((1 - doubt).clip(min=0) ** 2 - 0.5).clip(min=0)

    def of(self, measure: np.ndarray) -> tuple[float, float]:
        """The mean over environments, and the worst among those that have enough pairs."""
        x, known = ranks(measure), ~np.isnan(measure)
        weights = self.weights if known.all() else self.weights * (known[self.i] & known[self.j])
        agree = np.sign(x[self.i] - x[self.j]) * self.signs
        right, total, squares = (np.bincount(self.places, weights * w) for w in (agree, 1, weights))
        used = total > 0
        rates = pd.Series((1 - right[used] / total[used]) / 2)
        enough = total[used] ** 2 / squares[used] > LEAST_PAIRS - 1e-9
        return float(rates.mean()), float(rates[enough].max())


def conditional_information(measure: np.ndarray, outcome: np.ndarray, codes: np.ndarray) -> float:
    """The PGDL competition's score, as a fraction.

    Over ordered pairs of networks, it is the information that the measure's order gives on the
    outcome's, when two settings of both networks are known, over the entropy of the latter. The
    least over every two settings counts. As in the competition's program, each network is paired
    with itself too, and each value of the known settings counts the same, however many pairs have
    it. With fewer than three settings that vary, all but one are known.
    """
    known = ~(np.isnan(measure) | np.isnan(outcome))
    x, y, codes = ranks(measure[known]), ranks(outcome[known]), codes[known]
    varying = [k for k, column in enumerate(codes.T) if len(np.unique(column)) > 1]
    scores = []
    for given in combinations(varying, min(2, len(varying) - 1)) if varying else ():
        by_x, by_y, both = _shares_ahead(x, y, group_ids(codes[:, list(given)]))
        of_outcome, of_measure = _entropy(by_y, 1 - by_y), _entropy(by_x, 1 - by_x)
        joint = _entropy(both, by_x - both, by_y - both, 1 - by_x - by_y + both)
        if of_outcome > 0:
            scores.append((of_outcome + of_measure - joint) / of_outcome)
    return max(0.0, min(scores)) if scores else math.nan


def _shares_ahead(x: np.ndarray, y: np.ndarray, groups: np.ndarray) -> list[np.ndarray]:
    """For every two groups, the share of their pairs whose first is ahead in x, in y, and in both.

    The networks behind each one are held as a set of bits, in which each group has its own words.
    """
    order, sizes = np.argsort(groups, kind="stable"), np.bincount(groups)
    words = -(-sizes // 64)
    first_row, first_word = sizes.cumsum() - sizes, words.cumsum() - words
    bit = np.arange(len(x)) + (64 * first_word - first_row)[groups[order]]

    def behind(ranked: np.ndarray) -> np.ndarray:
        sets = np.zeros((ranked.max() + 2, words.sum()), np.uint64)
        np.add.at(sets, (ranked + 1, bit // 64), np.uint64(1) << (bit % 64).astype(np.uint64))
        return np.bitwise_or.accumulate(sets, out=sets)[ranked]

    a, b = behind(x[order]), behind(y[order])
    counts = (np.add.reduceat(np.bitwise_count(s), first_row, 0, int) for s in (a, b, a & b))
    return [np.add.reduceat(each, first_word, 1) / np.outer(sizes, sizes) for each in counts]


def _entropy(*shares: np.ndarray) -> float:
    return float(sum(entr(share.clip(min=0)).sum() for share in shares))
