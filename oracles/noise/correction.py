"""The one query transform that undoes known label noise (Kearns, 1998)."""

import functools

import attrs
import numpy as np

from oracles.arrays import Floats, Ints
from oracles.interface import Term
from oracles.interface.values import as_bounds


def is_identity(matrix: Floats) -> bool:
    return bool(np.trace(matrix) == len(matrix))


def relabelled(term: Term, matrix: Floats) -> Term:
    """Replace the value at each label by that label's row of ``matrix`` times all the values."""

    def function(x: Floats, y: Ints) -> Floats:
        # Transposing lets one weight for each row multiply vector values too.
        parts = (matrix[y, k] * term(x, np.full_like(y, k)).T for k in range(len(matrix)))
        return np.asarray(sum(parts)).T

    low, high = term.bounds
    ups, downs = np.maximum(matrix, 0).sum(axis=1), np.minimum(matrix, 0).sum(axis=1)
    lows = np.multiply.outer(ups, low) + np.multiply.outer(downs, high)
    highs = np.multiply.outer(ups, high) + np.multiply.outer(downs, low)
    return Term(function, term.focus, as_bounds([lows.min(0), highs.max(0)]), gaps=term.gaps)


@attrs.frozen(eq=False, slots=False)
class Correction:
    """Turns means over observed labels into unbiased means over true ones.

    ``transition[true, observed]`` is the probability of each observed label. For uniform flips,
    ranges widen by ``1 / (1 - 2 * rate)``.
    """

    transition: Floats
    inverse: Floats = attrs.field(init=False, repr=False)

    @inverse.default
    def _inverse(self) -> Floats:
        if np.linalg.matrix_rank(self.transition) < len(self.transition):
            raise ValueError(
                f"The transition {self.transition.tolist()} makes some classes look alike, so it "
                "cannot be undone. Pass corrected=False."
            )
        return np.asarray(np.linalg.inv(self.transition), dtype=np.float64)

    @classmethod
    def none(cls, classes: int) -> "Correction":
        return cls(np.eye(classes))

    @functools.cached_property
    def undone(self) -> Floats | None:
        """The transition, or None if no label is ever flipped."""
        return None if is_identity(self.transition) else self.transition

    @functools.cached_property
    def gain(self) -> float:
        """How much an error in observed cell frequencies can grow."""
        return float(np.abs(self.inverse).sum(axis=0).max())

    @functools.cached_property
    def stretch(self) -> float:
        """How much the correction can lengthen one example's value, or widen its range."""
        return float(np.abs(self.inverse).sum(axis=1).max())

    def term(self, term: Term) -> Term:
        return term if self.undone is None else relabelled(term, self.inverse)

    def cells(self, frequencies: Floats) -> Floats:
        return frequencies @ self.inverse

    def cell_variance(self, frequencies: Floats) -> Floats:
        """The variance that one example adds to each entry of `cells`."""
        return np.asarray(frequencies @ self.inverse**2 - self.cells(frequencies) ** 2)
