"""The search for whole-number weights and a quota that have given Chow parameters."""

import math
from typing import NamedTuple

import numpy as np

from oracles.arrays import Floats, Ints
from sqlearn.chow.counting import MAX_TABULATED_TOTAL, Assembly
from sqlearn.geometry.chow_cuts import ChowCuts
from sqlearn.geometry.vaidya import Cut, vaidya

ROUNDING = 1e-14
FINENESS = 10


class Game(NamedTuple):
    """Yes wins when its weight reaches the quota. ``chow`` is [E f, E f x_1, ...]."""

    weights: Ints
    quota: int
    chow: Floats


def nearest_game(influences: Floats, mean: float | None) -> Game:
    """The nearest game met while searching for E[f x_i] = ``influences`` >= 0 and E f = ``mean``.

    With no ``mean`` given, it is searched for too, among games with E f >= 0.
    """
    # A threshold function is symmetric in inputs of equal influence, and ignores those of none.
    levels, bloc, sizes = np.unique(influences, return_inverse=True, return_counts=True)
    voting = levels > 0
    search = (_FreeMean if mean is None else _Inversion)(
        Assembly(sizes[voting]), np.append(mean or 0.0, levels[voting])
    )
    best = search.run()
    weights, chow = np.zeros(len(levels), dtype=np.int64), np.zeros(len(levels))
    weights[voting], chow[voting] = best.weights, best.chow[1:]
    return Game(weights[bloc], best.quota, np.append(best.chow[0], chow[bloc]))


class _Inversion:
    """Searches for (bias, one weight a bloc), and remembers the nearest game."""

    def __init__(self, assembly: Assembly, target: Floats) -> None:
        self.assembly, self.target = assembly, target
        self.sizes = np.append(1, assembly.sizes)
        self.cuts = ChowCuts(self.sizes * target)
        self.best = self._game(np.zeros_like(assembly.sizes), 1.0 if target[0] >= 0 else -1.0)

    def run(self) -> Game:
        if len(self.target) > 1:
            vaidya(self._cut, len(self.target))
        return self._simplest()

    def _cut(self, point: Floats) -> Cut | None:
        # Whole-number weights make every count exact, ties included.
        length = self.sizes @ np.abs(point)
        whole = np.rint(point * (self._total() / length if length else 0.0))
        game = self._game(np.abs(whole[1:]).astype(np.int64), whole[0])
        self.best = min(self.best, game, key=self._distance)
        # Two functions' parameters differ by a multiple of 2^(1 - n), so none can be nearer.
        if self._distance(game) < max(2.0**-self.assembly.members, ROUNDING):
            return None
        chow = self.sizes * game.chow
        chow[1:] *= np.sign(whole[1:])
        self.cuts.observe(whole, chow)
        return self._cut_off(point, whole, chow)

    def _total(self) -> float:
        """What the weights are rounded to sum to."""
        most = self.assembly.max_total - self.assembly.members  # Room for rounding up.
        if most > MAX_TABULATED_TOTAL:
            return most
        # A table costs its length, so round only as finely as the distance left can show.
        wanted = FINENESS * self.assembly.members / max(self._distance(self.best), ROUNDING)
        return min(wanted, most)

    def _cut_off(self, point: Floats, whole: Floats, chow: Floats) -> Cut:
        return self.cuts.cut(point, chow)

    def _distance(self, game: Game) -> float:
        return math.sqrt(self.sizes @ (game.chow - self.target) ** 2)

    def _game(self, weights: Ints, bias: float) -> Game:
        """The game of ``weights @ x + bias > 0`` for x in {-1, +1}^n."""
        total = int(weights @ self.assembly.sizes)
        quota = min(max(math.floor((total - bias) / 2) + 1, 0), total + 1)
        winners, swings = self.assembly.count(weights, quota)
        chow = np.append(winners, swings) / 2.0 ** (self.assembly.members - 1)
        chow[0] -= 1
        return Game(weights, quota, chow)

    def _simplest(self) -> Game:
        """The best game again, rounded to the smallest weights that are no further away."""
        weights, quota, _ = self.best
        bias = weights @ self.assembly.sizes + 1 - 2 * quota
        heaviest, largest = weights.max(initial=0), 0
        while largest < heaviest:
            scale = largest / heaviest
            game = self._game(np.rint(weights * scale).astype(np.int64), bias * scale)
            if self._distance(game) <= self._distance(self.best) + ROUNDING / 100:
                return game
            largest += 1 if largest < 128 else largest // 8
        return self.best


class _FreeMean(_Inversion):
    """Threshold functions are the corners of the set of all Chow vectors.

    So the mean sought is the largest that the influences allow. Every query with a positive
    bias bounds it from above, and a cut made with an upper bound keeps every such solution.
    """

    mean = 1.0

    def _cut_off(self, point: Floats, whole: Floats, chow: Floats) -> Cut:
        if whole[0] <= 0:
            return Cut.through_origin(np.eye(len(point))[0], point)
        self.mean = min(self.mean, whole @ (chow - self.cuts.target) / whole[0])
        # A mean below 0 shows that no function has these influences: shrink them instead.
        normal = min(self.cuts.stretch, 1) * self.cuts.target - chow
        normal[0] += max(self.mean, 0)
        return Cut.through_origin(normal, point)

    def _distance(self, game: Game) -> float:
        return math.sqrt(self.sizes[1:] @ (game.chow - self.target)[1:] ** 2)
