"""Goldberg's estimate of the quadratic loss from predicate queries (section 3.3, corrected)."""

import math
from collections.abc import Sequence
from typing import Any

import attrs
import numpy as np

from oracles.arrays import Floats, Ints, flip_rate, probability
from oracles.concepts import Halfspace
from oracles.interface import Answer, CellQuery, Focus, FragmentQuery, Oracle, Partition, Term
from oracles.interface.answers import weighted_sum
from sqlearn.cells.averages import CellAverages
from sqlearn.cells.flips import after_flips
from sqlearn.cells.partitions import coordinate_partitions, visible_coordinates
from sqlearn.losses.cells import check_hypothesis

MAX_BINS = 10_000
_SPENT_CELLS = 64
_SPENT_POINTS = 4096


@attrs.frozen(eq=False, kw_only=True)
class HistogramLoss(Answer):
    exceedance: Floats
    """For bins of width h, the answered probability that the loss exceeds (k + 1/2) h."""

    @property
    def histogram(self) -> Floats:
        """The probability that the loss rounds to each of 0, h, ..., 1."""
        return -np.diff(self.exceedance, prepend=1, append=0)


def histogram_loss(
    oracle: Oracle, hypothesis: Halfspace, *, tolerance: float, noise_rate: float = 0.0
) -> HistogramLoss:
    """The mean of (label - Pr(h = 1 | x_i))^2 over fragments, the prediction flipped at a rate.

    Guarantee
        The value is within the answer's tolerance of the loss. That is at most ``tolerance``,
        unless the inputs give Pr(h = 1 | x_i) too roughly, or the oracle has no rows left to run
        predicates on, and its free cell queries stand in. A reference table conditions on
        cells, and the loss is then that of the table's own cell frequencies.

    Cost
        One query of about ``1 / tolerance`` predicates, at half the tolerance.

    Proof
        With bins of width h, h times the number of points (k + 1/2) h below the loss is the
        loss rounded to a multiple of h. Rounding costs h / 2, and the answers their tolerance.
    """
    oracle.require_two_classes("histogram_loss")
    check_hypothesis(hypothesis)
    roughness = _roughness(oracle, hypothesis)
    asked = probability(tolerance, "tolerance")
    aim = (asked - roughness if roughness < asked / 2 else asked) * (1 - 1e-9)
    query = _query(oracle, hypothesis, aim, flip_rate(noise_rate, "noise_rate"))
    if not oracle.can_answer(query):
        return _loss(_from_intervals(oracle, query.terms(oracle.dimension)), roughness)
    return _loss(oracle.ask([query])[0], roughness)


def histogram_losses(
    oracle: Oracle,
    hypotheses: Sequence[Halfspace],
    noise_rates: Sequence[float],
    *,
    tolerance: float,
    rounds: int,
) -> list[HistogramLoss]:
    """For each rate and then each hypothesis, in one of ``rounds``. ``tolerance`` is an aim."""
    queries = [_query(oracle, h, tolerance, rate) for rate in noise_rates for h in hypotheses]
    return [_loss(answer, 0) for answer in oracle.ask(queries, rounds=rounds, strict=False)]


def _query(oracle: Oracle, h: Halfspace, tolerance: float, noise_rate: float) -> FragmentQuery:
    if tolerance < 1 / MAX_BINS:
        raise ValueError(
            f"tolerance={tolerance:.3g} needs more than {MAX_BINS:,} predicates; use cell_loss."
        )
    bins = math.ceil(1 / tolerance)
    levels = (np.arange(bins) + 0.5) / bins

    def exceeds(focus: Focus, x: Floats, y: Ints) -> Any:
        [rate] = oracle.inputs.positive_given(h.weights, h.threshold, focus[0], x[:, 0]).value
        return np.square(y - after_flips(rate, noise_rate))[:, None] > levels

    foci = [(i,) for i in visible_coordinates(oracle)]
    return FragmentQuery(exceeds, foci, tolerance - 0.5 / bins)


def _from_intervals(oracle: Oracle, terms: Sequence[Term]) -> Answer:
    """Each predicate, averaged over cells. The tolerance is that of the predicates' mean."""
    partitions = coordinate_partitions(oracle, _SPENT_CELLS)
    cuts = [
        [CellQuery(p.focus, [[e]]) for e in p.edges[0]] or [CellQuery(p.focus, [[]])]
        for p in partitions
    ]
    answers = iter(oracle.ask([query for row in cuts for query in row]))
    points = oracle.inputs.sample(_SPENT_POINTS, rng=0)
    parts = [
        _by_parts(term, partition, points, [next(answers) for _ in row])
        for term, partition, row in zip(terms, partitions, cuts, strict=True)
    ]
    mean = weighted_sum(parts, [1 / len(parts)] * len(parts))
    return attrs.evolve(mean, samples=oracle.ledger.samples)


def _by_parts(term: Term, partition: Partition, x: Floats, splits: Sequence[Answer]) -> Answer:
    """With answers below each edge, the error grows with the loss's variation, not the cells."""
    below = np.diff([answer.value[0] for answer in splits], axis=0, prepend=0)
    observed = np.vstack([below, splits[-1].value[1:]])
    averages = CellAverages.of(x, np.ones(len(x)), [partition])
    value, error = np.zeros(()), np.abs(observed[averages.masses == 0]).sum()
    for label in (0, 1):
        exceeds = term(x[:, term.focus], np.full(len(x), label))
        means = averages.means(exceeds)
        losses, value = means.mean(axis=1), value + observed[:, label] @ means
        error += (np.abs(np.diff(losses)).sum() + 2 * losses[-1]) * max(a.tolerance for a in splits)
        # Within a cell, the label may go with the loss's departure from its mean.
        error += np.abs(averages.deviations(exceeds.mean(axis=1))).mean() / 2
    return Answer(value, error, effective_size=splits[0].effective_size)


def _loss(answer: Answer, roughness: float) -> HistogramLoss:
    return HistogramLoss(
        answer.value.mean(),
        0.5 / len(answer.value) + answer.tolerance + roughness,
        answer.samples,
        effective_size=answer.effective_size,
        exceedance=answer.value,
    )


def _roughness(oracle: Oracle, h: Halfspace) -> float:
    """The loss moves by at most twice the error in Pr(h = 1 | x_i)."""
    inputs = oracle.inputs
    if math.isfinite(inputs.effective_size):
        return 0.0
    nodes = inputs.support
    points = inputs.sample(2048, rng=0) if nodes is None else nodes.points[:1]
    errors = [
        inputs.positive_given(h.weights, h.threshold, coordinate, column).tolerance.mean()
        for coordinate, column in enumerate(points.T)
    ]
    return 2 * float(np.mean(errors))
