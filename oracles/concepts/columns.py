"""The check that a concept makes on the rows that it labels."""

import numpy as np
from numpy.typing import ArrayLike

from oracles.arrays import Floats


def complete_columns(x: ArrayLike, coordinates: list[int] | slice) -> Floats:
    try:
        columns = np.asarray(x, dtype=np.float64)[:, coordinates]
    except IndexError:
        raise ValueError(
            f"x has shape {np.shape(x)}, but must be rows that have coordinates {coordinates}."
        ) from None
    if np.isnan(columns).any():
        raise ValueError("x holds NaN in a coordinate that this concept reads; fill the gap.")
    return columns


def complete_rows(x: ArrayLike, width: int) -> Floats:
    if np.shape(x)[1:] != (width,):
        raise ValueError(f"x has shape {np.shape(x)}, but this rule needs rows of {width} values.")
    return complete_columns(x, slice(None))
