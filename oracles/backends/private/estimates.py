"""From a noisy total to an answer. Nothing here sees a row, so nothing here can leak one."""

import math
from collections.abc import Sequence
from typing import Any

import attrs
import numpy as np

from oracles.arrays import Floats
from oracles.backends.private.statistics import BallSum, CellCounts, Statistic
from oracles.interface import Answer, AnyQuery, CellAnswer
from oracles.interface.concentration import gaussian_tail, hoeffding_deviation
from oracles.interface.queries import steps_of
from oracles.noise import Correction

_STEADY = 6.0
"""Deviations that a noisy count of rows may stray before an answer stops using the expected one."""


@attrs.frozen
class Spread:
    """Of the noise on one total."""

    deviation: float
    proxy: float = attrs.field(default=attrs.Factory(lambda s: s.deviation, takes_self=True))
    """The deviation of a Gaussian whose tails bound it."""

    def __truediv__(self, scale: float) -> "Spread":
        return Spread(self.deviation / scale, self.proxy / scale)


@attrs.frozen(eq=False)
class Released:
    """A statistic's noisy total, and the noisy number of rows that showed its focus."""

    total: Floats
    rows: float
    bias: float = 0.0
    """A limit on what rounding or integration did to each entry of the mean."""


@attrs.frozen(eq=False, kw_only=True)
class ReleasePlan:
    """All that is public about one statistic's release, before any row is read."""

    statistic: Statistic
    people: int
    chance: float
    """That a row shows the focus, if none has more gaps than is declared."""
    noise: Spread
    rows_noise: Spread
    delta: float
    log_choices: float = 0.0
    """What earlier answers have revealed of these rows."""
    interval_delta: float | None = None
    """For the bound on all of a coordinate's intervals at once, where rows are used again."""
    inflation: float = 1.0
    """By how much the mechanism multiplies the variance from the draw of rows."""
    bias: float = 0.0

    @property
    def expected(self) -> Released:
        """It gives the tolerance that the answer will have, unless rows show less than declared."""
        return Released(np.zeros(self.statistic.entries), self.people * self.chance)

    def answer(self, released: Released, correction: Correction) -> Answer:
        """The mean is a ratio, since which rows show a focus is private too. Its error is the
        total's noise, less the mean times the noise on the rows, over the noisy rows."""
        statistic, (rows, fewest) = self.statistic, self._rows(released.rows)
        mean = released.total / max(released.rows, self.rows_noise.deviation, 1)
        if isinstance(statistic, CellCounts):
            tolerance = self._error(np.ones(len(mean)), 1.0, fewest) + released.bias
            return self._cells(statistic, mean, tolerance, rows, correction)
        reach = statistic.reach / statistic.radius
        return self._mean(statistic, mean, self._error(reach, 2 * reach, fewest), rows)

    @property
    def _rows_doubt(self) -> float:
        return gaussian_tail(self.delta / 3) * self.rows_noise.proxy

    def _rows(self, noisy: float) -> tuple[float, float]:
        """How many show the focus, and a lower bound. Both are constants while the noisy number
        agrees with the declared design, so that a tolerance does not vary with the data."""
        expected, doubt = self.people * self.chance, self._rows_doubt
        stray = _STEADY * math.sqrt(self.rows_noise.deviation**2 + expected * (1 - self.chance))
        fewest = min(noisy - doubt, max(expected - stray - doubt, expected / 2))
        return max(expected if abs(noisy - expected) <= stray else noisy, 1), fewest

    def _error(self, reach: Floats, width: Any, fewest: float) -> Floats:
        if fewest < 1:
            return np.full(len(reach), math.inf)
        each = self.delta / (3 * len(reach))
        added = gaussian_tail(each) * self.noise.proxy + self._rows_doubt * reach
        drawn = hoeffding_deviation(width, fewest, each, self.log_choices)
        if self.interval_delta is not None:
            drawn = min(drawn, hoeffding_deviation(2, fewest, self.interval_delta))
        return np.asarray(added / fewest + drawn + self.bias)

    def _cells(
        self, counts: CellCounts, mean: Floats, error: Floats, rows: float, correction: Correction
    ) -> CellAnswer:
        shape = (*counts.partition.shape, counts.classes)
        frequencies = mean.reshape(shape)
        value = correction.cells(frequencies)
        tolerance = error.reshape(shape) @ (np.abs(correction.inverse) + 1e-300)
        return CellAnswer(
            np.where(tolerance < 1, value, np.clip(value, 0, 1)),
            np.minimum(tolerance, 1),
            self.people,
            effective_size=rows / self.inflation,
            added_variance=(self.noise.deviation / rows) ** 2,
            frequencies=frequencies,
            correction=correction.undone,
        )

    def _mean(self, ball: BallSum, mean: Floats, error: Floats, rows: float) -> Answer:
        value, tolerance = ball.centre + ball.radius * mean, ball.radius * error
        useless = tolerance >= 2 * ball.reach
        value[useless] = np.clip(value, ball.centre - ball.reach, ball.centre + ball.reach)[useless]
        return Answer(
            value.reshape(ball.shape),
            np.minimum(tolerance, 2 * ball.reach).reshape(ball.shape),
            self.people,
            effective_size=rows,
            # The rows' own variance is private, so this is the most that their range allows.
            sampling=ball.reach**2 * (1 / rows + (self.rows_noise.deviation / rows) ** 2),
            added_variance=(ball.radius * self.noise.deviation / rows) ** 2,
        )


def combined(query: AnyQuery, parts: Sequence[Answer]) -> Answer:
    """From a query's statistics, whose added noise is independent and whose rows may not be."""
    if isinstance(parts[0], CellAnswer) and (steps := steps_of(query)):
        return steps.from_cells(parts[0])
    if len(parts) == 1:
        return parts[0]
    return Answer(
        np.mean([part.value for part in parts], axis=0),
        np.mean([part.tolerances for part in parts], axis=0),
        max(part.samples for part in parts),
        effective_size=min(part.effective_size for part in parts),
        sampling=np.mean([np.asarray(part.sampling) for part in parts], axis=0),
        added_variance=sum(part.added_variance or 0 for part in parts) / len(parts) ** 2,
    )
