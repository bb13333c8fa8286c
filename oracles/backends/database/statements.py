"""Expressions as SQL: nested SELECTs, in which a shared subexpression is computed once."""

import functools
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import attrs

from oracles.backends.database.graph import LARGEST_EXPONENT, SMALLEST, Node, NotSql, Scalar

MOST_COLUMNS = 1600
"""Of one SELECT. PostgreSQL allows 1,664."""
_MOST_LAYERS, _DEEPEST_EXPRESSION = 60, 12
# No template raises an error outside its domain: `Graph.conditions` report that instead.
_TEMPLATES = {
    "number": "CASE WHEN p0 THEN CAST(1 AS DOUBLE) ELSE CAST(0 AS DOUBLE) END",
    "where": "CASE WHEN p0 THEN p1 ELSE p2 END",
    "divide": "p0 / NULLIF(p1, 0)",
    "negative": "-p0",
    "absolute": "ABS(p0)",
    "minimum": "LEAST(p0, p1)",
    "maximum": "GREATEST(p0, p1)",
    # Where few values are clipped, this is several times faster than LEAST and GREATEST.
    "clip": "CASE WHEN p0 BETWEEN p1 AND p2 THEN p0 ELSE LEAST(GREATEST(p0, p1), p2) END",
    "exp": f"CASE WHEN p0 < -{LARGEST_EXPONENT:g} THEN 0 "
    f"WHEN p0 <= {LARGEST_EXPONENT:g} THEN EXP(p0) END",
    "log": f"LN(GREATEST(p0, CAST('{SMALLEST}' AS DOUBLE)))",
    "sqrt": "SQRT(GREATEST(p0, 0))",
    "tanh": "TANH(p0)",
    "floor": "FLOOR(p0)",
    "logical_not": "NOT p0",
    "shown": "p0 IS NOT NULL",
}
_INFIXES = {
    "add": " + ",
    "subtract": " - ",
    "multiply": " * ",
    "less": " < ",
    "less_equal": " <= ",
    "equal": " = ",
    "logical_and": " AND ",
    "logical_or": " OR ",
}
_REPEAT_THEIR_OPERAND = ("clip", "exp", "bucket")


def _sqlglot() -> Any:
    try:
        import sqlglot
    except ImportError:
        raise ImportError("DatabaseOracle needs SQLGlot: pip install sqlglot") from None
    return sqlglot


@functools.cache
def _translated(template: str, dialect: str) -> str:
    [sql] = _sqlglot().transpile(template, read="postgres", write=dialect)
    return re.sub(r"\bp(\d)\b", r"{\1}", sql)


@attrs.frozen
class SqlDialect:
    """SQLGlot spells names, types and functions. The other fields are what it cannot translate."""

    name: str
    row_hash: str
    """Of a list of doubles, as a BIGINT that is small enough to sum."""
    place_hash: str
    """Of a BIGINT and a seed, from 0 to 2 ** 62 - 1."""
    fence: str = ""
    """Stops the planner from pasting a subquery's expressions into each of their uses."""
    least_factor: float = 0.0
    """Where underflow is an error, the smallest number to raise to the fourth power."""

    def write(self, template: str, *operands: str) -> str:
        """The template names its operands p0, p1 and so on."""
        return _translated(template, self.name).format(*operands)

    def literal(self, value: float | bool) -> str:
        if isinstance(value, bool):
            return str(value).upper()
        return self.write("CAST(p0 AS DOUBLE)", f"'{float(value)!r}'")

    def quoted(self, name: str) -> str:
        return str(_sqlglot().exp.to_identifier(name, quoted=True).sql(self.name))


def aggregated(columns: Sequence[str], source: str, grouping: str = "") -> str:
    """Before the ``columns`` come the number of rows and the sum of their hashes, ``mark``."""
    listed = (f"{each} AS c{i}" for i, each in enumerate(["COUNT(*)", "SUM(mark)", *columns]))
    return f"SELECT {', '.join(listed)} FROM ({source}) AS t" + (
        grouping and f" GROUP BY {grouping}"
    )


class _Written(NamedTuple):
    sql: str
    reads: frozenset[Node] = frozenset()
    """The nodes that it takes from a SELECT beneath it."""
    layer: int = 0
    """The highest of those SELECTs."""
    depth: int = 0


class Layers:
    """The SELECTs that compute some expressions. ``named`` ones become columns."""

    def __init__(
        self, dialect: SqlDialect, wanted: Sequence[Scalar], named: Sequence[Node]
    ) -> None:
        self._dialect = dialect
        self._uses: dict[Node, _Written] = {}
        self._definitions: dict[Node, _Written] = {}
        counts = _use_counts([*wanted, *named, *named])
        for node in sorted(counts, key=lambda node: node.index):
            if node.operation == "column":
                self._uses[node] = _Written(node.detail, frozenset([node]))
                continue
            use = written = self._written(node)
            if counts[node] > 1 or written.depth > _DEEPEST_EXPRESSION:
                self._definitions[node] = written
                use = _Written(f"e{node.index}", frozenset([node]), written.layer + 1)
            self._uses[node] = use
        self._top = _together("", [self._use(each) for each in (*wanted, *named)])
        if self._top.layer > _MOST_LAYERS:
            raise NotSql(f"it needs over {_MOST_LAYERS} nested SELECTs")

    def sql(self, value: Scalar) -> str:
        """How to write one of the expressions in a SELECT from `over`."""
        return self._use(value).sql

    def over(self, source: str) -> str:
        """A SELECT on top of ``source``. It passes on the ``mark`` of each row."""
        lists, needed = [], set(self._top.reads)
        for layer in range(self._top.layer, 0, -1):
            if len(needed) >= MOST_COLUMNS:
                raise NotSql(f"it needs over {MOST_COLUMNS:,} values of a row at once")
            columns, below = ["mark"], set[Node]()
            for node in sorted(needed, key=lambda node: node.index):
                use = self._uses[node]
                here = self._definitions[node] if use.layer == layer else use
                columns.append(use.sql if here is use else f"{here.sql} AS {use.sql}")
                below |= here.reads
            lists.append(", ".join(columns))
            needed = below
        for listed in reversed(lists):
            source = f"SELECT {listed} FROM ({source}) AS t{self._dialect.fence}"
        return source

    def _use(self, value: Scalar) -> _Written:
        if isinstance(value, Node):
            return self._uses[value]
        return _Written(self._dialect.literal(value))

    def _written(self, node: Node) -> _Written:
        operands = [self._use(each) for each in node.operands]
        texts = [each.sql for each in operands]
        if node.operation == "bucket":
            sql = self._search(texts[0], node.detail, 0, len(node.detail))
            sql = self._dialect.write("CAST(p0 AS DOUBLE)", sql)
        elif node.operation in _INFIXES:
            sql = _INFIXES[node.operation].join(texts)
        elif node.operation == "divide" and not isinstance(node.operands[1], Node):
            sql = " / ".join(texts)
        else:
            sql = self._dialect.write(_TEMPLATES[node.operation], *texts)
        return _together(f"({sql})", operands)

    def _search(self, value: str, edges: Sequence[float], low: int, high: int) -> str:
        if low == high:
            return str(low)
        middle = (low + high) // 2
        below, above = (self._search(value, edges, *e) for e in ((low, middle), (middle + 1, high)))
        edge = self._dialect.literal(edges[middle])
        return f"CASE WHEN {value} < {edge} THEN {below} ELSE {above} END"


def _together(sql: str, parts: Sequence[_Written]) -> _Written:
    reads = frozenset[Node]().union(*(part.reads for part in parts))
    layer = max((part.layer for part in parts), default=0)
    return _Written(sql, reads, layer, 1 + max((part.depth for part in parts), default=0))


def _use_counts(roots: Iterable[Scalar]) -> Counter[Node]:
    counts: Counter[Node] = Counter()
    waiting = list(roots)
    while waiting:
        if isinstance(node := waiting.pop(), Node):
            counts[node] += 1
            if counts[node] == 1:
                waiting += node.operands * (1 + (node.operation in _REPEAT_THEIR_OPERAND))
    return counts
