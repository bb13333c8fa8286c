"""Axis-aligned boxes."""

import math
from collections.abc import Iterable

import attrs
import numpy as np
from numpy.typing import ArrayLike

from oracles.arrays import Ints
from oracles.concepts.columns import complete_rows


def _corner(values: Iterable[float]) -> tuple[float, ...]:
    try:
        corner = tuple(map(float, values))
    except (TypeError, ValueError):
        raise ValueError(f"The corner {values!r} must be a list of numbers.") from None
    if any(map(math.isnan, corner)):
        raise ValueError(f"The corner {corner} holds NaN; use infinity for an open side.")
    return corner


@attrs.frozen
class AxisBox:
    """Label 1 where ``low <= x < high`` in every coordinate. Either end may be infinite."""

    low: tuple[float, ...] = attrs.field(converter=_corner)
    high: tuple[float, ...] = attrs.field(converter=_corner)

    def __attrs_post_init__(self) -> None:
        if len(self.low) != len(self.high) or np.greater(self.low, self.high).any():
            raise ValueError(
                f"low={self.low} and high={self.high} must have the same length, "
                "with low <= high in every coordinate."
            )

    def predict(self, x: ArrayLike) -> Ints:
        rows = complete_rows(x, len(self.low))
        inside = np.ones(len(rows), dtype=np.bool_)
        for column, low, high in zip(rows.T, self.low, self.high, strict=True):
            inside &= (low <= column) & (column < high)
        return inside.astype(np.int64)
