"""What a learner may ask."""

import functools
import math
from collections.abc import Callable, Iterable
from typing import Any, TypeAlias

import attrs
import numpy as np
from numpy.typing import ArrayLike, NDArray

from oracles.arrays import Floats, Ints
from oracles.interface.partition import Partition, as_edges, as_focus, edges_key

Focus: TypeAlias = tuple[int, ...]
QueryFunction: TypeAlias = Callable[[Floats, Ints], ArrayLike]


def _tolerance(value: float | None) -> float | None:
    if value is not None and not (isinstance(value, int | float | np.number) and value > 0):
        raise ValueError(f"tolerance={value!r} must be positive, or None for the best available.")
    return None if value is None else float(value)


def _bounds(bounds: Iterable[float]) -> tuple[float, float]:
    low, high = (float(end) for end in bounds)
    if not -math.inf < low < high < math.inf:
        raise ValueError(
            f"bounds={bounds!r} must be finite with low < high; clip an unbounded function."
        )
    return low, high


def _optional_focus(focus: Iterable[int] | None) -> Focus | None:
    return None if focus is None else as_focus(focus)


def _optional_foci(foci: Iterable[Iterable[int]] | None) -> tuple[Focus, ...] | None:
    listed = None if foci is None else tuple(as_focus(focus) for focus in foci)
    if listed == ():
        raise ValueError(
            "foci is empty; list at least one focus, or pass None for every coordinate."
        )
    return listed


def evaluate(
    function: Callable[..., ArrayLike], *arrays: NDArray[Any], bounds: tuple[float, float] | None
) -> Floats:
    """One value or one vector for each row of ``arrays``, inside ``bounds`` up to rounding."""

    def on_first(count: int) -> Floats:
        # Copies, since the function may change its arguments, and others read the same rows.
        return np.asarray(function(*(each[:count].copy() for each in arrays)), dtype=np.float64)

    rows = len(arrays[0])
    array = on_first(rows)
    if array.ndim == 0:
        array = np.full(rows, array)
    # A column times a flat array, as in (x > 0) * y, broadcasts to an entry for each pair of rows.
    pairwise = rows > 1 and array.shape == (rows, rows) and on_first(1).size == 1
    if pairwise or array.ndim > 2 or len(array) != rows:
        raise ValueError(
            f"The function returned shape {array.shape} for {rows} rows; it must return one value "
            "or one vector for each row. x has a column for each coordinate: write x[:, 0] for one."
        )
    least, most = array.min(initial=np.inf), array.max(initial=-np.inf)
    if array.size and not (np.isfinite(least) and np.isfinite(most)):
        raise ValueError("The function returned NaN or infinity; every value must be finite.")
    if bounds is not None:
        slack = 1e-9 * (bounds[1] - bounds[0])
        if least < bounds[0] - slack or most > bounds[1] + slack:
            stray = least if least < bounds[0] - slack else most
            raise ValueError(
                f"The function returned {stray:.6g}, outside bounds={bounds}. "
                "Clip it, or state wider bounds."
            )
    return array


@attrs.frozen
class Term:
    """One function of one focus. Every black-box query is the average of its terms' means."""

    function: QueryFunction
    focus: Focus
    bounds: tuple[float, float]

    def __call__(self, x: Floats, y: Ints) -> Floats:
        return evaluate(self.function, x, y, bounds=self.bounds)


@attrs.frozen
class Query:
    """The mean of ``function(x, y)``, one value or vector for each row, within ``bounds``.

    ``x`` holds the ``focus`` columns only, in that order; ``focus=None`` is the whole example.
    ``y`` holds 0 and 1. Each row's value must depend on that row alone.
    """

    function: QueryFunction = attrs.field(validator=attrs.validators.is_callable())
    focus: Focus | None = attrs.field(default=None, converter=_optional_focus)
    tolerance: float | None = attrs.field(default=None, converter=_tolerance)
    bounds: tuple[float, float] = attrs.field(default=(0.0, 1.0), converter=_bounds)

    def terms(self, dimension: int) -> list[Term]:
        focus = tuple(range(dimension)) if self.focus is None else self.focus
        return [Term(self.function, focus, self.bounds)]


@attrs.frozen
class FragmentQuery:
    """The mean of ``function(focus, x, y)`` when the focus is drawn uniformly from ``foci``.

    By default the foci are the single coordinates, so this is a mean over 1-RFA examples. It
    asks for a loss, or a sum over coordinates, at the price of one query.
    """

    function: Callable[[Focus, Floats, Ints], ArrayLike] = attrs.field(
        validator=attrs.validators.is_callable()
    )
    foci: tuple[Focus, ...] | None = attrs.field(default=None, converter=_optional_foci)
    tolerance: float | None = attrs.field(default=None, converter=_tolerance)
    bounds: tuple[float, float] = attrs.field(default=(0.0, 1.0), converter=_bounds)

    def terms(self, dimension: int) -> list[Term]:
        foci = self.foci or [(coordinate,) for coordinate in range(dimension)]
        return [Term(functools.partial(self.function, f), f, self.bounds) for f in foci]


@attrs.frozen
class CellQuery:
    """The probability of each (cell, label), with one list of ``edges`` for each coordinate.

    The answer's value has shape ``(*partition.shape, 2)``, and the last index is the label.
    """

    focus: Focus = attrs.field(converter=as_focus)
    edges: tuple[Floats, ...] = attrs.field(converter=as_edges, eq=edges_key)
    tolerance: float | None = attrs.field(default=None, converter=_tolerance)
    source: str | None = attrs.field(default=None, kw_only=True)
    """Only the counts of this `View.source`. By default, those of all sources are added."""
    partition: Partition = attrs.field(init=False, repr=False)

    @partition.default
    def _partition(self) -> Partition:
        return Partition(self.focus, self.edges)

    def terms(self, dimension: int) -> list[Term]:
        return [Term(self._indicators, self.focus, (0.0, 1.0))]

    def _indicators(self, x: Floats, y: Ints) -> Any:
        return (2 * self.partition.locate(x) + y)[:, None] == np.arange(2 * self.partition.size)


AnyQuery: TypeAlias = Query | FragmentQuery | CellQuery
