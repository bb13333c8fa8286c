"""Two ways to weigh two halfspaces against fragments: by likelihood and by means."""

import functools
import math
from typing import NamedTuple, TypeAlias

import attrs
import numpy as np

from oracles.arrays import Bools, Floats, Ints
from oracles.concepts import Halfspace
from oracles.distributions import Distribution, Nodes
from oracles.interface import (
    ROUNDING,
    Answer,
    CellAnswer,
    CellQuery,
    Focus,
    FragmentQuery,
    Oracle,
    Partition,
)
from oracles.world import World
from sqlearn.cells.partitions import visible_coordinates
from sqlearn.learners.flip_rates import noise_bound, some_rate_explains
from sqlearn.theory.laws import Laws, observation_laws

Pair: TypeAlias = tuple[Halfspace, ...]

_RATES = 33  # Tried where the flip rate is unknown.
_NODES = 2**13
_TAILS = (0, 0.001, 0.01, 0.1)  # Shares that may be clipped from each end of a coordinate.
_LEAST_PROBABILITY = 1e-15


class Evidence(NamedTuple):
    """For each candidate: its support (higher is better), and whether it may be the target."""

    scores: Floats
    allowed: Bools


@attrs.frozen(eq=False)
class _Forecast:
    """What each candidate predicts for an answer, as ``[candidate, entry]``."""

    clean: Floats
    flipped: Floats
    """The same with every label flipped; noise at some rate mixes the two."""
    tolerance: float
    bound: float

    @classmethod
    def of_cells(cls, laws: Laws, bound: float) -> "_Forecast":
        clean, flipped = laws.tables.reshape(2, -1), laws.tables[:, :, ::-1].reshape(2, -1)
        return cls(clean, flipped, laws.tolerance, bound)

    @classmethod
    def of_means(cls, means: Floats, tolerance: float, bound: float) -> "_Forecast":
        return cls(means[:, None], -means[:, None], tolerance, bound)

    @property
    def by_rate(self) -> Floats:
        """As ``[candidate, rate, entry]``, on a grid of rates."""
        rates = np.linspace(0, self.bound, _RATES if self.bound else 1)
        return self.clean[:, None] + rates[:, None] * (self.flipped - self.clean)[:, None]

    @property
    def gap(self) -> float:
        """How far the two predictions stay apart, in their most different entry."""
        first, second = self.by_rate
        return float(np.abs(first[:, None] - second).max(axis=2).min())

    @property
    def deciding_tolerance(self) -> float:
        """Under half the gap, with room for the forecast's own error. With no gap, spend little."""
        return self.gap / 3 if self.gap > 2 * self.tolerance + ROUNDING else 1.0

    def allows(self, answer: Answer) -> Bools:
        gaps, slack = np.ravel(answer.value) - self.clean, answer.tolerance + self.tolerance
        return some_rate_explains(gaps, self.flipped - self.clean, slack, self.bound)


def by_likelihood(oracle: Oracle, pair: Pair) -> Evidence:
    """Section 1.2's test, on cells that keep nearly all that tells the candidates apart."""
    seen = visible_coordinates(oracle)
    plans = [_plan(_Comparison(oracle.inputs, pair, i, oracle.edges(i))) for i in seen]
    laws, intervals = zip(*plans, strict=True)
    bound = noise_bound(oracle)
    # A tolerance holds cell by cell, so it takes one wide cell to rule a candidate out.
    interval = max(intervals, key=lambda law: _Forecast.of_cells(law, bound).gap)
    forecast = _Forecast.of_cells(interval, bound)
    tolerance = forecast.deciding_tolerance if math.isinf(oracle.remaining) else None
    partitions = [law.partition for law in (*laws, interval)]
    queries = [CellQuery(p.focus, p.edges, tolerance) for p in partitions]
    *answers, decisive = oracle.ask(queries, strict=False)
    sizes = np.nan_to_num([answer.effective_size for answer in answers], posinf=1)
    likelihoods = [_log_likelihood(*both, bound) for both in zip(laws, answers, strict=True)]
    return Evidence(np.tensordot(sizes, likelihoods, axes=1).max(axis=1), forecast.allows(decisive))


@attrs.frozen
class _Comparison:
    inputs: Distribution = attrs.field(eq=id)
    pair: Pair
    coordinate: int
    published: Floats | None = attrs.field(eq=attrs.cmp_using(eq=np.array_equal), hash=False)


@functools.lru_cache(maxsize=32)
def _plan(comparison: _Comparison) -> tuple[Laws, Laws]:
    """The laws on fine cells and on the most telling interval. Trials repeat a comparison."""
    first, second = (World(comparison.inputs, candidate) for candidate in comparison.pair)
    focus = (comparison.coordinate,)
    if comparison.published is None:
        laws = observation_laws(first, second, comparison.coordinate)
    else:
        laws = Laws.on(Partition(focus, [comparison.published]), first, second)
    lead = np.cumsum(np.append(0, laws.tables[0, :, 1] - laws.tables[1, :, 1]))
    ends = np.r_[-np.inf, laws.partition.edges[0], np.inf][[lead.argmin(), lead.argmax()]]
    return laws, Laws.on(Partition(focus, [np.unique(ends[np.isfinite(ends)])]), first, second)


def _log_likelihood(laws: Laws, answer: CellAnswer, bound: float) -> Floats:
    """For one example, as ``[candidate, rate]``."""
    if answer.correction is not None:
        laws = attrs.evolve(laws, tables=laws.tables @ answer.correction)
    chances = np.maximum(_Forecast.of_cells(laws, bound).by_rate, _LEAST_PROBABILITY)
    return np.asarray(np.log(chances) @ answer.frequencies.ravel())


def by_means(oracle: Oracle, pair: Pair) -> Evidence:
    """Theorem 10's test: one mean, which the two candidates predict with opposite signs."""
    inputs, bound = oracle.inputs, noise_bound(oracle)
    nodes = inputs.nodes(_NODES)

    def signal_over_range(contrast: _Contrast) -> float:
        means = nodes.weights @ contrast.under_each(nodes.points)
        return _Forecast.of_means(means, 0, bound).gap / contrast.bounds[1]

    # Clipping narrows the query's range, but may cut off where the candidates differ.
    contrast = max((_Contrast.between(pair, nodes, tail) for tail in _TAILS), key=signal_over_range)
    expected = inputs.expect(contrast.under_each, bounds=contrast.bounds)
    aim = np.ptp(expected.value) * (1 - 2 * bound) / 20
    if ROUNDING < aim < expected.tolerance:
        expected = inputs.expect(contrast.under_each, bounds=contrast.bounds, tolerance=aim)
    forecast = _Forecast.of_means(expected.value, expected.tolerance, bound)
    query = FragmentQuery(contrast.signed, None, forecast.deciding_tolerance, contrast.bounds)
    [answer] = oracle.ask([query], strict=False)
    misses = np.abs(forecast.by_rate - answer.value).min(axis=(1, 2))
    return Evidence(-misses, forecast.allows(answer))


@attrs.frozen(eq=False)
class _Contrast:
    """The first candidate's margin less the second's, each scaled to a mean size of 1.

    Unclipped and times the label's sign, its mean is positive under the first candidate and
    negative under the second, so that no flip rate can confuse them.
    """

    pair: Pair
    slopes: Floats
    centre: Floats
    level: float
    """The value at the centre."""
    box: Floats
    """The limits to which each coordinate is clipped, so that the query is bounded."""

    @classmethod
    def between(cls, pair: Pair, nodes: Nodes, tail: float) -> "_Contrast":
        low, high = np.quantile(
            nodes.points, [tail, 1 - tail], axis=0, weights=nodes.weights, method="inverted_cdf"
        )
        points, centre = np.clip(nodes.points, low, high), (low + high) / 2
        first, second = (
            np.append(h.weights, h.margin(centre)) / (nodes.weights @ np.abs(h.margin(points)) or 1)
            for h in pair
        )
        contrast = first - second
        return cls(pair, contrast[:-1], centre, contrast[-1], np.column_stack([low, high]))

    @property
    def bounds(self) -> tuple[float, float]:
        reach = max(np.abs(self.part(i, ends)).max() for i, ends in enumerate(self.box)) or 1
        return -reach, reach

    def part(self, coordinate: int, values: Floats) -> Floats:
        """What one coordinate says of the contrast, which is the mean of these parts."""
        centred = np.clip(values, *self.box[coordinate]) - self.centre[coordinate]
        return np.asarray(len(self.slopes) * self.slopes[coordinate] * centred + self.level)

    def signed(self, focus: Focus, x: Floats, y: Ints) -> Floats:
        return (2 * y - 1) * self.part(focus[0], x[:, 0])

    def under_each(self, x: Floats) -> Floats:
        """`signed` on whole rows, as each candidate would label them."""
        values = np.mean([self.part(i, column) for i, column in enumerate(x.T)], axis=0)
        return np.column_stack([(2 * h.predict(x) - 1) * values for h in self.pair])
