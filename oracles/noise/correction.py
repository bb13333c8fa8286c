"""The one query transform that undoes known label noise (Kearns, 1998)."""

import contextlib
import functools

import attrs
import numpy as np

from oracles.arrays import Floats, Ints, frozen_floats
from oracles.interface import Term

_MOST_GAIN = 1e12  # An inverse with larger entries is that of rounding errors.


def is_identity(matrix: Floats) -> bool:
    return bool(np.trace(matrix) == len(matrix))


def relabelled(term: Term, matrix: Floats) -> Term:
    """Replace the value at each label by that label's row of ``matrix`` times all the values."""

    def function(x: Floats, y: Ints) -> Floats:
        # Transposing lets one weight for each row multiply vector values too.
        parts = (chances.take(y) * term(x, np.full(len(y), k)).T for k, chances in columns)
        return np.asarray(functools.reduce(np.add, parts)).T

    # Each row sums to one, so its negative weights reach equally far past either end.
    columns, (low, high) = list(enumerate(matrix.T)), term.bounds
    reach = (high - low) * max(-float(np.minimum(matrix, 0).sum(axis=1).min()), 0)
    return Term(function, term.focus, (low - reach, high + reach), gaps=term.gaps)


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
        with contextlib.suppress(np.linalg.LinAlgError):
            if np.abs(inverse := np.linalg.inv(self.transition)).max() < _MOST_GAIN:
                return np.asarray(inverse, dtype=np.float64)
        raise ValueError(
            f"The transition {self.transition.tolist()} makes some classes look alike, so it "
            "cannot be undone. Pass corrected=False."
        )

    @staticmethod
    @functools.lru_cache(maxsize=8)
    def none(classes: int) -> "Correction":
        return Correction(frozen_floats(np.eye(classes), "transition", ndim=2))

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
