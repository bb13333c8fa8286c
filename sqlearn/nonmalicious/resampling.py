"""Uniform draws, with replacement, from a sample too large to hold."""

import math
from collections import defaultdict

import numpy as np

from oracles.arrays import Floats, Ints, Seed, whole_number
from sqlearn.nonmalicious.examples import BLOCK_VALUES, ExampleSource, checked_draw


class Resampled:
    """Up to ``draws`` uniform draws from one fixed sample of ``size`` examples of ``source``.

    Give each example of the sample a Poisson clock: the order of the rings is exactly a sequence
    of uniform draws. So an example is fetched when its clock first rings, and is kept only if it
    will ring again before ``draws`` run out. Time advances in slices, each shuffled.
    """

    def __init__(self, source: ExampleSource, size: int, *, draws: int, rng: Seed = None) -> None:
        self._source, self._rng = source, np.random.default_rng(rng)
        self.dimension = source.dimension
        self._unseen, self._left = whole_number(size, "size"), whole_number(draws, "draws")
        rings = min(256 + draws // 200, 1 + BLOCK_VALUES // self.dimension)
        self._duration = rings / size
        # Ten standard deviations to spare: the slices fall short with probability below 1e-20.
        self._slices = math.ceil((draws + 10 * math.sqrt(draws) + 100) / rings)
        self._now = 0
        self._due: dict[int, list[Floats]] = defaultdict(list)
        self._ready: Floats = np.empty((0, self.dimension + 1))

    def draw(self, count: int) -> tuple[Floats, Ints]:
        if count > self._left:
            raise ValueError(f"Only {self._left:,} draws are left, not {count:,}; raise draws.")
        self._left -= count
        while len(self._ready) < count:
            self._ready = np.concatenate([self._ready, self._next_slice()])
        rows, self._ready = self._ready[:count], self._ready[count:]
        return rows[:, :-1], rows[:, -1].astype(np.int64)

    def _next_slice(self) -> Floats:
        """Rows of (x, label), one for each ring."""
        chance = -math.expm1(-self._duration)
        ringing = [self._ready[:0], *self._due.pop(self._now, [])]
        if fresh := int(self._rng.binomial(self._unseen, chance)):
            self._unseen -= fresh
            ringing.append(np.column_stack(checked_draw(self._source, fresh)))
        rows = np.concatenate(ringing)
        self._keep(rows, self._now + self._rng.geometric(chance, len(rows)))
        self._now += 1
        first_ring = -np.log1p(-chance * self._rng.random(len(rows)))
        rings = 1 + self._rng.poisson(np.maximum(self._duration - first_ring, 0))
        return rows.take(self._rng.permutation(np.repeat(np.arange(len(rows)), rings)), axis=0)

    def _keep(self, rows: Floats, next_slice: Ints) -> None:
        again = np.flatnonzero(next_slice < self._slices)
        again = again[np.argsort(next_slice[again])]
        slices, starts = np.unique(next_slice[again], return_index=True)
        for due, chosen in zip(slices.tolist(), np.split(again, starts)[1:], strict=True):
            self._due[due].append(rows[chosen])
