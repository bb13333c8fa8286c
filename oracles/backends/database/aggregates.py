"""A query's function as sums that SQL can take, and the `Sums` that those give back."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import attrs
import numpy as np

from oracles.arrays import Floats, Ints
from oracles.backends.database.graph import Graph, Node, NotSql, Scalar
from oracles.backends.database.symbolic import ROWS, Entries, Symbolic, entries_of
from oracles.backends.database.totals import Totals
from oracles.backends.sums import COVARIED_ENTRIES, Sums, origin
from oracles.interface import Outer, Term
from oracles.interface.values import widened

_MOST_ENTRIES = 250_000
_MOST_FACTORS = 16
_UNSEEN_GROWTH = 1e3
"""How far above its values on the probe rows a function may be expected to go."""


class Wanted(NamedTuple):
    """The sum of an expression over the rows at which ``key`` is ``level``."""

    summand: Scalar
    key: Scalar = 0.0
    level: float = 0.0


class Aggregates:
    """The distinct sums that some functions of the same rows need.

    Equal products are one sum however they were bracketed, which halves a Hessian. A product with
    the indicator of a cell becomes a GROUP BY, which serves all the cells at once.
    """

    def __init__(self, graph: Graph, least_factor: float) -> None:
        self.graph, self._least_factor = graph, least_factor
        self._places: dict[Any, int] = {}
        self._factored: dict[Scalar, tuple[Scalar, ...]] = {}
        self.wanted: list[Wanted] = []

    def of_product(self, left: Scalar, right: Scalar = 1.0) -> int:
        """Its place among the `wanted`."""
        left, right = self.graph.number(left), self.graph.number(right)
        if _cell_of(left) and not _cell_of(right):
            left, right = right, left
        if cell := _cell_of(right):
            right = 1.0
        factors = sorted((*self._factors(left), *self._factors(right)), key=_rank)
        if (name := (cell, *factors)) not in self._places:
            self._places[name] = len(self.wanted)
            self.wanted.append(Wanted(self.graph.apply("multiply", left, right), *cell or ()))
        return self._places[name]

    def of_fourth_power(self, value: Scalar) -> int:
        if isinstance(value := self.graph.number(value), Node):
            if value.operation == "number":
                return self.of_product(value)
            if self._least_factor:
                size = self.graph.apply("absolute", value)
                value = self.graph.apply("maximum", size, self._least_factor)
        square = self.graph.apply("multiply", value, value)
        return self.of_product(square, square)

    def read(self, totals: Totals) -> Floats:
        found = (totals[key].get(int(level), {}).get(term, 0.0) for term, key, level in self.wanted)
        return np.fromiter(found, dtype=np.float64)

    def _factors(self, value: Scalar) -> tuple[Scalar, ...]:
        """Only so far down, since repeated squaring doubles them."""
        if value not in self._factored:
            factors, waiting = list[Scalar](), [value]
            while waiting:
                each, room = waiting.pop(), len(factors) + len(waiting) < _MOST_FACTORS
                if isinstance(each, Node) and each.operation == "multiply" and room:
                    waiting += each.operands
                elif each != 1.0:
                    factors.append(each)
            self._factored[value] = tuple(factors)
        return self._factored[value]


def _rank(value: Scalar) -> tuple[bool, float]:
    return (True, value.index) if isinstance(value, Node) else (False, value)


def _cell_of(value: Scalar) -> tuple[Node, float] | None:
    """The bucket and its value, of which this is the indicator."""
    match value:
        case Node("number", (Node("equal", (Node("bucket") as key, float(level))),)):
            return (key, level) if level.is_integer() and level >= 0 else None
    return None


@attrs.frozen(eq=False)
class Traced:
    """Where one term's sums are among the `Aggregates`."""

    term: Term
    total: Ints
    squares: Callable[[Floats], Floats]
    products: Ints | None
    rows: int
    strays: int
    """The rows on which a step is undefined or, if ``checked``, a value is out of bounds."""
    checked: bool

    def sums(self, found: Floats) -> Sums:
        total, squares, rows = found[self.total], self.squares(found), float(found[self.rows])
        if found[self.strays] or not np.isfinite(total + squares).all():
            raise NotSql("on some row a step is undefined, or a value is out of bounds")
        if not (self.checked or _within_reach(self.term, np.sqrt(squares))):
            raise NotSql("its sums do not prove that every value is within bounds")
        products = 0.0 if self.products is None else found[self.products]
        return Sums(total, squares, products, rows, rows, rows, 1.0)


def _within_reach(term: Term, reach: Floats) -> bool:
    """Whether the bounds hold all that lies this near the `origin`."""
    (low, high), start = term.bounds, origin(term)
    return bool(np.all((low <= start - reach) & (start + reach <= high)))


def trace(
    term: Term, columns: Sequence[Scalar], aggregates: Aggregates, probed: Sums, size: int
) -> Traced:
    """Call the function on symbols. ``probed`` holds its sums on a few real points.

    No value exceeds the root of its sum of squares. For wide bounds that is proof enough, and no
    row is compared with them.
    """
    if np.size(probed.total) > _MOST_ENTRIES:
        raise NotSql(f"it has over {_MOST_ENTRIES:,} entries")
    graph = aggregates.graph
    graph.conditions = []
    values = _values(term, graph, columns)
    if values.shape[1:] != np.shape(probed.total):
        raise NotSql("its shape depends on the number of rows")
    checked = not _within_reach(term, _UNSEEN_GROWTH * np.sqrt(probed.squares * size))
    if checked:
        (low, high), whole = widened(term.bounds), _multiplied_out(values)
        graph.conditions += ((low <= whole) & (whole <= high)).entries.flat
    strays = aggregates.of_product(graph.negation(graph.all(graph.conditions)))
    if np.any(origin(term)):
        values = _multiplied_out(values) - origin(term)
    return Traced(term, *_places(values, aggregates), aggregates.of_product(1.0), strays, checked)


def _values(term: Term, graph: Graph, columns: Sequence[Scalar]) -> Any:
    """A `Symbolic`, or an `Outer` of two."""

    def symbolic(values: Any) -> Any:
        if not np.ndim(values):
            values = np.full(ROWS, values)
        return Symbolic(graph, entries_of(values, np.ndim(values))).astype(float)

    x: Any = Symbolic(graph, np.array([columns], dtype=object))
    y: Any = Symbolic(graph, np.array([graph.node("column", detail="y")], dtype=object))
    try:
        values = term.function(x, y)
    except (NotSql, AttributeError) as error:
        raise NotSql(str(error)) from None
    except Exception as error:  # It has just run on real arrays, so the symbols are the cause.
        raise NotSql(f"on symbols it raises {type(error).__name__}: {error}") from None
    is_outer = isinstance(values, Outer)
    factors = list(map(symbolic, (values.left, values.right) if is_outer else [values]))  # type: ignore[union-attr]
    if term.norm is not None:
        squares = math.prod(np.square(each.reshape(ROWS, -1)).sum(axis=1) for each in factors)
        shrinking = term.norm / np.maximum(np.sqrt(squares), term.norm)
        factors[0] = factors[0] * shrinking.reshape(ROWS, *[1] * (factors[0].ndim - 1))
    return Outer(*factors) if is_outer else factors[0]


def _multiplied_out(values: Any) -> Any:
    return values.left[:, :, None] * values.right[:, None] if isinstance(values, Outer) else values


def _places(
    values: Any, aggregates: Aggregates
) -> tuple[Ints, Callable[[Floats], Floats], Ints | None]:
    """The same three sums as NumPy's backends take, so that the tolerances are the same."""

    def places(want: Callable[..., int], *entries: Entries) -> Ints:
        return np.asarray(np.frompyfunc(want, len(entries), 1)(*entries), dtype=np.int64)

    if isinstance(values, Outer):
        factors: Any = values.left, values.right
        left, right = (each.entries[0] for each in factors)
        fourths = [places(aggregates.of_fourth_power, each) for each in (left, right)]
        total = places(aggregates.of_product, left[:, None], right)
        return total, lambda found: np.outer(*(np.sqrt(found[each]) for each in fourths)), None
    entries, products = values.entries[0, ...], None
    squares = places(aggregates.of_product, entries, entries)
    if entries.size <= COVARIED_ENTRIES:
        products = places(aggregates.of_product, entries.reshape(-1, 1), entries.ravel())
    return places(aggregates.of_product, entries), lambda found: found[squares], products
