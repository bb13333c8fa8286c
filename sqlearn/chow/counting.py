"""Winning coalitions and swings of a weighted vote, counted without listing coalitions."""

import functools
import math
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from oracles.arrays import Ints

Counts: TypeAlias = NDArray[Any]

MAX_MEMBERS = 200
MAX_HALF = 2**17
"""The most turnouts of half the blocs that are listed: 34 members of distinct weights."""
MAX_TOTAL = 2**50
"""Sums of weights up to here are exact in double precision."""
MAX_TABULATED_TOTAL = 2**21
EXACT_IN_DOUBLES = 52


class _Half(NamedTuple):
    blocs: list[int]
    turnouts: Ints
    """One column for each way to choose how many of each bloc vote yes."""
    coalitions: Counts
    """How many coalitions each column stands for."""
    balances: Counts
    """Of those, how many hold a given member of each bloc, less how many do not."""


class Assembly:
    """Voters in blocs of the given sizes; the members of a bloc have equal weight.

    Counts are doubles, exact up to 52 members; ``exact`` makes them Python integers beyond.
    """

    def __init__(self, sizes: Ints, *, exact: bool = False) -> None:
        self.sizes = sizes
        self.members = int(sizes.sum())
        self._dtype = object if exact and self.members > EXACT_IN_DOUBLES else np.float64
        self._blocs: tuple[list[int], list[int]] = ([], [])
        lengths = [1, 1]
        for bloc in np.argsort(-sizes).tolist():
            shorter = lengths[1] < lengths[0]
            self._blocs[shorter].append(bloc)
            lengths[shorter] *= int(sizes[bloc]) + 1
        self._half_length = max(lengths)
        self.max_total = MAX_TOTAL if self._half_length <= MAX_HALF else MAX_TABULATED_TOTAL
        """The largest sum of all members' weights that ``count`` accepts."""

    def count(self, weights: Ints, quota: int) -> tuple[Any, Counts]:
        """How many coalitions reach ``quota``, and the swings of one member of each bloc."""
        total = int(weights @ self.sizes)
        listing_cost = 200 * self._half_length if self._half_length <= MAX_HALF else math.inf
        if listing_cost < self.members * total:
            return self._meet_in_the_middle(weights, quota)
        losers, swings = self._tabulate(weights, min(quota, total + 1 - quota))
        # A coalition wins exactly when its complement loses at the mirrored quota.
        return (losers if 2 * quota > total + 1 else 2**self.members - losers), swings

    def _tabulate(self, weights: Ints, quota: int) -> tuple[Any, Counts]:
        """Count the losing coalitions by weight, in O(members * quota)."""
        swings = np.zeros(len(weights), dtype=self._dtype)
        if quota <= 0:
            return 0, swings
        by_weight = np.zeros(quota, dtype=self._dtype)
        by_weight[0], reach = 1, 1
        for weight in np.sort(np.repeat(weights, self.sizes)).tolist():
            reach = min(reach + weight, quota)
            by_weight[weight:reach] += by_weight[: max(reach - weight, 0)].copy()
        short_by = np.append(np.cumsum(by_weight)[::-1], 0)
        for bloc in np.flatnonzero(weights):
            # Taking one member out again divides by 1 + t^weight: an alternating sum.
            bands = -np.diff(np.append(short_by[:: weights[bloc]], 0))
            swings[bloc] = bands[::2].sum() - bands[1::2].sum()
        return short_by[0], swings

    def _meet_in_the_middle(self, weights: Ints, quota: int) -> tuple[Any, Counts]:
        """Pair each turnout of one half of the blocs with those of the other that it needs."""
        sums = [weights[half.blocs] @ half.turnouts for half in self._halves]
        orders = [np.argsort(-part) for part in sums]
        swings = np.zeros(len(weights), dtype=self._dtype)
        for own, other in ((0, 1), (1, 0)):
            half, ascending = self._halves[own], orders[own][::-1]
            heaviest = np.append(0, np.cumsum(self._halves[other].coalitions[orders[other]]))
            enough = np.searchsorted(
                -sums[other][orders[other]], sums[own][ascending] - quota, side="right"
            )
            partners = np.empty_like(half.coalitions)
            partners[ascending] = heaviest[enough]
            swings[half.blocs] = half.balances @ partners
        return half.coalitions @ partners, swings

    @functools.cached_property
    def _halves(self) -> list[_Half]:
        return [self._half(blocs) for blocs in self._blocs]

    def _half(self, blocs: list[int]) -> _Half:
        sizes = self.sizes[blocs]
        turnouts = np.indices((sizes + 1).tolist()).reshape(len(blocs), int(np.prod(sizes + 1)))
        coalitions = np.ones(turnouts.shape[1], dtype=self._dtype)
        for size, yes in zip(sizes.tolist(), turnouts, strict=True):
            coalitions *= np.array([math.comb(size, k) for k in range(size + 1)], self._dtype)[yes]
        balances = coalitions * (2 * turnouts - sizes[:, None]) // sizes[:, None]
        return _Half(blocs, turnouts, coalitions, balances)
