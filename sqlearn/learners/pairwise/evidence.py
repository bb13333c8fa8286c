"""Two ways to weigh two halfspaces against fragments: by likelihood and by means."""

from typing import NamedTuple, TypeAlias

import attrs
import numpy as np

from oracles.arrays import Bools, Floats, Ints
from oracles.concepts import Halfspace
from oracles.distributions import Nodes
from oracles.interface import (
    ROUNDING,
    Answer,
    CellQuery,
    Focus,
    FragmentQuery,
    Oracle,
    Partition,
    cell_queries,
)
from oracles.world import World
from sqlearn.cells.flips import (
    explaining_rates,
    highest_rate,
    likelihood_profile,
    likelihood_terms,
    parabola_profile,
)
from sqlearn.cells.partitions import visible_coordinates
from sqlearn.theory.laws import Laws, observation_laws

Pair: TypeAlias = tuple[Halfspace, ...]

_RATES = 33  # On this grid, the candidates' predictions are compared to choose a tolerance.
_NODES = 2**13
_TAILS = (0, 0.001, 0.01, 0.1)  # Shares that may be clipped from each end of a coordinate.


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
    def slopes(self) -> Floats:
        return self.flipped - self.clean

    @property
    def gap(self) -> float:
        """How far the two predictions stay apart, in their most different entry."""
        rates = np.linspace(0, self.bound, _RATES if self.bound else 1)
        first, second = self.clean[:, None] + rates[:, None] * self.slopes[:, None]
        return float(np.abs(first[:, None] - second).max(axis=2).min())

    @property
    def deciding_tolerance(self) -> float:
        """Under half the gap, with room for the forecast's own error. With no gap, spend little."""
        return self.gap / 3 if self.gap > 2 * self.tolerance + ROUNDING else 1.0

    def allows(self, answer: Answer) -> Bools:
        gaps, slack = np.ravel(answer.value) - self.clean, answer.tolerances.ravel()
        return explaining_rates(gaps, self.slopes, slack + self.tolerance, self.bound).exists


def by_likelihood(oracle: Oracle, pair: Pair) -> Evidence:
    """Section 1.2's test, on cells that keep nearly all that tells the candidates apart."""
    bound, seen = highest_rate(oracle.noise), visible_coordinates(oracle)
    published = tuple(None if (row := oracle.edges(i)) is None else row.tobytes() for i in seen)
    # Trials repeat a comparison, and planning it takes longer than asking.
    laws, forecast, queries = oracle.inputs.remembered(
        (pair, bound, tuple(seen), published), lambda: _round(oracle, pair, seen, bound)
    )
    *answers, decisive = oracle.ask(queries, rounds=1, strict=False)
    terms = map(likelihood_terms, [law.tables for law in laws], answers)
    chances, observed = zip(*terms, strict=True)
    profile = likelihood_profile(np.hstack(chances), np.vstack(observed), bound)
    return Evidence(-profile.losses, forecast.allows(decisive))


def _round(
    oracle: Oracle, pair: Pair, seen: list[int], bound: float
) -> tuple[tuple[Laws, ...], _Forecast, list[CellQuery]]:
    """Each coordinate's laws, the forecast for the last query, and all the queries."""
    laws, intervals = zip(*(_plan(oracle, pair, i) for i in seen), strict=True)
    # A tolerance holds cell by cell, so it takes one wide cell to rule a candidate out.
    interval = max(intervals, key=lambda law: _Forecast.of_cells(law, bound).gap)
    forecast = _Forecast.of_cells(interval, bound)
    partitions = [law.partition for law in (*laws, interval)]
    tolerance = forecast.deciding_tolerance
    return laws, forecast, cell_queries(partitions, tolerance)


def _plan(oracle: Oracle, pair: Pair, coordinate: int) -> tuple[Laws, Laws]:
    """The laws on fine cells and on the most telling interval."""
    focus, (first, second) = (coordinate,), (World(oracle.inputs, each) for each in pair)
    if (published := oracle.edges(coordinate)) is None:
        laws = observation_laws(first, second, coordinate)
    else:
        laws = Laws.on(Partition(focus, [published]), first, second)
    lead = np.cumsum(np.append(0, laws.tables[0, :, 1] - laws.tables[1, :, 1]))
    ends = np.r_[-np.inf, laws.partition.edges[0], np.inf][[lead.argmin(), lead.argmax()]]
    return laws, Laws.on(Partition(focus, [np.unique(ends[np.isfinite(ends)])]), first, second)


def by_means(oracle: Oracle, pair: Pair) -> Evidence:
    """Theorem 10's test: one mean, which the two candidates predict with opposite signs."""
    inputs, bound = oracle.inputs, highest_rate(oracle.noise)
    nodes = inputs.nodes(_NODES)

    def signal_over_range(contrast: _Contrast) -> float:
        means = nodes.weights @ contrast.under_each(nodes.points)
        return _Forecast.of_means(means, 0, bound).gap / contrast.bounds[1]

    # Clipping narrows the query's range, but may cut off where the candidates differ.
    shares = [(tail, 1 - tail) for tail in _TAILS]
    boxes = np.quantile(nodes.points, shares, axis=0, weights=nodes.weights, method="inverted_cdf")
    contrast = max((_Contrast.between(pair, nodes, *box) for box in boxes), key=signal_over_range)
    expected = inputs.expect(contrast.under_each, bounds=contrast.bounds)
    aim = np.ptp(expected.value) * (1 - 2 * bound) / 20
    if ROUNDING < aim < expected.tolerance:
        expected = inputs.expect(contrast.under_each, bounds=contrast.bounds, tolerance=aim)
    forecast = _Forecast.of_means(expected.value, expected.tolerance, bound)
    query = FragmentQuery(contrast.signed, None, forecast.deciding_tolerance, contrast.bounds)
    [answer] = oracle.ask([query], strict=False)
    gaps, slopes = answer.value - expected.value, forecast.slopes[:, 0]
    profile = parabola_profile(gaps**2, -2 * gaps * slopes, slopes**2, bound)
    return Evidence(-profile.losses, forecast.allows(answer))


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
    def between(cls, pair: Pair, nodes: Nodes, low: Floats, high: Floats) -> "_Contrast":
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
