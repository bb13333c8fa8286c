"""When the trials at one rate have settled a verdict.

The exact binomial test of all the trials seldom spends its whole chance of error, since counts are
whole numbers. What it leaves pays for earlier looks, which rank outcomes by the likelihood ratio
that the property tests use. Their threshold is the lowest at which the chance of error, summed
exactly over every sequence of trials, stays within the level.
"""

import bisect
import functools

import attrs
import numpy as np
import scipy

from oracles.arrays import Ints
from sqlearn.experiments.evidence import higher_rates, log_evidence

FIRST_LOOK = 6  # Fewer trials give a median no 95% interval.
_LAST_LOOK = 100  # The sum takes a time that grows as its square.


@attrs.frozen(eq=False)
class StoppingBoundary:
    """A test of "an event has at most this chance in each trial"."""

    needed: Ints
    """After each number of trials from 0 up, the count of events that refutes the claim."""
    size: float
    """The chance that a true claim is ever refuted."""

    def is_crossed(self, events: int, trials: int) -> bool:
        return bool(events >= self.needed[trials])

    def next_chance(self, events: int, trials: int) -> int:
        """The fewest trials in all that could cross it, or else the most that are allowed."""
        reached = events + np.arange(len(self.needed) - trials) >= self.needed[trials:]
        return trials + int(reached.argmax()) if reached.any() else len(self.needed) - 1


@functools.lru_cache(maxsize=64)
def boundary(trials: int, chance: float, level: float) -> StoppingBoundary:
    """More events only hasten a crossing, so the claim's own ``chance`` is the worst case."""
    final = int(scipy.stats.binom.isf(level, trials, chance)) + 1
    last, rates = min(trials - 1, _LAST_LOOK), higher_rates(chance)
    evidence = {
        n: [log_evidence(events, n, chance, rates) for events in range(n + 1)]
        for n in range(FIRST_LOOK, last + 1)
    }

    def with_threshold(threshold: float) -> StoppingBoundary:
        needed = np.full(trials + 1, final)
        needed[: min(FIRST_LOOK, trials)] = trials + 1
        alive, size = np.ones(1), 0.0  # The chance of each count, with no crossing so far.
        for n in range(1, last + 1):
            if n in evidence:
                needed[n] = min(bisect.bisect_left(evidence[n], threshold), final)
            alive = np.convolve(alive, [1 - chance, chance])
            size += alive[needed[n] :].sum()
            alive[needed[n] :] = 0
        rest = scipy.stats.binom.sf(final - 1 - np.arange(len(alive)), trials - last, chance)
        return StoppingBoundary(needed, float(size + alive @ rest))

    thresholds = [*sorted({each for row in evidence.values() for each in row if each > 0}), np.inf]
    lowest = bisect.bisect_left(
        thresholds[:-1], True, key=lambda t: with_threshold(t).size <= level
    )
    return with_threshold(thresholds[lowest])


@attrs.frozen
class StoppingRule:
    """For at most ``trials`` at each of so many ``rates``. `finding` explains the levels."""

    trials: int
    delta: float
    confidence: float
    rates: int

    @property
    def passing(self) -> StoppingBoundary:
        """On the count of successes."""
        return boundary(self.trials, 1 - self.delta, (1 - self.confidence) / 2)

    @property
    def failing(self) -> StoppingBoundary:
        """On the count of misses."""
        return boundary(self.trials, self.delta, (1 - self.confidence) / 2 / self.rates)

    def due(self, successes: int, done: int) -> int:
        """How many trials to have run by the next look: ``done``, once the verdict is settled."""
        return min(
            self.passing.next_chance(successes, done),
            self.failing.next_chance(done - successes, done),
        )
