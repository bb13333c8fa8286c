"""How a person randomises one report. Each gives the sum of many reports, in its exact law."""

import functools
import math
from collections.abc import Iterable

import attrs
import numpy as np
from scipy.special import expit, ndtr, ndtri

from oracles.arrays import Floats, Ints
from oracles.backends.private.estimates import Spread
from oracles.backends.private.randomness import Randomness
from oracles.distributions.gaussian import normal_density

MOST_SUBSET_SYMBOLS = 65
"""With more, unary encoding is within 4% of subset selection at epsilon 1, and far quicker."""
_REPORT_GRID = 2.0**-8


@attrs.frozen
class FrequencyMechanism:
    """A person holds one of ``symbols`` and reports a set of them.

    Subset selection (Ye and Barg, 2018) reports a set of fixed size, and is ``exp(epsilon)`` times
    likelier to report each one that holds the truth. Optimised unary encoding (Wang, Blocki, Li and
    Jha, 2017) decides on each symbol independently.
    """

    symbols: int
    epsilon: float

    @property
    def size(self) -> int | None:
        """Of the subset with the least variance; None for unary encoding."""
        return _best_size(self.symbols, self.epsilon)

    @property
    def chances(self) -> tuple[float, float]:
        """That a report holds the person's own symbol, and that it holds any given other."""
        return _chances(self.symbols, self.epsilon, self.size)

    def noise(self, people: int) -> Spread:
        """On the estimated count of a symbol that nobody holds."""
        own, other = self.chances
        scale = math.sqrt(people) / (own - other)
        return Spread(scale * math.sqrt(other * (1 - other)), scale / 2)

    @property
    def holder_variance(self) -> float:
        """What each person who holds a symbol adds to the variance of its estimated count."""
        own, other = self.chances
        return (1 - own - other) / (own - other)

    def estimate(self, counts: Ints, randomness: Randomness) -> Floats:
        """Unbiased for ``counts``, the people who hold each symbol. More take no longer."""
        (own, other), people = self.chances, counts.sum()
        reported = randomness.binomial(counts, own)
        if (size := self.size) is None:
            reported += randomness.binomial(people - counts, other)
        else:
            reported += _others_chosen(reported, counts - reported, size, randomness)
        return np.asarray((reported - people * other) / (own - other))


def _chances(symbols: int, epsilon: float, size: int | None) -> tuple[float, float]:
    if size is None:
        return 0.5, float(expit(-epsilon))
    own = float(expit(epsilon + math.log(size / (symbols - size))))
    return own, (size - own) / (symbols - 1)


@functools.lru_cache
def _best_size(symbols: int, epsilon: float) -> int | None:
    def variance(size: int) -> float:
        own, other = _chances(symbols, epsilon, size)
        return (own * (1 - own) + (symbols - 1) * other * (1 - other)) / (own - other) ** 2

    ideal = symbols * float(expit(-epsilon))
    if symbols > MOST_SUBSET_SYMBOLS and ideal > 1:
        return None
    return min(max(math.floor(ideal), 1), max(math.ceil(ideal), 1), key=variance)


def _others_chosen(truthful: Ints, untruthful: Ints, size: int, randomness: Randomness) -> Ints:
    """How often each symbol fills up a report of someone who holds another.

    Going through the symbols in turn, a person with r places to fill and m symbols still open takes
    the next with chance r / m. People who are alike in both need one binomial draw between them.
    """
    symbols, places = len(truthful), np.arange(size + 1)
    waiting = np.zeros((symbols, size + 1), dtype=np.int64)  # By own symbol, and places to fill.
    waiting[:, -2], waiting[:, -1] = truthful, untruthful
    passed, chosen = np.zeros(size + 1, dtype=np.int64), np.zeros(symbols, dtype=np.int64)
    for symbol in range(symbols):
        groups = np.vstack([passed, waiting[1:]])
        still_open = np.full((len(groups), 1), symbols - symbol - 1)
        still_open[0] += 1
        taken = randomness.binomial(groups, np.minimum(places / still_open, 1))
        chosen[symbol] = taken.sum()
        groups -= taken
        groups[:, :-1] += taken[:, 1:]
        passed, waiting = groups[0] + waiting[0], groups[1:]
    return chosen


@attrs.frozen(slots=False)
class VectorMechanism:
    """PrivUnitG (Asi, Feldman and Talwar, 2022), for vectors of length at most 1.

    A person turns the vector into a unit one with that mean. The report is a standard Gaussian,
    made ``exp(epsilon)`` times likelier where its projection on that direction passes a threshold.
    """

    epsilon: float

    @functools.cached_property
    def threshold(self) -> float:
        """The mean projection is greatest, and the noise least, where it equals the threshold."""
        threshold = 0.0
        for _ in range(100):
            threshold = self._mean_projection(threshold)
        return threshold

    def _mass(self, threshold: float) -> float:
        return float(ndtr(threshold) + math.exp(self.epsilon) * ndtr(-threshold))

    def _mean_projection(self, threshold: float) -> float:
        return float(normal_density(threshold)) * math.expm1(self.epsilon) / self._mass(threshold)

    def noise(self, people: int) -> Spread:
        """On each entry of the estimated sum. A projection is a mixture of truncated Gaussians,
        so Hoeffding's lemma on their means bounds its tails."""
        mean = self._mean_projection(self.threshold)
        farthest = normal_density(self.threshold) / ndtr(-self.threshold)
        scale = math.sqrt(people) / mean
        return Spread(scale * math.hypot(1, mean), scale * math.hypot(1, farthest))

    def projections(self, uniform: Floats) -> Floats:
        """The inverse of their distribution function."""
        mass, uniform = self._mass(self.threshold), np.clip(uniform, 1e-16, 1 - 1e-16)
        low = uniform * mass < ndtr(self.threshold)
        tails = ndtri(np.where(low, uniform, (1 - uniform) * math.exp(-self.epsilon)) * mass)
        return np.asarray(np.where(low, tails, -tails))

    def estimate(self, vectors: Iterable[Floats], entries: int, randomness: Randomness) -> Floats:
        """Unbiased for the sum of ``vectors``, which come a few people at a time."""
        total, across = np.zeros(entries), np.zeros((entries, entries))
        for part in vectors:
            lengths = np.linalg.norm(part, axis=1)
            directions = part / np.maximum(lengths, 1e-100)[:, None]
            directions[lengths < 1e-100] = np.eye(1, entries)
            # One draw picks the sign, and its place within that choice is uniform again.
            turned = randomness.uniform(len(part)) - (kept := (1 + lengths) / 2)
            within = np.abs(turned) / np.where(turned < 0, kept, np.maximum(1 - kept, 1e-100))
            total += (np.where(turned < 0, 1, -1) * self.projections(within)) @ directions
            across += len(part) * np.eye(entries) - directions.T @ directions
        # The reports' parts across their directions are Gaussian, and so is the sum of those.
        variances, axes = np.linalg.eigh(across)
        total += axes @ (np.sqrt(np.maximum(variances, 0)) * randomness.normal(entries))
        # The last bits of a float could tell which vectors were added.
        rounded: Floats = np.round(total / _REPORT_GRID) * _REPORT_GRID + 0.0
        return rounded / self._mean_projection(self.threshold)

    @property
    def rounding(self) -> float:
        return _REPORT_GRID / self._mean_projection(self.threshold)
