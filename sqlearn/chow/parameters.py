"""The inverse Chow problem: the threshold function that has given Chow parameters."""

import attrs
import numpy as np
from numpy.typing import ArrayLike

from oracles.arrays import frozen_floats
from oracles.concepts import Halfspace
from sqlearn.chow.counting import MAX_MEMBERS
from sqlearn.chow.inversion import nearest_game


@attrs.frozen
class ChowHalfspace(Halfspace):
    """A halfspace on x in {-1, +1}^n with whole-number weights, and no x on its boundary."""

    distance: float = attrs.field(kw_only=True)
    """The Euclidean distance from its Chow parameters to those asked for."""


def from_chow(chow: ArrayLike) -> ChowHalfspace:
    """The threshold function f with ``chow`` = [E f, E f x_1, ..., E f x_n].

    Here f and x take values in {-1, +1}, and x is uniform. The result predicts 1 where f = +1.

    Guarantee
        ``distance`` is counted, not sampled. If it is 0, the result is the only Boolean function
        with these parameters, by Chow's theorem. Otherwise it is the nearest function that the
        search met, which need not be the nearest of all.

    Cost
        O(n^2) cuts. Each counts in O(2^(n/2)) steps up to 34 inputs, and beyond that rounds the
        weights to a sum of at most 2^21. Inputs of equal influence share one unknown.
    """
    chow = frozen_floats(chow, "chow", ndim=1)
    if not 1 <= len(chow) <= MAX_MEMBERS + 1:
        raise ValueError(
            f"chow has {len(chow):,} values, but must hold E f and then one value for each "
            f"of at most {MAX_MEMBERS} inputs."
        )
    if np.abs(chow).max() > 2:  # Leaves room for the error of an estimate.
        raise ValueError(
            f"chow holds {chow[np.abs(chow).argmax()]:g}, but Chow parameters are means in "
            "[-1, 1]. Divide sums over the cube by 2^n, or give swings to from_swings."
        )
    game = nearest_game(np.abs(chow[1:]), chow[0])
    signs = np.where(chow < 0, -1, 1)
    signs[0] = 1
    return ChowHalfspace(
        (game.weights * signs[1:]).astype(np.float64),
        2 * game.quota - 1 - game.weights.sum(),
        distance=float(np.linalg.norm(game.chow * signs - chow)),
    )
