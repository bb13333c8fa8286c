"""Label noise as a matrix: P(observed label | true class), with a row for each true class."""

from collections.abc import Sequence
from typing import TypeAlias

import attrs
import numpy as np
from numpy.typing import ArrayLike

from oracles.arrays import Floats
from sqlearn.data.labels import Label

Matrix: TypeAlias = tuple[tuple[float, ...], ...]
"""Plain numbers, so that a model compares by value and saves as it is."""


def as_rows(matrix: ArrayLike) -> Matrix:
    return tuple(map(tuple, np.asarray(matrix, dtype=np.float64).tolist()))


def uniform_flips(rate: float) -> Matrix:
    return (1 - rate, rate), (rate, 1 - rate)


def has_shape(matrix: Matrix, rows: int, columns: int) -> bool:
    return len(matrix) == rows and all(len(row) == columns for row in matrix)


def check_transitions(matrix: Matrix, classes: int) -> None:
    if not has_shape(matrix, classes, classes) or not all(
        min(row) >= 0 and abs(sum(row) - 1) < 1e-6 for row in matrix
    ):
        raise ValueError(
            f"The transition matrix needs {classes} rows of {classes} chances that add up to 1."
        )


@attrs.frozen
class Transitions:
    """The matrix, and the ends of each entry's 95% interval. A fixed entry is its own ends."""

    classes: tuple[Label, ...]
    matrix: Matrix = attrs.field(converter=as_rows)
    low: Matrix = attrs.field(converter=as_rows)
    high: Matrix = attrs.field(converter=as_rows)

    def in_order(self, order: Sequence[int]) -> list[Floats]:
        """The matrix and its two ends, with the classes rearranged."""
        return [np.array(m)[np.ix_(order, order)] for m in (self.matrix, self.low, self.high)]
