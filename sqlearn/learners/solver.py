"""Newton's method under inequality constraints. It knows nothing of what it minimises."""

import itertools
from collections.abc import Callable
from typing import Protocol, Self, TypeVar

import numpy as np

from oracles.arrays import Floats

MAX_ITERATIONS = 60
_SHORTEST_STEP = 1e-7


class Expansion(Protocol):
    """An objective about one point. A step changes it by about
    ``step @ precision @ step - 2 * descent @ step``."""

    @property
    def value(self) -> float: ...

    @property
    def resolution(self) -> float:
        """A gain that is too small to matter."""

    def quadratic(self) -> tuple[Floats, Floats]:
        """``precision`` and ``descent``."""

    def constraints(self) -> tuple[Floats, Floats]:
        """``normals`` and ``slack``. To first order, steps need ``normals @ step <= slack``."""

    def trial(self, step: Floats) -> tuple[float, Callable[[], Self]]:
        """The value at the allowed point nearest to this step, and a way to expand there."""


Point = TypeVar("Point", bound=Expansion)


def minimise(here: Point) -> tuple[Point, bool]:
    """The last point reached, and whether it is a minimum."""
    for _ in range(MAX_ITERATIONS):
        precision, descent = here.quadratic()
        step = constrained_step(precision, descent, *here.constraints())
        promised = float(2 * descent @ step - step @ precision @ step)
        if (better := _line_search(here, step, promised)) is None:
            return here, True
        here = better
    return here, False


def _line_search(here: Point, step: Floats, promised: float) -> Point | None:
    """A point that is better by a fair part of what was promised; None once that is negligible."""
    length = 1.0
    while length * promised > here.resolution and length >= _SHORTEST_STEP:
        value, expand = here.trial(length * step)
        if here.value - value > 0.1 * length * promised:
            return expand()
        length /= 3
    return None


def constrained_step(precision: Floats, descent: Floats, normals: Floats, slack: Floats) -> Floats:
    """The quadratic's minimum. It tries each set of active constraints, so they must be few."""
    solved = np.linalg.solve(precision, np.column_stack([normals.T, descent]))
    directions, free = solved[:, :-1], solved[:, -1]
    coupling, excess = normals @ directions, normals @ free - slack
    if excess.max(initial=0) <= 0:
        return np.asarray(free)
    np.fill_diagonal(coupling, coupling.diagonal() * (1 + 1e-13))  # Normals may be parallel.
    # The solution is the candidate whose multipliers give the highest value of the dual.
    best, step, usable = 0.0, free, np.flatnonzero(coupling.diagonal() > 0)
    for size in range(1, len(usable) + 1):
        for active in map(list, itertools.combinations(usable, size)):
            if excess[active].max() > 0:
                multipliers = np.linalg.solve(coupling[active][:, active], excess[active])
                if multipliers.min() >= 0 and (dual := float(multipliers @ excess[active])) > best:
                    best, step = dual, free - directions[:, active] @ multipliers
                    if (normals @ step <= slack + 1e-12).all():  # No other can do better.
                        return np.asarray(step)
    return np.asarray(step)
