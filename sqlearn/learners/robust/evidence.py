"""What the labels say about their own noise, given a fitted rule."""

import math

import attrs
import numpy as np
from scipy.special import betaincinv, chdtri

from oracles.arrays import Floats
from sqlearn.learners.robust import statistics
from sqlearn.learners.robust.parameters import Rule
from sqlearn.learners.robust.rounds import Rounds

FALSE_ALARM = 1e-3
_SOFTENING = 0.5
_CLUSTER_STEPS = 8
_FADED = 1 / 12  # Of a label's whole pull.
_BEYOND = 2.5
_FEWEST_PULLING = 15  # Rows' worth of doubt.
_TIGHT = 0.015  # Of the reach: a quarter of a typical row's length.
_WIDEST_HOLE = 0.04  # Likewise. Other rows near a cluster inflate its spread.


@attrs.frozen
class Contest:
    """Two rules' errors on the observed labels."""

    first: float
    second: float
    deviation: float
    """The standard error of their difference."""
    counted: float
    """The share of rows outside the frame's hole, which are those compared."""


def contest(rounds: Rounds, first: Rule, second: Rule) -> Contest:
    [means] = rounds.ask([rounds.member(statistics.comparison, first, other=second)])
    one, two, apart = means[:3] / max(means[3], 1e-12)
    return Contest(float(one), float(two), math.sqrt(max(apart, 0) / rounds.rows), means[3])


@attrs.frozen
class Trend:
    """How much flip rates vary among rows of one clear class, as standard deviations. Each is
    zero unless it is beyond chance."""

    across: float
    """Along the direction in which they vary most."""
    outward: float
    """With the distance from the centre, if they rise with it."""


def flip_trend(rounds: Rounds, rule: Rule) -> Trend:
    groups = (0, 1) if rule.classes == 2 else (-1,)
    across = outward = total = 0.0
    for means in rounds.ask([rounds.member(statistics.flip_trend, rule, k) for k in groups]):
        share = float(means[-3, -3])
        if share * rounds.rows < 2 * len(means):
            continue
        covariance = means / share - np.outer(means[-3], means[-3]) / share**2
        linear = np.arange(len(means) - 3)
        first = _explained(covariance, linear, share * rounds.rows)
        radial = _explained(covariance, np.array([len(means) - 2]), share * rounds.rows)
        across, total = across + share * first, total + share
        outward += share * radial * (covariance[-2, -1] > 0)
    return Trend(math.sqrt(across / (total or 1)), math.sqrt(outward / (total or 1)))


def _explained(covariance: Floats, columns: np.ndarray, rows: float) -> float:
    """The last column's variance that least squares on ``columns`` explains beyond chance."""
    links, spread = covariance[columns, -1], covariance[np.ix_(columns, columns)]
    slopes, _, rank, _ = np.linalg.lstsq(spread, links, rcond=1e-9)
    explained, chance = float(links @ slopes), float(covariance[-1, -1]) / rows
    if not rank or explained <= chance * chdtri(rank, FALSE_ALARM):
        return 0.0
    return max(explained - chance * int(rank), 0)


def pulling_cluster(rounds: Rounds, rule: Rule) -> tuple[Floats, float] | None:
    """The centre and squared radius of a tight ball that holds much of one label's pull on a
    two-class rule. Each step keeps the rows nearer than average, so a diffuse pull soon fades."""
    reach, sought = rounds.frame.reach, [0, 1]
    balls = np.tile(np.append(0 * rounds.frame.centre, 4 * reach), (2, 1))
    for step in range(_CLUSTER_STEPS):
        # Sharp doubt would draw the later balls off a cluster, toward the rule's worst mistakes.
        scores = rule.scaled(_SOFTENING) if step else rule
        [means] = rounds.ask([rounds.member(statistics.pull, scores, balls=balls)])
        if not step:
            least = np.maximum(means[:, -1] * _FADED, _FEWEST_PULLING / rounds.rows)
        sought = [label for label in sought if means[label, -1] > least[label]]
        for label in sought:
            moments = means[label] / means[label, -1]
            centre = moments[:-2]
            spread = max(moments[-2] - centre @ centre, 1e-6)
            if spread < _TIGHT * reach:
                return centre, min(6 * spread, _WIDEST_HOLE * reach)
            # A cluster draws the first mean away from the frame's centre, and lies beyond it.
            shift = centre * (0 if step else _BEYOND - 1)
            balls[label] = np.append(centre + shift, spread + shift @ shift)
        if not sought:
            break
    return None


def transition_interval(rounds: Rounds, rule: Rule) -> tuple[Floats, Floats]:
    """95% limits on each P(label | true class), from the rows where that class is clearest.

    A floor on the risk looks the same as a tail that the model got wrong, so the likelihood's own
    curvature would be far too sure. Instead, if a share s of those rows belong to other classes
    and a share q have the label, the entry lies between (q - s) / (1 - s) and q / (1 - s). Here s
    is what scores half as sharp would give, and q has Jeffreys' interval.

    Flips near the boundary look the same as classes that overlap. So the limits also take in the
    labels' shares among all the rows that the rule gives to the class.
    """
    classes = rule.classes
    [means] = rounds.ask([rounds.member(statistics.anchors, rule, _SOFTENING)])
    totals = np.maximum(rounds.rows * means.reshape(classes, -1, classes + 1), 0)
    counts, rows = totals[..., :-1], totals[..., :-1].sum(axis=-1, keepdims=True)
    strays = np.minimum((totals[..., -1:] + 1e-9) / (rows + 1e-9), 1 - 1e-9)
    # The level is chosen without a look at the labels.
    best = np.arange(classes), (strays + 1 / np.sqrt(rows + 1e-9)).argmin(axis=1)[:, 0]
    least, most = (betaincinv(counts + 0.5, rows - counts + 0.5, end) for end in (0.025, 0.975))
    least, most = np.where(counts < 0.5, 0, least), np.where(rows - counts < 0.5, 1, most)
    low = np.minimum(((least - strays) / (1 - strays))[best], least[:, 0])
    high = np.maximum((most / (1 - strays))[best], most[:, 0])
    return np.clip(low, 0, 1), np.clip(high, 0, 1)
