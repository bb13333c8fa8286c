"""Scalar expressions of one row, in which equal subexpressions are one node."""

import functools
import math
from collections.abc import Iterable
from typing import Any, TypeAlias

import attrs
import numpy as np

from oracles.arrays import Floats, slices

LARGEST_EXPONENT = 708.0
"""Beyond it, either way, exp leaves the range of normal doubles."""
SMALLEST = 1e-307
_MOST_NODES = 300_000
_MOST_EDGES = 2**14
_COMPARISONS = ("less", "less_equal", "equal")
_LOGIC = ("logical_and", "logical_or", "logical_not")


class NotSql(Exception):
    """Why something has to run on streamed rows."""


@attrs.frozen(eq=False, repr=False)
class Node:
    operation: str
    """The name of a NumPy function, or "column", "shown", "number" or "bucket"."""
    operands: tuple["Scalar", ...]
    index: int
    """Higher than that of any operand."""
    detail: Any = None
    """A column's name, or a bucket's edges."""


Scalar: TypeAlias = Node | float | bool


def is_logical(value: Scalar) -> bool:
    if isinstance(value, Node):
        return value.operation in (*_COMPARISONS, *_LOGIC, "shown")
    return isinstance(value, bool)


class Graph:
    """Builds nodes, and folds constants as it goes.

    SQL orders NaN above every number, and NumPy does not order it, so the two agree only while no
    step is undefined. The `conditions` say that none is, and must hold on every row.
    """

    def __init__(self) -> None:
        self._nodes: dict[Any, Node] = {}
        self.conditions: list[Scalar] = []

    def node(self, operation: str, *operands: Scalar, detail: Any = None) -> Node:
        key = (operation, operands, detail)
        if key not in self._nodes:
            if len(self._nodes) >= _MOST_NODES:
                raise NotSql(f"it takes over {_MOST_NODES:,} steps for each row")
            if any(not isinstance(each, Node) and math.isnan(each) for each in operands):
                raise NotSql("it computes with NaN")
            self._nodes[key] = Node(operation, operands, len(self._nodes), detail)
        return self._nodes[key]

    def number(self, value: Scalar) -> Scalar:
        if not isinstance(value, Node):
            return float(value)
        return self.node("number", value) if is_logical(value) else value

    def truth(self, value: Scalar) -> Scalar:
        return value if is_logical(value) else self.negation(self.apply("equal", value, 0.0))

    def apply(self, operation: str, *operands: Scalar) -> Scalar:
        """A NumPy function of numbers."""
        numbers = [self.number(each) for each in operands]
        if not any(isinstance(each, Node) for each in numbers):
            folded: Scalar = getattr(np, operation)(*numbers).item()
            return folded
        first, last = numbers[0], numbers[-1]
        match operation:
            case "multiply" if 0.0 in numbers:
                return 0.0
            case "multiply" if 1.0 in numbers:
                return last if first == 1.0 else first
            case "subtract" if last == 0.0:
                return first
            case "divide" if last == 1.0:
                return first
            case "divide":
                self.conditions.append(self.truth(last))
            case "log":
                self.conditions.append(self.apply("less_equal", SMALLEST, first))
            case "sqrt":
                self.conditions.append(self.apply("less_equal", 0.0, first))
            case "exp":
                self.conditions.append(self.apply("less_equal", first, LARGEST_EXPONENT))
        return self.node(operation, *numbers)

    def total(self, values: Iterable[Scalar]) -> Scalar:
        numbers = [self.number(each) for each in values]
        terms: list[Scalar] = [each for each in numbers if isinstance(each, Node)]
        constant = float(sum(each for each in numbers if not isinstance(each, Node)))
        terms += [constant] * (constant != 0 or not terms)
        return self._joined("add", terms)

    def all(self, values: Iterable[Scalar]) -> Scalar:
        return self._connected("logical_and", values, deciding=False)

    def any(self, values: Iterable[Scalar]) -> Scalar:
        return self._connected("logical_or", values, deciding=True)

    def negation(self, value: Scalar) -> Scalar:
        truth = self.truth(value)
        return self.node("logical_not", truth) if isinstance(truth, Node) else not truth

    def where(self, condition: Scalar, then: Scalar, otherwise: Scalar) -> Scalar:
        if not isinstance(truth := self.truth(condition), Node):
            return self.number(then if truth else otherwise)
        if (then, otherwise) == (1.0, 0.0):
            return self.number(truth)
        return self.node("where", truth, self.number(then), self.number(otherwise))

    def bucket(self, edges: Floats, value: Scalar) -> Scalar:
        """How many of the sorted edges the value reaches."""
        if not (isinstance(value, Node) and len(edges)):
            return 0.0 if isinstance(value, Node) else float(np.sum(edges <= value))
        if len(edges) > _MOST_EDGES:
            raise NotSql(f"one coordinate has over {_MOST_EDGES:,} edges")
        return self.node("bucket", self.number(value), detail=tuple(edges.tolist()))

    def _connected(self, operation: str, values: Iterable[Scalar], *, deciding: bool) -> Scalar:
        truths = dict.fromkeys(map(self.truth, values))
        open_ones: list[Scalar] = [each for each in truths if isinstance(each, Node)]
        if deciding in truths or not open_ones:
            return deciding if deciding in truths else not deciding
        return self._joined(operation, open_ones)

    def _joined(self, operation: str, values: list[Scalar]) -> Scalar:
        """A few at a time, since parsers limit the depth of an expression."""
        join = functools.partial(self.node, operation)
        while len(values) > 1:
            groups = (values[part] for part in slices(len(values), 16))
            values = [join(*group) if len(group) > 1 else group[0] for group in groups]
        return values[0]
