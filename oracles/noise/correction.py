"""The one query transform that undoes known label noise (Kearns, 1998)."""

from collections.abc import Callable
from typing import Any

import attrs
import numpy as np

from oracles.arrays import Floats, Ints
from oracles.interface import FragmentQuery, Query, Term


def flipped(query: Query | FragmentQuery) -> Query | FragmentQuery:
    """The same query, with every label reversed."""
    function: Callable[..., Any] = query.function
    changes: dict[str, Any] = {"function": lambda *row: function(*row[:-1], 1 - row[-1])}
    return attrs.evolve(query, **changes)


def relabelled(term: Term, matrix: Floats) -> Term:
    """Replace the value at each label by that label's row of ``matrix`` times both values."""

    def function(x: Floats, y: Ints) -> Floats:
        # Transposing lets one weight for each row multiply vector values too.
        at_zero, at_one = term(x, np.zeros_like(y)).T, term(x, np.ones_like(y)).T
        return np.asarray(matrix[y, 0] * at_zero + matrix[y, 1] * at_one).T

    extremes = matrix[:, :, None] * np.array(term.bounds)
    bounds = extremes.min(axis=2).sum(axis=1).min(), extremes.max(axis=2).sum(axis=1).max()
    return Term(function, term.focus, (float(bounds[0]), float(bounds[1])))


@attrs.frozen(eq=False)
class Correction:
    """Turns means over observed labels into unbiased means over true ones.

    ``transition[true, observed]`` is the probability of each observed label. For uniform flips,
    ranges widen by ``1 / (1 - 2 * rate)``.
    """

    transition: Floats
    inverse: Floats = attrs.field(init=False, repr=False)

    @inverse.default
    def _inverse(self) -> Floats:
        return np.asarray(np.linalg.inv(self.transition), dtype=np.float64)

    @property
    def undone(self) -> Floats | None:
        """The transition, or None if no label is ever flipped."""
        return None if np.trace(self.transition) == 2 else self.transition

    @property
    def gain(self) -> float:
        """How much an error in observed cell frequencies can grow."""
        return float(np.abs(self.inverse).sum(axis=0).max())

    def term(self, term: Term) -> Term:
        return term if self.undone is None else relabelled(term, self.inverse)

    def cells(self, frequencies: Floats) -> Floats:
        return frequencies @ self.inverse

    def cell_variance(self, frequencies: Floats) -> Floats:
        """The variance that one example adds to each entry of `cells`."""
        return np.asarray(frequencies @ self.inverse**2 - self.cells(frequencies) ** 2)


NO_CORRECTION = Correction(np.eye(2))
