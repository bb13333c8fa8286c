"""What a learner may ask."""

import functools
from collections.abc import Callable, Iterable
from typing import Any, TypeAlias, TypeVar

import attrs
import numpy as np
from numpy.typing import ArrayLike

from oracles.arrays import Floats, Ints, class_labels, one_hot
from oracles.interface.partition import Partition, as_edges, as_focus, edges_key
from oracles.interface.steps import StepFunction
from oracles.interface.values import (
    Bounds,
    Outer,
    as_bounds,
    bounds_key,
    evaluate,
    require_within,
    shortened,
)

Focus: TypeAlias = tuple[int, ...]
QueryFunction: TypeAlias = Callable[[Floats, Ints], ArrayLike]


def _positive(value: float | None, name: str, otherwise: str) -> float | None:
    if value is not None and not (isinstance(value, int | float | np.number) and value > 0):
        raise ValueError(f"{name}={value!r} must be positive, or None {otherwise}.")
    return None if value is None else float(value)


def _tolerance(value: float | None) -> float | None:
    return _positive(value, "tolerance", "for the best available")


def optional_norm(value: float | None) -> float | None:
    return _positive(value, "norm", "to leave lengths alone")


def optional_focus(focus: Iterable[int] | None) -> Focus | None:
    return None if focus is None else as_focus(focus)


def _optional_foci(foci: Iterable[Iterable[int]] | None) -> tuple[Focus, ...] | None:
    listed = None if foci is None else tuple(as_focus(focus) for focus in foci)
    if listed == ():
        raise ValueError(
            "foci is empty; list at least one focus, or pass None for every coordinate."
        )
    return listed


def bounds_field() -> Any:
    """By default 0 to 1, or all that the ``norm`` allows."""
    default = attrs.Factory(lambda q: (-q.norm, q.norm) if q.norm else (0, 1), takes_self=True)
    return attrs.field(default=default, converter=as_bounds, eq=bounds_key)


@attrs.frozen
class Term:
    """One function of one focus. Every black-box query is the average of its terms' means."""

    function: QueryFunction
    focus: Focus
    bounds: Bounds = attrs.field(eq=bounds_key)
    norm: float | None = None
    gaps: bool = False
    """Whether the function gets whole rows, with NaN where hidden. The focus is then empty."""

    def __call__(self, x: Floats, y: Ints) -> Floats:
        return np.asarray(self.values(x, y))

    def values(self, x: Floats, y: Ints) -> Floats | Outer:
        """As a call gives them, but with an `Outer` left in its factors."""
        values = evaluate(self.function, x, y)
        if self.norm is not None:
            values = shortened(values, self.norm)
        require_within(values, self.bounds)
        return values

    def given(self, points: Floats) -> Floats:
        """What the function gets of these complete points."""
        return points if self.gaps else points[:, self.focus]

    @property
    def width(self) -> float:
        """Of the widest entry."""
        return float(np.max(self.bounds[1] - self.bounds[0]))


@attrs.frozen
class Query:
    """The mean of ``function(x, y)``: one number, vector or matrix for each row, within ``bounds``.

    ``x`` holds the ``focus`` columns only, in that order; ``focus=None`` is the whole example.
    ``y`` holds 0 to ``oracle.classes - 1``. Each row's value must depend on that row alone.
    """

    norm: float | None = attrs.field(default=None, converter=optional_norm, kw_only=True)
    """A value that is longer than this, in Euclidean length, is scaled down to it."""
    gaps: bool = attrs.field(default=False, kw_only=True)
    """Average over every example as the oracle shows it: ``x`` has NaN where a value is hidden."""
    function: QueryFunction = attrs.field(validator=attrs.validators.is_callable())
    focus: Focus | None = attrs.field(default=None, converter=optional_focus)
    tolerance: float | None = attrs.field(default=None, converter=_tolerance)
    bounds: Bounds = bounds_field()

    def __attrs_post_init__(self) -> None:
        if self.gaps and self.focus is not None:
            raise ValueError(f"With gaps=True, x has every column; leave out focus={self.focus}.")

    @staticmethod
    def of_steps(function: StepFunction, tolerance: float | None = None) -> "Query":
        return Query(function, function.partition.focus, tolerance, function.bounds)

    def terms(self, dimension: int, classes: int = 2) -> list[Term]:
        whole = () if self.gaps else tuple(range(dimension))
        focus = whole if self.focus is None else self.focus
        return [Term(self.function, focus, self.bounds, self.norm, self.gaps)]


@attrs.frozen
class FragmentQuery:
    """The mean of ``function(focus, x, y)`` when the focus is drawn uniformly from ``foci``.

    By default the foci are the single coordinates, so this is a mean over 1-RFA examples. It
    asks for a loss, or a sum over coordinates, at the price of one query.
    """

    norm: float | None = attrs.field(default=None, converter=optional_norm, kw_only=True)
    function: Callable[[Focus, Floats, Ints], ArrayLike] = attrs.field(
        validator=attrs.validators.is_callable()
    )
    foci: tuple[Focus, ...] | None = attrs.field(default=None, converter=_optional_foci)
    tolerance: float | None = attrs.field(default=None, converter=_tolerance)
    bounds: Bounds = bounds_field()

    def terms(self, dimension: int, classes: int = 2) -> list[Term]:
        foci = self.foci or [(coordinate,) for coordinate in range(dimension)]
        return [Term(functools.partial(self.function, f), f, self.bounds, self.norm) for f in foci]


@attrs.frozen
class CellQuery:
    """The probability of each (cell, label), with one list of ``edges`` for each coordinate.

    The answer's value has shape ``(*partition.shape, oracle.classes)``.
    """

    focus: Focus = attrs.field(converter=as_focus)
    edges: tuple[Floats, ...] = attrs.field(converter=as_edges, eq=edges_key)
    tolerance: float | None = attrs.field(default=None, converter=_tolerance)
    source: str | None = attrs.field(default=None, kw_only=True)
    """Only the counts of this `View.source`. By default, those of all sources are added."""
    alone: bool = attrs.field(default=False, kw_only=True)
    """Count only the examples that show this one coordinate and no other."""
    partition: Partition = attrs.field(init=False, repr=False)

    @partition.default
    def _partition(self) -> Partition:
        return Partition(self.focus, self.edges)

    def __attrs_post_init__(self) -> None:
        if self.alone and len(self.focus) != 1:
            raise ValueError(f"alone=True is for one coordinate, but focus={self.focus}.")

    @property
    def bounds(self) -> Bounds:
        return 0.0, 1.0

    def terms(self, dimension: int, classes: int = 2) -> list[Term]:
        return [Term(functools.partial(self._indicators, classes), self.focus, self.bounds)]

    def _indicators(self, classes: int, x: Floats, y: Ints) -> Any:
        return one_hot(classes * self.partition.locate(x) + y, classes * self.partition.size)


AnyQuery: TypeAlias = Query | FragmentQuery | CellQuery
Functional = TypeVar("Functional", bound=Query | FragmentQuery)


def cell_queries(partitions: Iterable[Partition], tolerance: float | None) -> list[CellQuery]:
    return [CellQuery(each.focus, each.edges, tolerance) for each in partitions]


def is_alone(query: AnyQuery) -> bool:
    return isinstance(query, CellQuery) and query.alone


def steps_of(query: AnyQuery) -> StepFunction | None:
    """The function of a query made by `Query.of_steps`."""
    if not (isinstance(query, Query) and isinstance(query.function, StepFunction)):
        return None
    plain = query.focus == query.function.partition.focus and query.norm is None
    return query.function if plain else None


def counted_on(query: AnyQuery) -> Partition | None:
    """The cells whose counts answer this query; None if it needs rows."""
    counted = query if isinstance(query, CellQuery) else steps_of(query)
    return None if counted is None else counted.partition


def flipped(query: Functional, classes: int = 2, steps: int = 1) -> Functional:
    """The same query, with every label moved on by ``steps``: for two classes, reversed."""
    return _with_labels(query, (np.arange(classes) + steps) % classes)


def with_label(query: Functional, label: int, classes: int = 2) -> Functional:
    """The same query, as if every example had this label."""
    return _with_labels(query, np.full(classes, label))


def _with_labels(query: Functional, labels: Ints) -> Functional:
    function: Callable[..., Any] = query.function
    changes: dict[str, Any] = {"function": lambda *row: function(*row[:-1], labels[row[-1]])}
    if (step_function := steps_of(query)) is not None:
        changes["function"] = step_function.with_labels(labels)
    return attrs.evolve(query, **changes)


def correlational(
    function: Callable[[Floats], ArrayLike],
    focus: Iterable[int] | None = None,
    tolerance: float | None = None,
) -> Query:
    """The mean of ``function(x)``, within [-1, 1], times the label as -1 or +1.

    With two classes and known inputs, every query is one of these plus a mean that needs no
    label (Bshouty and Feldman, 2002). So a lower bound for these holds for all.
    """

    def signed(x: Floats, y: Ints) -> Floats:
        signs = 2 * class_labels(y, name="A correlational query's y") - 1
        return np.asarray(np.transpose(function(x)) * signs).T

    return Query(signed, focus, tolerance, (-1, 1))
