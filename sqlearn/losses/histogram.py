"""Goldberg's estimate of the quadratic loss from predicate queries (section 3.3, corrected)."""

import math
from collections.abc import Sequence
from typing import Any

import attrs
import numpy as np

from oracles.arrays import Floats, Ints, flip_rate, probability
from oracles.concepts import Halfspace
from oracles.interface import (
    Answer,
    CellAnswer,
    Focus,
    FragmentQuery,
    Oracle,
    Partition,
    Query,
    StepFunction,
    Term,
    UnanswerableQuery,
)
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
    partitions: Sequence[Partition],
    chances: Floats,
    noise_rates: Floats,
    *,
    bins: int,
    tolerance: float,
    tables: Sequence[CellAnswer] = (),
) -> Answer:
    """As `histogram_loss`, for each hypothesis and flip rate, in one round.

    ``chances`` is Pr(h = 1 | cell), with a row for each hypothesis. Reading x_i to its cell makes
    each predicate a union of intervals, so counts answer it. The tolerances are those of the
    losses so read: the mean of the predicates' own, and half a bin. An oracle that has spent its
    budget may refuse; its ``tables`` for these cells then stand in.
    """
    levels, ends = _levels(bins), np.cumsum([partition.size for partition in partitions])
    predictions = after_flips(chances[:, :, None, None], noise_rates)
    losses = np.square(predictions - np.array([[0], [1]]))
    functions = [
        StepFunction(partition, each, levels)
        for partition, block in zip(partitions, np.split(losses, ends[:-1], axis=1), strict=True)
        for each in block
    ]
    try:
        answers = list(oracle.ask([Query.of_steps(f, tolerance) for f in functions], strict=False))
    except UnanswerableQuery:
        if not tables:
            raise
        answers = [f.from_cells(tables[i // len(chances)]) for i, f in enumerate(functions)]
    means = [(answer.value.mean(axis=-1), answer.tolerances.mean(axis=-1)) for answer in answers]
    by_coordinate = np.reshape(means, (len(partitions), len(chances), 2, -1))
    value, error = by_coordinate.mean(axis=0).swapaxes(0, 1)
    return Answer(value, error + 0.5 / bins, answers[0].samples)


def _levels(bins: int) -> Floats:
    return (np.arange(bins) + 0.5) / bins


def _query(oracle: Oracle, h: Halfspace, tolerance: float, noise_rate: float) -> FragmentQuery:
    if tolerance < 1 / MAX_BINS:
        raise ValueError(
            f"tolerance={tolerance:.3g} needs more than {MAX_BINS:,} predicates; use cell_loss."
        )
    bins = math.ceil(1 / tolerance)
    levels = _levels(bins)

    def exceeds(focus: Focus, x: Floats, y: Ints) -> Any:
        [rate] = oracle.inputs.positive_given(h.weights, h.threshold, focus[0], x[:, 0]).value
        return np.square(y - after_flips(rate, noise_rate))[:, None] > levels

    foci = [(i,) for i in visible_coordinates(oracle)]
    return FragmentQuery(exceeds, foci, tolerance - 0.5 / bins)


def _from_intervals(oracle: Oracle, terms: Sequence[Term]) -> Answer:
    """Each predicate, averaged over cells. The tolerance is that of the predicates' mean."""
    partitions = coordinate_partitions(oracle, _SPENT_CELLS)
    x = oracle.inputs.sample(_SPENT_POINTS, rng=0)
    queries, coarsening = [], []
    for term, partition in zip(terms, partitions, strict=True):
        averages = CellAverages.of(x, np.ones(len(x)), [partition])
        exceeds = [term(x[:, term.focus], np.full(len(x), label)) for label in (0, 1)]
        means = np.stack([averages.means(each) for each in exceeds], axis=1)
        # Two more entries: the predicates' mean, and the cells that the points did not reach.
        unreached = np.broadcast_to((averages.masses == 0)[:, None], means.shape[:2])
        values = np.dstack([means, means.mean(axis=2), unreached])
        queries.append(Query.of_steps(StepFunction(partition, values)))
        # Within a cell, the label may go with the loss's departure from its mean.
        departures = [averages.deviations(each.mean(axis=1)) for each in exceeds]
        coarsening.append(np.abs(departures).mean())
    parts = [
        Answer(
            answer.value[:-2],
            answer.tolerances[-2:].sum() + answer.value[-1] + within,
            effective_size=answer.effective_size,
        )
        for answer, within in zip(oracle.ask(queries), coarsening, strict=True)
    ]
    mean = weighted_sum(parts, [1 / len(parts)] * len(parts))
    return attrs.evolve(mean, samples=oracle.ledger.samples)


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
