"""Central differential privacy: whoever holds the rows adds noise to each answer."""

import functools
import math
from collections.abc import Sequence

import attrs
import numpy as np

from oracles.arrays import Floats, Ints
from oracles.backends.blocks import Block
from oracles.backends.counts import CountsOracle
from oracles.backends.private.accountant import count_deviation, privacy_pair, total_rho
from oracles.backends.private.estimates import Released, ReleasePlan, Spread
from oracles.backends.private.randomness import SecureRandomness
from oracles.backends.private.rounds import PrivateRounds
from oracles.backends.private.statistics import BallSum, CellCounts, Statistic, thinned
from oracles.backends.sampled import MAX_DRAWN_ROWS
from oracles.backends.sampling import SamplingOracle
from oracles.interface import Oracle, OracleWrapper

_GRID = 2**24
"""Steps in a ball's radius. Rounding in a sum of floats could let one row move it too far."""


class PrivateOracle(OracleWrapper):
    """The rows of a table, a database, counts or a simulation, behind Gaussian noise.

    Guarantee
        All that it ever returns or raises is (epsilon, delta)-differentially private, for
        ``privacy=(epsilon, delta)``, against replacing one row: its values, gaps and label. The
        number of rows, the reference, ``classes`` and the edges of counts are public. So is
        ``visible``, the most features that a row shows: a row with more loses some at random.

        A query's function is trusted to treat each row by itself, and to keep nothing of it. Its
        values are clipped to their bounds, and a row on which it fails or gives NaN counts as the
        value nearest 0. Running time is not hidden.

    Cost
        Each round reads every row, and spends a part of the privacy. `remaining` is the number of
        rows times the part that is left. Counts are given their noise once, and are then free.
    """

    def __init__(
        self,
        oracle: Oracle,
        *,
        privacy: tuple[float, float],
        visible: int | None = None,
        classes: int | None = None,
    ) -> None:
        self.privacy = privacy_pair(privacy)
        rho = total_rho(*self.privacy)
        if not isinstance(oracle, CountsOracle):
            super().__init__(GaussianRounds(oracle, rho, visible, classes))
        elif visible is None:
            super().__init__(_with_noise(oracle, rho))
        else:
            raise ValueError(f"Counts hold no rows to enforce visible={visible} on; leave it out.")

    def __repr__(self) -> str:
        return f"PrivateOracle(<private rows>, privacy={self.privacy})"


def _with_noise(oracle: CountsOracle, rho: float) -> CountsOracle:
    """Which rows the tables share is private, so a row is taken to be in all of them."""
    tables, randomness = oracle.tables, SecureRandomness()
    deviation = count_deviation(len(tables), rho)
    noisy = [
        attrs.evolve(
            table,
            counts=randomness.noised(np.floor(table.counts).astype(np.int64), deviation),
            added_variance=table.added_variance + deviation**2,
        )
        for table in tables
    ]
    released = CountsOracle(noisy, reference=oracle.inputs, delta=oracle.delta)
    released.noise = oracle.noise
    return released


class GaussianRounds(PrivateRounds):
    """The rounds of a `PrivateOracle` on rows.

    Privacy
        A row that shows a statistic's focus adds either one count, or a vector of length at most
        1 and a count of 1. Replacing it moves the first by a squared length of at most 1 for each
        of the two rows that shows the focus, and the second by twice that. So vectors get twice
        the variance, and a round costs as many tables of counts as one row can show.

    Tolerances
        Later queries may be fitted to the rows, but only through earlier answers. A noisy total
        with range ``r`` and deviation ``s`` multiplies the chance of any later mishap by at most
        ``1 + r / (s sqrt(2 pi))``, the sum over its outcomes of their highest probability.
        Hoeffding's bound is taken at a level smaller by the product of those.
    """

    def __init__(
        self, oracle: Oracle, rho: float, visible: int | None, classes: int | None
    ) -> None:
        super().__init__(oracle, visible, classes)
        assert isinstance(oracle, SamplingOracle)
        if self._simulation is not None and self._size > MAX_DRAWN_ROWS:
            raise ValueError(
                f"samples={self._size:,} is over the {MAX_DRAWN_ROWS:,} rows that a simulation "
                "with central privacy can draw. Give fewer."
            )
        self._rows, self._rho, self._revealed = oracle.hand_over(self._size), rho, 0.0

    @property
    def privacy_noise(self) -> float:
        return (
            math.sqrt(2) * self._deviation(1, self._left) / self._size if self._left else math.inf
        )

    def _deviation(self, tables: int, size: int) -> float:
        return count_deviation(tables, self._rho * size / self._size)

    def _plans(self, statistics: Sequence[Statistic], size: int, delta: float) -> list[ReleasePlan]:
        tables = self._subsets.most_shown(statistic.focus for statistic in statistics)
        deviation, plans = self._deviation(tables, size), []
        for statistic in statistics:
            cells, width = isinstance(statistic, CellCounts), len(statistic.focus)
            noise = deviation * (1 if cells else math.sqrt(2))
            plans.append(
                ReleasePlan(
                    statistic=statistic,
                    people=self._size,
                    chance=self._subsets.chance(width),
                    noise=Spread(noise),
                    rows_noise=Spread(noise * math.sqrt(statistic.entries if cells else 1)),
                    delta=0.9 * delta / len(statistics),
                    log_choices=self._revealed,
                    interval_delta=0.1 * delta / self.dimension if cells and width == 1 else None,
                    bias=0 if cells else 2 / _GRID,
                )
            )
        return plans

    def _release(self, plans: Sequence[ReleasePlan], size: int) -> list[Released]:
        statistics = [plan.statistic for plan in plans]
        summarise = functools.partial(_totals, statistics, self._subsets.visible)
        found = self._rows.total(summarise, [statistic.focus for statistic in statistics])
        releases = []
        for index, plan in enumerate(plans):
            ball = isinstance(plan.statistic, BallSum)
            unit, entries = _GRID if ball else 1, plan.statistic.entries + ball
            total = found[index] if found else np.zeros(entries, dtype=np.int64)
            noisy = self._randomness.noised(total, unit * plan.noise.deviation) / unit
            releases.append(
                Released(noisy[:-1], noisy[-1]) if ball else Released(noisy, noisy.sum())
            )
            spread = plan.noise.deviation * math.sqrt(2 * math.pi)
            self._revealed += entries * math.log1p((1 + ball) * self._size / spread)
        return releases

    def _shared_rows(self, plans: Sequence[ReleasePlan]) -> Floats:
        return self._size * self._subsets.chances([plan.statistic.focus for plan in plans])


def _totals(statistics: Sequence[Statistic], visible: int, block: Block) -> list[Ints]:
    block = thinned(block, visible)
    return [s.total(block) if isinstance(s, CellCounts) else _on_grid(s, block) for s in statistics]


def _on_grid(ball: BallSum, block: Block) -> Ints:
    """The sum of the vectors, and then their number. Rounding toward 0 never lengthens one."""
    total = np.zeros(ball.entries + 1, dtype=np.int64)
    for vectors in ball.vectors(block):
        total[:-1] += (vectors * (_GRID - 1)).astype(np.int64).sum(axis=0)
        total[-1] += len(vectors) * _GRID
    return total
