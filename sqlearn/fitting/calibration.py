"""Probabilities for the hypothesis of a learner that gives none.

The boundary stays where the learner put it. The steepness of a sigmoid across a halfspace, and
the flip rate if noise was declared, are those under which the one-coordinate cells are likeliest.
"""

from collections.abc import Sequence

import attrs
import numpy as np

from oracles.arrays import Floats
from oracles.concepts import Concept, Halfspace
from oracles.interface import CellAnswer, CellQuery, Oracle, Partition
from sqlearn.cells.dependence import dependence
from sqlearn.cells.partitions import coordinate_partitions
from sqlearn.cells.score import Effect, Estimate, RiskScore, implied_auc, sigmoid
from sqlearn.data.features import Feature
from sqlearn.fitting.model import summary_nodes
from sqlearn.fitting.options import Options
from sqlearn.learners.likelihood import TableFit

STEEPNESSES = np.geomspace(0.1, 50, 28)  # Log odds for a standard deviation of the margin.
RATES = np.arange(0, 0.495, 0.005)


@attrs.frozen(eq=False)
class Calibrated:
    """What a `LikelihoodFit` reports, without its intervals and its test."""

    score: RiskScore | None
    """None unless the hypothesis is a halfspace."""
    noise: Estimate
    tables: tuple[TableFit, ...]
    auc: float
    prevalence: float
    dependent: tuple[tuple[int, ...], ...]
    goodness: None = None


def calibrate(
    oracle: Oracle, hypothesis: Concept, features: Sequence[Feature], options: Options
) -> Calibrated:
    nodes, partitions = summary_nodes(oracle.inputs), coordinate_partitions(oracle)
    if isinstance(hypothesis, Halfspace):
        margins = hypothesis.margin(nodes.points)
        spread = np.sqrt(nodes.weights @ (margins - nodes.weights @ margins) ** 2)
        scales = STEEPNESSES / (spread if np.ptp(margins) else abs(margins[0]) or 1)
        risks = sigmoid(scales[:, None] * margins)
    else:
        risks = np.asarray(hypothesis.predict(nodes.points), dtype=np.float64)[None]
    fit_rate = options.noise is not None and options.noise_rate is None
    rates = RATES if fit_rate else np.array([options.noise_rate or 0.0])
    answers = oracle.ask([CellQuery(p.focus, p.edges) for p in partitions], strict=False)
    likelihood, cells = np.zeros((len(rates), len(risks))), []
    for partition, answer in zip(partitions, answers, strict=True):
        located = partition.locate(nodes.points[:, partition.focus])
        masses = np.asarray(np.bincount(located, nodes.weights, partition.size), np.float64)
        sums = np.array([np.bincount(located, nodes.weights * r, partition.size) for r in risks])
        means = np.where(masses > 0, sums / np.where(masses > 0, masses, 1), 0.5)
        fitted = np.clip(rates[:, None, None] * (1 - 2 * means) + means, 1e-6, 1 - 1e-6)
        negatives, positives = answer.effective_size * answer.frequencies.T
        likelihood += np.log(fitted) @ positives + np.log1p(-fitted) @ negatives
        cells.append((partition, answer, masses, fitted))
    rate, steepness = np.unravel_index(likelihood.argmax(), likelihood.shape)
    score = None
    if isinstance(hypothesis, Halfspace):
        score = _as_score(hypothesis, float(scales[steepness]), features)
    tables = tuple(_table_fit(p, a, m, fitted[rate, steepness]) for p, a, m, fitted in cells)
    auc, prevalence = implied_auc(risks[steepness], nodes.weights), nodes.weights @ risks[steepness]
    width = len(features)
    tied = dependence(nodes.points, nodes.weights, np.eye(width), np.arange(width)).groups
    return Calibrated(score, Estimate(float(rates[rate])), tables, auc, float(prevalence), tied)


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
