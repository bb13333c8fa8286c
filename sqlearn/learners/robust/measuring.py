"""A loss about one rule, read from the means of `statistics`. Totals are over all the rows."""

from collections.abc import Sequence

import attrs
import numpy as np
from scipy.linalg import block_diag

from oracles.arrays import Floats
from oracles.interface import Query
from sqlearn.learners.robust import statistics
from sqlearn.learners.robust.curvature import Curvature, FactoredCurvature, WholeCurvature
from sqlearn.learners.robust.rounds import Rounds
from sqlearn.learners.robust.rule import Rule, off_diagonal

_MOST_WHOLE_PARAMETERS = 450
_CONTRAST = (0.04, 0.5)


@attrs.frozen(eq=False)
class Measurement:
    rule: Rule
    value: float
    gradient: Floats
    curvature: Curvature | None
    contrast: float
    """For the sigmoid loss, its curvature over the logistic loss's: about 1/2 where the labels
    near the boundary are clean, and 0 where they are coin flips."""


def curvature_period(rule: Rule) -> int:
    """For how many steps one curvature serves, given what a new one costs."""
    if rule.classes == 2:
        return 1
    return 3 if _is_small(rule) else 20


def measure(
    rounds: Rounds, rules: Sequence[Rule], *, sigmoid: bool, curved: bool
) -> list[Measurement]:
    """One round. With ``curved``, the first rule gets its curvature."""
    if rules[0].classes == 2:
        answers = rounds.ask([rounds.member(statistics.two_class_loss, r, sigmoid) for r in rules])
        pairs = zip(rules, answers, strict=True)
        return [_two_class(rule, rounds.rows * means, sigmoid) for rule, means in pairs]
    queries = [rounds.member(statistics.many_class_loss, rule, sigmoid) for rule in rules]
    queries += _curvature_queries(rounds, rules[0]) if curved else []
    totals = [rounds.rows * means for means in rounds.ask(queries)]
    return [
        _many_class(rule, totals[index], [] if index else totals[len(rules) :], sigmoid)
        for index, rule in enumerate(rules)
    ]


def _contrast(true: float, logistic: float) -> float:
    return float(np.clip(true / max(logistic, 1e-300), *_CONTRAST))


def _two_class(rule: Rule, totals: Floats, sigmoid: bool) -> Measurement:
    count, contrast = rule.weights.size, 0.5
    gradient, matrix = totals[:-3, -3], totals[:-3, :-3]
    if sigmoid:
        contrast = _contrast(totals[count - 1, count], totals[count - 1, count - 1])
        gradient = np.append(gradient[:count], [0, 0])
        matrix = block_diag(contrast * matrix[:count, :count], np.eye(2))
    curvature = WholeCurvature((matrix + matrix.T) / 2, rule.weights.shape)
    return Measurement(rule, float(totals[-2, -1]), gradient, curvature, contrast)


def _is_small(rule: Rule) -> bool:
    return rule.weights.size + rule.odds.size <= _MOST_WHOLE_PARAMETERS


def _curvature_queries(rounds: Rounds, rule: Rule) -> list[Query]:
    if _is_small(rule):
        return [rounds.member(statistics.many_class_curvature, rule)]
    factors = statistics.class_curvature, statistics.feature_curvature
    return [rounds.member(statistic, rule) for statistic in factors]


def _many_class(rule: Rule, totals: Floats, curved: list[Floats], sigmoid: bool) -> Measurement:
    (classes, width), flips = rule.weights.shape, rule.transition
    value, true, logistic = totals[-3:, width - 1]
    # The examples of each true class that got each label, as the rule would share them out.
    counts = totals[classes : 2 * classes, width:] - totals[:classes, width:]
    expected = np.maximum(counts.sum(axis=1, keepdims=True), 0) * flips
    by_odds = (expected - counts)[off_diagonal(classes)] * (not sigmoid)
    gradient = np.append(totals[:classes, :width], by_odds)
    contrast, curvature = _contrast(true, logistic) if sigmoid else 0.5, None
    if curved:
        odds = np.maximum(expected * (1 - flips), counts / 2)[off_diagonal(classes)]
        curvature = _curvature(rule, curved, odds, contrast if sigmoid else 1)
    return Measurement(rule, float(value), gradient, curvature, contrast)


def _curvature(rule: Rule, totals: list[Floats], odds: Floats, factor: float) -> Curvature:
    classes, width = rule.weights.shape
    if not _is_small(rule):
        return FactoredCurvature(factor * totals[0][_triangle(classes)], totals[1], odds)
    blocks = totals[0][_triangle(classes)[:, None, :, None], _triangle(width)[None, :, None, :]]
    matrix = factor * blocks.reshape(classes * width, -1)
    return WholeCurvature(block_diag(matrix, np.diag(odds)), rule.weights.shape)


def _triangle(size: int) -> np.ndarray:
    """The place of each entry of a symmetric matrix in the list of its upper triangle."""
    places, (rows, columns) = np.zeros((size, size), dtype=np.int64), np.triu_indices(size)
    places[rows, columns] = places[columns, rows] = np.arange(len(rows))
    return places
