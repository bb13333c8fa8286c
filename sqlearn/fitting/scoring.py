"""How well chances match labels, with 95% intervals, from sums of a size that no file changes."""

import math

import attrs
import numpy as np
from scipy.special import entr, expit, logsumexp, stdtrit

from oracles.arrays import Floats, Ints
from sqlearn.cells.ranks import mid_ranks
from sqlearn.cells.score import NORMAL_95, Estimate
from sqlearn.fitting.model import logit
from sqlearn.fitting.shares import share_interval

BINS = 2**16
"""Rows are ranked in bins of asinh(log odds). Up to 32 classes, a bin is 0.0003 wide."""
MOST_BINS = 2**21
GROUPS = 10
LEAST_CHANCE = float(np.finfo(np.float64).eps)  # As scikit-learn's log loss clips.
_REACH = 10.0  # Log odds of 11,000.


@attrs.frozen
class ChanceGroup:
    """About a tenth of the rows, with similar chances of one class."""

    rows: float
    predicted: float
    observed: Estimate


@attrs.frozen
class ClassScores:
    """One class against the rest. A figure that these rows cannot give is None."""

    rows: float
    recall: Estimate | None
    auc: Estimate | None
    observed_over_expected: Estimate | None
    slope: Estimate | None
    """Of the label's log odds on the predicted ones. Under 1, chances are too extreme."""
    groups: tuple[ChanceGroup, ...]


@attrs.frozen
class Scores:
    rows: float
    auc: Estimate | None
    """Of more than two classes, the mean of theirs, with an interval that errs wide."""
    log_loss: Estimate
    error: Estimate
    constant_log_loss: float
    """That of the best prediction that ignores the features."""
    constant_error: float
    classes: tuple[ClassScores, ...]


class ScoreSums:
    def __init__(self, classes: int) -> None:
        self._bins = np.zeros((classes, 3, min(BINS, MOST_BINS // classes)))
        """For each class: the rows, those of the class, and the sum of its chance."""
        self._right, self._losses = np.zeros(classes), np.zeros(2)

    @property
    def rows(self) -> float:
        return float(self._bins[0, 0].sum())

    def add(
        self, y: Ints, chosen: Ints, log_chances: Floats, chances: Floats, counts: Floats
    ) -> None:
        """``log_chances`` rank the rows, since ``chances`` of a sharp model round to ties."""
        classes, _, bins = self._bins.shape
        losses = -np.log(np.maximum(chances[np.arange(len(y)), y], LEAST_CHANCE))
        self._losses += counts @ losses, counts @ losses**2
        self._right += np.bincount(y, counts * (chosen == y), classes)
        for k, log_odds in enumerate(_against_the_rest(log_chances).T):
            places = np.clip((np.arcsinh(log_odds) / _REACH + 1) * bins / 2, 0, bins - 1)
            added = counts, counts * (y == k), counts * chances[:, k]
            self._bins[k] += [np.bincount(places.astype(np.intp), each, bins) for each in added]

    def scores(self) -> Scores:
        """Rows must be independent of each other, and of those that were fitted."""
        rows, each = self.rows, tuple(map(_class_scores, self._bins, self._right))
        shares = np.array([scores.rows for scores in each]) / rows
        aucs = [attrs.astuple(scores.auc) for scores in each if scores.auc]
        return Scores(
            rows,
            Estimate(*np.mean(aucs, axis=0).tolist()) if aucs else None,
            _mean_loss(*(self._losses / rows), rows=rows),
            _share(rows - self._right.sum(), rows),
            float(entr(shares).sum()),
            float(1 - shares.max()),
            each,
        )


def _against_the_rest(log_chances: Floats) -> Floats:
    """Each class's log odds. Only the likeliest can have a chance that rounds to 1."""
    if log_chances.shape[1] == 2:
        return log_chances - log_chances[:, ::-1]
    top = log_chances.argmax(axis=1)[:, None] == np.arange(log_chances.shape[1])
    others = np.where(top, -np.inf, log_chances)
    rest = np.where(top, logsumexp(others, axis=1, keepdims=True), np.log1p(-np.exp(others)))
    return log_chances - rest


def _class_scores(bins: Floats, right: float) -> ClassScores:
    rows, hits, expected = bins[:, bins[0] > 0]
    total, both = float(hits.sum()), 0 < hits.sum() < rows.sum()
    return ClassScores(
        total,
        _share(right, total) if total else None,
        _auc(hits, rows - hits) if both else None,
        _ratio(rows, hits, expected) if both and expected.any() else None,
        _slope(rows, hits, logit(expected / rows)) if both else None,
        _groups(rows, hits, expected),
    )


def _share(successes: float, trials: float) -> Estimate:
    return Estimate(float(successes / trials), *map(float, share_interval(successes, trials)))


def _mean_loss(mean: float, square: float, *, rows: float) -> Estimate:
    """Student's interval on the log scale, since losses have a long upper tail."""
    if rows < 2 or mean <= 0:
        return Estimate(float(mean))
    error = math.sqrt(max(square - mean**2, 0) / (rows - 1))
    return _times_or_over(mean, stdtrit(rows - 1, 0.975) * error / mean)


def _times_or_over(value: float, log_margin: float) -> Estimate:
    return Estimate(*(value * np.exp([0, -log_margin, log_margin])).tolist())


def _auc(positives: Floats, negatives: Floats) -> Estimate:
    """DeLong's variance, on the logit scale. Ties count half."""
    m, n = positives.sum(), negatives.sum()
    beaten = mid_ranks(negatives) / n
    beating = 1 - mid_ranks(positives) / m
    auc = float(positives @ beaten / m)
    if auc in (0, 1):  # So many disjoint pairs all fell one way.
        least = float(0.025 ** (1 / min(m, n)))
        return Estimate(auc, least * auc, 1 - least * (1 - auc))
    if min(m, n) < 2:
        return Estimate(auc, 0.0, 1.0)
    variance = positives @ (beaten - auc) ** 2 / (m * (m - 1))
    variance += negatives @ (beating - auc) ** 2 / (n * (n - 1))
    margin = stdtrit(min(m, n) - 1, 0.975) * math.sqrt(variance) / (auc * (1 - auc))
    return Estimate(auc, *expit(logit(np.array(auc)) + np.array([-margin, margin])).tolist())


def _ratio(rows: Floats, hits: Floats, expected: Floats) -> Estimate:
    """Labels of the class over the sum of its chances, by the delta method."""
    ratio = hits.sum() / expected.sum()
    scaled = ratio * expected / rows
    squares = hits @ (1 - scaled) ** 2 + (rows - hits) @ scaled**2
    return _times_or_over(ratio, NORMAL_95 * math.sqrt(squares) / hits.sum())


def _slope(rows: Floats, hits: Floats, log_odds: Floats) -> Estimate | None:
    """Logistic regression, with a sandwich variance. None if a threshold separates the labels."""
    ours, theirs = log_odds[hits > 0], log_odds[hits < rows]
    if min(theirs.max() - ours.min(), ours.max() - theirs.min()) < 1e-9:
        return None
    design = np.column_stack([np.ones(len(rows)), log_odds - np.average(log_odds, weights=rows)])
    line = np.array([logit(np.array(hits.sum() / rows.sum())), 0])

    def loss(line: Floats) -> float:
        return float(rows @ np.logaddexp(0, design @ line) - hits @ design @ line)

    for _ in range(100):
        fitted = expit(design @ line)
        inverse = np.linalg.pinv((design.T * rows * fitted * (1 - fitted)) @ design)
        step, before = inverse @ (gradient := (hits - rows * fitted) @ design), loss(line)
        if step @ gradient < 1e-12 * rows.sum():
            squares = hits * (1 - fitted) ** 2 + (rows - hits) * fitted**2
            margin = NORMAL_95 * math.sqrt(squares @ (design @ inverse[1]) ** 2)
            return Estimate(*(line[1] + np.array([0, -margin, margin])).tolist())
        while loss(line + step) > before:
            step /= 2
        line = line + step
    return None


def _groups(rows: Floats, hits: Floats, expected: Floats) -> tuple[ChanceGroup, ...]:
    tenth = (mid_ranks(rows) / rows.sum() * GROUPS).astype(np.intp)
    sums = np.array([np.bincount(tenth, each) for each in (rows, hits, expected)]).T.tolist()
    return tuple(ChanceGroup(n, total / n, _share(found, n)) for n, found, total in sums if n)
