"""An array that stands for every row, and records what NumPy is asked to do with it."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from oracles.backends.database.graph import Graph, NotSql, Scalar, is_logical

ROWS = 1009
"""The length that a symbolic array gives, so that ``np.ones(len(y))`` is known for a column."""
Entries = NDArray[np.object_]
_HIGHEST_POWER = 16


class Symbolic(np.lib.mixins.NDArrayOperatorsMixin):
    """``entries`` has the array's shape, but one row. Whatever mixes rows raises `NotSql`."""

    symbolic = True

    def __init__(self, graph: Graph, entries: Entries) -> None:
        self.graph, self.entries = graph, entries

    @property
    def shape(self) -> tuple[int, ...]:
        return (ROWS, *self.entries.shape[1:])

    @property
    def ndim(self) -> int:
        return self.entries.ndim

    def __len__(self) -> int:
        return ROWS

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        raise NotSql("it needs a real array, as np.asarray(x) or table[y] does")

    def __bool__(self) -> bool:
        raise NotSql("it branches on the rows' values")

    def __getattr__(self, name: str) -> Any:
        if name in ("sum", "mean", "prod", "min", "max", "all", "any", "clip"):
            return functools.partial(_FUNCTIONS[name], self)
        raise AttributeError(f"it uses .{name} of an array")

    def __getitem__(self, index: Any) -> "Symbolic":
        return self._like(self.entries[self._within_rows(index)])

    def __setitem__(self, index: Any, values: Any) -> None:
        place = self._within_rows(index)
        target = self.entries[place]
        new = entries_of(values, target.ndim)
        as_target = self.graph.truth if _all_logical(target) else self.graph.number
        self.entries[place] = _each(as_target, new)

    def copy(self, order: str = "K") -> "Symbolic":
        return self._like(self.entries.copy())

    def astype(self, dtype: Any) -> "Symbolic":
        kind = np.dtype(dtype)
        if kind not in (np.float64, np.bool_) and not _all_logical(self.entries):
            raise NotSql(f"it converts numbers to {kind}")
        convert = self.graph.truth if kind == np.bool_ else self.graph.number
        return self._like(_each(convert, self.entries))

    def reshape(self, *shape: Any) -> "Symbolic":
        first, *rest = shape[0] if np.ndim(shape[0]) else shape
        if first not in (ROWS, -1):
            raise NotSql("it reshapes across rows")
        return self._like(self.entries.reshape(1, *rest))

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        [out], name = options.pop("out", [None]), ufunc.__name__
        if method != "__call__" or options or not isinstance(out, Symbolic | None):
            raise NotSql(f"it calls np.{name} with options, or writes into a real array")
        if name == "matmul":
            result = _matmul(*inputs)
        else:
            result = _elementwise(functools.partial(_ufunc, self.graph, name), *inputs)
        if out is not None:
            out[:] = result
        return result if out is None else out

    def __array_function__(
        self, function: Callable[..., Any], types: Any, arguments: Any, options: Any
    ) -> Any:
        if function.__name__ not in _FUNCTIONS:
            raise NotSql(f"it calls np.{function.__name__}")
        return _FUNCTIONS[function.__name__](*arguments, **options)

    def _like(self, entries: Entries) -> "Symbolic":
        return Symbolic(self.graph, entries)

    def _within_rows(self, index: Any) -> Any:
        first, *rest = parts = index if isinstance(index, tuple) else (index,)
        if first is Ellipsis:
            if sum(part is not None for part in rest) < self.ndim:
                return parts
        elif isinstance(first, slice) and first == slice(None):
            return parts
        raise NotSql("it picks out rows")


def entries_of(values: Any, ndim: int) -> Entries:
    """Of an operand that is broadcast to ``ndim`` axes, of which the first runs over rows."""
    if isinstance(values, Symbolic):
        if values.ndim != ndim:
            raise NotSql("it broadcasts rows against columns")
        return values.entries
    array = np.asarray(values)
    if array.ndim == ndim and len(array) != 1:
        if len(array) != ROWS or (array != array[:1]).any():
            raise NotSql("it gives rows values by their position")
        array = array[:1]
    return (array if array.dtype == np.bool_ else array.astype(np.float64)).astype(object)


def _each(function: Callable[..., Scalar], *operands: Entries) -> Entries:
    return np.asarray(np.frompyfunc(function, len(operands), 1)(*operands), dtype=object)


def _all_logical(entries: Entries) -> bool:
    return all(map(is_logical, entries.ravel().tolist()))


def _graph_of(operands: Sequence[Any]) -> Graph:
    return next(each.graph for each in operands if isinstance(each, Symbolic))


def _ndim(values: Any) -> int:
    return values.ndim if isinstance(values, Symbolic) else np.ndim(values)


def _elementwise(function: Callable[..., Scalar], *operands: Any) -> Symbolic:
    ndim = max(map(_ndim, operands))
    entries = _each(function, *(entries_of(each, ndim) for each in operands))
    return Symbolic(_graph_of(operands), entries)


def _ufunc(graph: Graph, name: str, *operands: Scalar) -> Scalar:
    a, b, of = operands[0], operands[-1], graph.apply
    if all(map(is_logical, operands)):  # NumPy keeps these in Booleans.
        name = _ON_BOOLEANS.get(name, name)
    match name:
        case "subtract" | "multiply" | "divide" | "negative" | "absolute" | "minimum" | "maximum":
            return of(name, *operands)
        case "exp" | "log" | "sqrt" | "tanh" | "floor" | "less" | "less_equal" | "equal":
            return of(name, *operands)
        case "add":
            return graph.total(operands)
        case "greater" | "greater_equal":
            return of(name.replace("greater", "less"), b, a)
        case "not_equal":
            return graph.negation(of("equal", a, b))
        case "logical_and":
            return graph.all(operands)
        case "logical_or":
            return graph.any(operands)
        case "logical_not":
            return graph.negation(a)
        case "logical_xor":
            return graph.negation(of("equal", graph.truth(a), graph.truth(b)))
        case "isnan":  # Rows show their focus, and no step is undefined.
            return False
        case "sign":
            return of("subtract", of("less", 0.0, a), of("less", a, 0.0))
        case "square":
            return of("multiply", a, a)
        case "power" if b == 0.5:
            return of("sqrt", a)
        case "power" if isinstance(b, float) and b in range(_HIGHEST_POWER + 1):
            return _folding("multiply")(graph, [1.0, *[a] * int(b)])
        case "log1p":
            return of("log", graph.total([a, 1.0]))
        case "logaddexp":
            gap = of("exp", of("negative", of("absolute", of("subtract", a, b))))
            return graph.total([of("maximum", a, b), _ufunc(graph, "log1p", gap)])
        case "expit":
            odds = of("exp", of("minimum", of("negative", a), 700.0))
            return of("divide", 1.0, graph.total([odds, 1.0]))
    raise NotSql(f"it calls np.{name}")


_ON_BOOLEANS = {
    **dict.fromkeys(("add", "maximum", "bitwise_or"), "logical_or"),
    **dict.fromkeys(("multiply", "minimum", "bitwise_and"), "logical_and"),
    "bitwise_xor": "logical_xor",
    "invert": "logical_not",
}


def _reduced(combine: Callable[[Graph, Any], Scalar]) -> Callable[..., Symbolic]:
    def reduce(values: Symbolic, axis: int | None = None, keepdims: bool = False) -> Symbolic:
        if axis is None or axis % values.ndim == 0:
            raise NotSql("it reduces across rows")
        lines = np.moveaxis(values.entries, axis, -1)
        entries = np.empty(lines.shape[:-1], dtype=object)
        for place in np.ndindex(entries.shape):
            entries[place] = combine(values.graph, lines[place])
        return Symbolic(values.graph, np.expand_dims(entries, axis) if keepdims else entries)

    return reduce


def _folding(name: str) -> Callable[[Graph, Any], Scalar]:
    return lambda graph, line: functools.reduce(functools.partial(_ufunc, graph, name), line)


_sum = _reduced(Graph.total)


def _matmul(left: Any, right: Any) -> Symbolic:
    if isinstance(right, Symbolic) or left.ndim != 2 or len(right) != left.shape[1]:
        raise NotSql("it multiplies matrices other than as rows @ weights")
    weights = np.asarray(right)
    products = (left if weights.ndim == 1 else left[:, :, None]) * weights
    # A product of Boolean matrices stays Boolean.
    return (_FUNCTIONS["any"] if _all_logical(products.entries) else _sum)(products, axis=1)


def _joined(join: Callable[..., Entries], arrays: Sequence[Any], **options: Any) -> Symbolic:
    graph = _graph_of(arrays)
    entries = join([entries_of(each, _ndim(each)) for each in arrays], **options)
    if len(entries) != 1:
        raise NotSql("it stacks rows")
    return Symbolic(graph, entries if _all_logical(entries) else _each(graph.number, entries))


def _concatenate(arrays: Sequence[Any], axis: int = 0) -> Symbolic:
    return _joined(np.concatenate, arrays, axis=axis)


def _stack(arrays: Sequence[Any], axis: int = 0) -> Symbolic:
    if axis % (_ndim(arrays[0]) + 1) == 0:
        raise NotSql("it stacks rows")
    return _joined(np.stack, arrays, axis=axis)


def _where(*operands: Any) -> Symbolic:
    graph = _graph_of(operands)

    def choose(condition: Scalar, then: Scalar, otherwise: Scalar) -> Scalar:
        chosen = graph.where(condition, then, otherwise)
        return graph.truth(chosen) if is_logical(then) and is_logical(otherwise) else chosen

    return _elementwise(choose, *operands)


def _clip(values: Any, low: Any = None, high: Any = None) -> Any:
    operands = values, -np.inf if low is None else low, np.inf if high is None else high
    return _elementwise(functools.partial(_graph_of(operands).apply, "clip"), *operands)


def _searchsorted(edges: Any, values: Symbolic, side: str = "left") -> Symbolic:
    reached = np.asarray(edges, dtype=np.float64)
    reached = reached if side == "right" else np.nextafter(reached, np.inf)
    return _elementwise(functools.partial(values.graph.bucket, reached), values)


_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "sum": _sum,
    "mean": _reduced(lambda graph, line: graph.apply("divide", graph.total(line), len(line))),
    "prod": _reduced(lambda graph, line: graph.number(_folding("multiply")(graph, line))),
    "min": _reduced(_folding("minimum")),
    "max": _reduced(_folding("maximum")),
    "all": _reduced(Graph.all),
    "any": _reduced(Graph.any),
    "dot": _matmul,
    "clip": _clip,
    "where": _where,
    "searchsorted": _searchsorted,
    "concatenate": _concatenate,
    "stack": _stack,
    "column_stack": functools.partial(_joined, np.column_stack),
    "hstack": functools.partial(_joined, np.hstack),
    "ones_like": lambda values: np.ones(values.shape),
    "shape": lambda values: values.shape,
    "ndim": _ndim,
}
