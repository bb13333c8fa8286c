"""Probabilities for the hypothesis of a learner that gives none.

The boundary stays where the learner put it. The steepness of a sigmoid across a halfspace, and
the flip rate if noise was declared, are those under which the one-coordinate cells are likeliest.
"""

from collections.abc import Sequence

import numpy as np

from oracles.arrays import Floats
from oracles.concepts import Concept, Halfspace
from oracles.interface import CellAnswer, CellQuery, Oracle, Partition
from oracles.interface.declarations import flip_rate_pair
from sqlearn.cells.averages import CellAverages
from sqlearn.cells.dependence import dependence
from sqlearn.cells.flips import after_flips, highest_rate, likelihood_profile
from sqlearn.cells.partitions import coordinate_partitions
from sqlearn.cells.score import Effect, Estimate, RiskScore, implied_auc, sigmoid
from sqlearn.data.features import Feature
from sqlearn.fitting.model import summary_nodes
from sqlearn.fitting.options import Options
from sqlearn.learners.likelihood import GoodnessOfFit, LikelihoodFit, TableFit

STEEPNESSES = np.geomspace(0.1, 50, 28)  # Log odds for a standard deviation of the margin.


def calibrate(
    oracle: Oracle, hypothesis: Concept, features: Sequence[Feature], options: Options
) -> LikelihoodFit:
    """It has no intervals and no test. Unless the hypothesis is a halfspace, its score is flat."""
    nodes, partitions = summary_nodes(oracle.inputs), coordinate_partitions(oracle)
    if isinstance(hypothesis, Halfspace):
        margins = hypothesis.margin(nodes.points)
        spread = np.sqrt(nodes.weights @ (margins - nodes.weights @ margins) ** 2)
        scales = STEEPNESSES / (spread if np.ptp(margins) else abs(margins[0]) or 1)
        risks = sigmoid(scales[:, None] * margins)
    else:
        risks = np.asarray(hypothesis.predict(nodes.points), dtype=np.float64)[None]
    answers = oracle.ask([CellQuery(p.focus, p.edges) for p in partitions], strict=False)
    averages = CellAverages.of(nodes.points, nodes.weights, partitions)
    chances = np.clip(averages.means(risks.T, empty=0.5).T, 1e-6, 1 - 1e-6)
    observed = np.concatenate([answer.effective_size * answer.frequencies for answer in answers])
    least = flip_rate_pair(options.noise_rate or 0, "noise_rate")[0]
    most = highest_rate(oracle.noise) if options.noise else least
    losses, rates = likelihood_profile(chances, observed, most, least)
    rate = float(rates[steepness := losses.argmin()])
    width, tied = len(features), tuple[tuple[int, ...], ...]()
    score = RiskScore(0.0, (Effect("linear", (Estimate(0.0),)),) * width)
    if isinstance(hypothesis, Halfspace):
        score = _as_score(hypothesis, float(scales[steepness]), features)
        tied = dependence(nodes.points, nodes.weights, np.eye(width), np.arange(width)).groups
    starts = np.cumsum([partition.size for partition in partitions])[:-1]
    cells = (np.split(a, starts) for a in (averages.masses, after_flips(chances[steepness], rate)))
    return LikelihoodFit(
        hypothesis=score,
        score=score,
        noise=Estimate(rate),
        flips=(Estimate(rate), Estimate(rate)),
        tables=tuple(map(_table_fit, partitions, answers, *cells)),
        goodness=GoodnessOfFit(0.0, 0.0, 1.0),
        auc=implied_auc(risks[steepness], nodes.weights),
        prevalence=float(nodes.weights @ risks[steepness]),
        dependent=tied,
    )


def _as_score(halfspace: Halfspace, scale: float, features: Sequence[Feature]) -> RiskScore:
    effects = []
    for feature, weight in zip(features, (scale * halfspace.weights).tolist(), strict=True):
        if feature.levels:
            steps = (Estimate(0.0), Estimate(weight))[: len(feature.levels)]
            effects.append(Effect("categorical", steps, tuple(feature.level_edges.tolist()), 0))
        else:
            effects.append(Effect("linear", (Estimate(weight),)))
    return RiskScore(-scale * halfspace.threshold, tuple(effects))


def _table_fit(
    partition: Partition, answer: CellAnswer, masses: Floats, fitted: Floats
) -> TableFit:
    shares, positives = answer.frequencies.sum(axis=1), answer.frequencies[:, 1]
    return TableFit(
        partition.focus,
        (tuple(partition.edges[0].tolist()),),
        answer.effective_size,
        tuple(shares.tolist()),
        tuple(
            float(p / share) if share else None for p, share in zip(positives, shares, strict=True)
        ),
        tuple(float(rate) if mass else None for rate, mass in zip(fitted, masses, strict=True)),
        masses=tuple(masses.tolist()),
    )
