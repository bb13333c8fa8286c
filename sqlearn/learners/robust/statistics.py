"""Every function of a row whose mean the learner asks for. Together they are one query family.

All but those for many classes use plain NumPy arithmetic, which a database can run.
"""

import functools
from collections.abc import Callable
from typing import Any, TypeAlias

import attrs
import numpy as np
from scipy.special import softmax

from oracles.arrays import Floats, Ints, one_hot
from oracles.interface import Outer
from sqlearn.learners.robust.parameters import TRIMMED_AT, Frame, Rule, within
from sqlearn.losses.many_class import flip_information, flip_likelihood, sigmoid_loss
from sqlearn.losses.two_class import FlipLikelihood, SigmoidLoss

LARGEST_VALUE = 1e7
"""Of any statistic: a squared residual is at most 1 / LEAST_FLIP."""
LEADS = (1.0, 2.0, 3.5, 6.0, 10.0, 16.0)
"""Rows are grouped by how far their best score leads the next, in log odds."""


@attrs.frozen(eq=False)
class Setting:
    """One member's parameters."""

    frame: Frame
    rule: Rule
    other: Rule
    """A rule to compare with."""
    option: float
    balls: Floats
    """For each of two labels, a centre in the frame and then a squared radius."""


Statistic: TypeAlias = Callable[[Setting, Floats, Ints], Any]


def _scores(weights: Floats, z: Floats) -> list[Floats]:
    return [z @ row[:-1] + row[-1] for row in weights]


def _ranked(rule: Rule, z: Floats) -> tuple[list[Floats], Floats]:
    """For each class, 1 where it has the best score; and that score's lead over the next."""
    if rule.classes == 2:
        [margins] = _scores(rule.weights, z)
        positive = np.where(margins > 0, 1.0, 0.0)
        return [1 - positive, positive], np.abs(margins)
    scores = z @ rule.weights[:, :-1].T + rule.weights[:, -1]
    best, ordered = scores.argmax(axis=1), np.sort(scores, axis=1)
    return [1.0 * (best == k) for k in range(rule.classes)], ordered[:, -1] - ordered[:, -2]


def _labels(classes: int, y: Ints) -> list[Floats]:
    return [np.where(y == label, 1.0, 0.0) for label in range(classes)]


def _dot(first: list[Floats], second: list[Floats]) -> Any:
    return functools.reduce(np.add, map(np.multiply, first, second))


def _chances(rule: Rule, z: Floats) -> Any:
    """Of each true class, a row for each."""
    if rule.classes == 2:
        risk = 0.5 + 0.5 * np.tanh(0.5 * _scores(rule.weights, z)[0])
        return [1 - risk, risk]
    return softmax(rule.weights[:, :-1] @ z.T + rule.weights[:, -1:], axis=0)


def _gram(z: Floats, root: Floats, *others: Floats) -> Outer:
    """Products of ``root`` times (z, 1), and the others."""
    if isinstance(z, np.ndarray):  # Written in place, which spares a copy of every feature.
        factors = np.empty_like(z, shape=(len(z), z.shape[1] + 1 + len(others)))
        np.multiply(z, root[:, None], out=factors[:, : z.shape[1]])
        for place, column in enumerate([root, *others], z.shape[1]):
            factors[:, place] = column
    else:
        factors = np.column_stack([z * root[:, None], root, *others])
    return Outer(factors, factors)


def label_shares(at: Setting, z: Floats, y: Ints) -> Floats:
    return np.column_stack(_labels(at.rule.classes, y))


def trimmed_moments(at: Setting, z: Floats, y: Ints) -> Floats:
    """For `Frame.trimmed`, and last the log of the squared length."""
    inside = np.where(np.abs(z) <= TRIMMED_AT, 1.0, 0.0)
    kept = inside * z
    return np.column_stack([inside, kept, kept * kept, np.log(at.frame.lengths(z))])


def two_class_loss(at: Setting, z: Floats, y: Ints) -> Outer:
    """Products of the factors for (weights, extras), the residual, the loss and 1. The option
    selects the sigmoid loss."""
    flips = at.rule.transition
    loss = SigmoidLoss() if at.option else FlipLikelihood(flips[0, 1], flips[1, 0])
    rows, share = loss(_scores(at.rule.weights, z)[0], y), np.sqrt(at.frame.weights(z))
    root = rows.root * share
    others = [each * share for each in (*rows.extras, rows.residual, rows.value)]
    return _gram(z, root, *others, share)


def left_out_loss(at: Setting, z: Floats, y: Ints) -> Floats:
    """The two-class loss, once each margin has moved by ``option`` times its slope."""
    flips, [margins] = at.rule.transition, _scores(at.rule.weights, z)
    loss, weights = FlipLikelihood(flips[0, 1], flips[1, 0]), at.frame.weights(z)
    return weights * loss(margins + at.option * weights * loss(margins, y).slope, y).value


def many_class_loss(at: Setting, z: Floats, y: Ints) -> Outer:
    """(slopes, chances, loss, two curvatures) times (z, 1, labels); see `two_class_loss`."""
    chances, classes = _chances(at.rule, z), at.rule.classes
    rows = (
        sigmoid_loss(chances, y) if at.option else flip_likelihood(chances, y, at.rule.transition)
    )
    own, purity = chances[y, np.arange(len(y))], np.square(chances).sum(axis=0)
    left = np.vstack([rows.slopes, chances, rows.value, 2 * own * (own - purity), 1 - purity])
    labels = one_hot(y, classes)
    return Outer((left * at.frame.weights(z)).T, np.column_stack([z, np.ones(len(y)), labels]))


def _information(at: Setting, z: Floats) -> Floats:
    """For each pair of classes in the upper triangle."""
    pairs = np.triu_indices(at.rule.classes)
    return flip_information(_chances(at.rule, z), at.rule.transition, *pairs)


def many_class_curvature(at: Setting, z: Floats, y: Ints) -> Outer:
    """Each pair of classes times each pair of features, both from the upper triangle."""
    columns = np.vstack([z.T, np.ones(len(y))]) * np.sqrt(at.frame.weights(z))
    products = np.concatenate([columns[i:] * columns[i] for i in range(len(columns))])
    return Outer(_information(at, z).T, products.T)


def class_curvature(at: Setting, z: Floats, y: Ints) -> Floats:
    return np.asarray((_information(at, z) * at.frame.weights(z)).T)


def feature_curvature(at: Setting, z: Floats, y: Ints) -> Outer:
    """Products of features, in proportion to the trace of the classes' information."""
    each = np.arange(at.rule.classes)
    trace = flip_information(_chances(at.rule, z), at.rule.transition, each, each).sum(axis=0)
    root = np.sqrt(np.maximum(trace, 0) * at.frame.weights(z))
    return _gram(z, root)


def comparison(at: Setting, z: Floats, y: Ints) -> Any:
    """Whether each of two rules misses the label, and whether the row is outside the hole."""
    labels, counted = _labels(at.rule.classes, y), np.where(at.frame.weights(z) > 0, 1.0, 0.0)
    first, second = (1 - _dot(_ranked(rule, z)[0], labels) for rule in (at.rule, at.other))
    return (
        np.column_stack([first, second, np.abs(first - second), 1 + 0 * first]) * counted[:, None]
    )


def anchors(at: Setting, z: Floats, y: Ints) -> Outer:
    """(best class by least lead) times (labels, doubt). Doubt is the chance of another class, if
    the scores were only ``option`` times as sharp."""
    best, leads = _ranked(at.rule, z)
    doubt = 1 - _dot(best, list(_chances(at.rule.scaled(at.option), z)))
    levels = [np.where(leads >= least, 1.0, 0.0) for least in (0, *LEADS)]
    left = np.column_stack([each * level for each in best for level in levels])
    return Outer(left, np.column_stack([*_labels(at.rule.classes, y), doubt]))


def flip_trend(at: Setting, z: Floats, y: Ints) -> Outer:
    """Products of (z, 1, log length, surplus of flips over the rule's forecast), among rows
    whose class is clear. The option picks one class, or with -1 all."""
    (best, leads), flips = _ranked(at.rule, z), at.rule.transition
    chances = list(_chances(at.rule, z))
    forecasts = [_dot(chances, list(column)) for column in flips.T]
    surplus = _dot(best, forecasts) - _dot(best, _labels(at.rule.classes, y))
    root = np.where(leads > LEADS[1], np.sqrt(at.frame.weights(z)), 0.0)
    if at.option >= 0:
        root = root * best[int(at.option)]
    return _gram(z, root, root * np.log(at.frame.lengths(z)), root * surplus)


def pull(at: Setting, z: Floats, y: Ints) -> Outer:
    """For each of two labels, the pull of its rows within its ball, times (z, squared length, 1).
    A row pulls by the doubt in its label times its length, which is about 1 for a typical row."""
    lengths, reach, chances = at.frame.lengths(z), at.frame.reach, _chances(at.rule, z)
    lever, pulls = 2 * np.sqrt(np.minimum(lengths / reach, 1)), []
    for label, ball in enumerate(at.balls):
        inside = within(z, lengths, ball[:-1], ball[-1])
        pulls.append(np.where(inside & (y == label), lever * chances[1 - label], 0.0))
    squares = np.minimum(lengths - 1, LARGEST_VALUE / 10)
    right = np.column_stack([np.clip(z, -1e3, 1e3), squares, 1 + 0 * squares])
    return Outer(np.stack(pulls, axis=1), right)


_STATISTICS: tuple[Statistic, ...] = (
    label_shares,
    trimmed_moments,
    two_class_loss,
    left_out_loss,
    many_class_loss,
    many_class_curvature,
    class_curvature,
    feature_curvature,
    comparison,
    anchors,
    flip_trend,
    pull,
)


def packed(statistic: Statistic, at: Setting) -> Floats:
    head = [_STATISTICS.index(statistic), at.option]
    return np.concatenate(
        [head, at.rule.vector, at.other.vector, at.balls.ravel(), at.frame.packed()]
    )


@functools.lru_cache(maxsize=4)  # A round evaluates each member on several blocks of rows.
def _unpacked(blank: Rule, numbers: bytes) -> Setting:
    w, size, width = np.frombuffer(numbers), blank.vector.size, blank.weights.shape[1]
    rule, other, balls, frame = np.split(w[2:], np.cumsum([size, size, 2 * width]))
    return Setting(
        Frame.unpacked(frame), blank.at(rule), blank.at(other), float(w[1]), balls.reshape(2, -1)
    )


def evaluated(blank: Rule, w: Floats, x: Floats, y: Ints) -> Any:
    """The family's function, for rules shaped like ``blank``."""
    at = _unpacked(blank, w.tobytes())
    return _STATISTICS[int(w[0])](at, at.frame.standardised(x), y)
