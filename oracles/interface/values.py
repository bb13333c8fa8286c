"""What a query's function may return, and the checks that it is held to."""

from collections.abc import Callable, Iterable
from typing import Any, TypeAlias, cast

import attrs
import numpy as np
from numpy.typing import ArrayLike, NDArray

from oracles.arrays import Floats

Bounds: TypeAlias = tuple[Any, Any]
"""The least and the greatest value: each a number, or an array with one for each entry."""

_SLACK = 1e-9  # Of the width, for rounding.


def as_bounds(bounds: Iterable[Any]) -> Bounds:
    low, high = (np.array(end, dtype=np.float64) for end in bounds)
    if not ((-np.inf < low) & (low < high) & (high < np.inf)).all():
        raise ValueError(
            f"bounds={bounds!r} must be finite with low < high; clip an unbounded function."
        )
    if low.ndim or high.ndim:
        low, high = np.broadcast_arrays(low, high)
        return low, high
    return float(low), float(high)


def bounds_key(bounds: Bounds) -> tuple[tuple[int, ...], bytes]:
    return np.shape(bounds), np.array(bounds).tobytes()


def widened(bounds: Bounds) -> Bounds:
    """By as much as rounding is forgiven."""
    slack = _SLACK * (bounds[1] - bounds[0])
    return bounds[0] - slack, bounds[1] + slack


def envelope(bounds: Bounds) -> tuple[float, float]:
    """One pair of numbers that holds every entry."""
    return float(np.min(bounds[0])), float(np.max(bounds[1]))


def _rows_of_vectors(values: ArrayLike) -> Floats:
    # A backend may call a function on symbols, to translate it.
    array: Any = values if hasattr(values, "symbolic") else np.asarray(values, dtype=np.float64)
    return cast(Floats, array[:, None] if array.ndim == 1 else array)


@attrs.frozen(eq=False)
class Outer:
    """For each row, the matrix ``left[row, i] * right[row, j]``, without making it.

    Return this for a Hessian or a covariance: a backend with rows sums it by one matrix product.
    """

    left: Floats = attrs.field(converter=_rows_of_vectors)
    right: Floats = attrs.field(converter=_rows_of_vectors)

    def __attrs_post_init__(self) -> None:
        if not (self.left.ndim == self.right.ndim == 2 and len(self.left) == len(self.right)):
            raise ValueError(
                f"Outer got shapes {self.left.shape} and {self.right.shape}, but needs two "
                "arrays with one vector for each row."
            )

    @property
    def shape(self) -> tuple[int, ...]:
        return (*self.left.shape, self.right.shape[1])

    def of_factors(self, function: Callable[[Floats], Any]) -> tuple[Any, Any]:
        """Its results on the left and the right, found once if they are the same array."""
        first = function(self.left)
        return first, first if self.right is self.left else function(self.right)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Floats:
        return self.left[:, :, None] * self.right[:, None, :]


def evaluate(function: Callable[..., ArrayLike], *arrays: NDArray[Any]) -> Floats | Outer:
    """One number, vector or matrix for each row of ``arrays``."""

    def on_first(count: int) -> Floats | Outer:
        # Copies, since the function may change its arguments, and others read the same rows.
        values = function(*(each[:count].copy(order="K") for each in arrays))
        return values if isinstance(values, Outer) else np.asarray(values, dtype=np.float64)

    rows = len(arrays[0])
    values = on_first(rows)
    if not values.shape:
        values = np.full(rows, values)
    # A column times a flat array, as in (x > 0) * y, broadcasts to an entry for each pair of rows.
    pairwise = rows > 1 and values.shape == (rows, rows) and on_first(1).shape == (1, 1)
    if pairwise or len(values.shape) > 3 or values.shape[0] != rows:
        raise ValueError(
            f"The function returned shape {values.shape} for {rows} rows; it must return one "
            "number, vector or matrix for each row. x has a column for each coordinate: write "
            "x[:, 0] for one."
        )
    return values


def shortened(values: Floats | Outer, norm: float) -> Floats | Outer:
    """Each row's value, scaled down if its Euclidean length is above ``norm``."""
    factors = (values.left, values.right) if isinstance(values, Outer) else (values,)
    flat = [factor.reshape(len(factor), -1) for factor in factors]
    lengths = np.sqrt(np.prod([np.einsum("ij,ij->i", each, each) for each in flat], axis=0))
    _require_finite(lengths.max(initial=0))
    first = np.asarray((factors[0].T * (norm / np.maximum(lengths, norm))).T)
    return Outer(first, values.right) if isinstance(values, Outer) else first


def require_within(values: Floats | Outer, bounds: Bounds | None) -> None:
    """Every value must be finite, and inside ``bounds`` up to rounding."""
    low, high = bounds or (-np.inf, np.inf)
    entries, by_entry = values.shape[1:], isinstance(low, np.ndarray)
    if by_entry and np.shape(low) != entries:
        raise ValueError(
            f"The function returned shape {entries} for each row, but its bounds have shape "
            f"{np.shape(low)}. Give one pair of numbers, or a low and a high for each entry."
        )
    if 0 in values.shape:
        return
    least, most = _extremes(values, by_entry=by_entry)
    lowest, highest = widened((low, high))
    if not by_entry and lowest < least and most < highest:  # Never so for NaN or infinity.
        return
    _require_finite([least, most])
    below, above = least < lowest, most > highest
    if not (below | above).any():
        return
    if isinstance(values, Outer):  # The two factors need not be largest in the same row.
        step = 1 + 2**20 // (entries[0] * entries[1])
        for start in range(0, len(values.left), step):
            rows = slice(start, start + step)
            require_within(np.asarray(Outer(values.left[rows], values.right[rows])), bounds)
        return
    entry = int(np.argmax(below | above))
    stray, *ends = (np.ravel(each)[entry] for each in (np.where(below, least, most), low, high))
    raise ValueError(
        f"The function returned {stray:.6g}{f' in entry {entry}' if by_entry else ''}, outside "
        f"bounds={tuple(map(float, ends))}. Clip it, or state wider bounds."
    )


def _extremes(values: Floats | Outer, *, by_entry: bool) -> tuple[Any, Any]:
    if not isinstance(values, Outer):
        axis = 0 if by_entry else None
        return values.min(axis=axis), values.max(axis=axis)
    left, right = values.of_factors(lambda each: _extremes(each, by_entry=by_entry))
    _require_finite(np.concatenate([left, right], axis=-1))
    corners = np.array([np.multiply.outer(a, b) for a in left for b in right])
    return corners.min(axis=0), corners.max(axis=0)


def _require_finite(values: ArrayLike) -> None:
    if not np.isfinite(values).all():
        raise ValueError("The function returned NaN or infinity; every value must be finite.")
