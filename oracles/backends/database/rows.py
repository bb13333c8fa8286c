"""A part of a table, which answers in SQL what it can and streams the rest."""

import functools
from collections.abc import Iterator, Sequence

import attrs
import numpy as np

from oracles.arrays import Floats
from oracles.backends.batches import Counted, Rows
from oracles.backends.blocks import Block, Patterns
from oracles.backends.database.aggregates import Aggregates, Traced, trace
from oracles.backends.database.graph import Graph, Node, NotSql, Scalar
from oracles.backends.database.relation import KeyRange, Relation
from oracles.backends.database.totals import RowSource
from oracles.backends.sums import Sums, sum_terms
from oracles.interface import Focus, Partition, Term

_NOT_SHOWN = -1.0
_AGREEMENT = 1e-7
"""Between SQL and NumPy. Their exp and tanh differ in the last bit, which a root can magnify."""


@attrs.frozen(eq=False, slots=False)
class DatabaseRows(Rows):
    relation: Relation
    part: KeyRange
    probe: Block
    """A few complete points, on which SQL must agree with NumPy before it is trusted."""
    reason: str = "a wrapper reads the rows itself"
    """What to record of a stream."""
    size: int = attrs.field(init=False)
    classes: int = attrs.field(init=False)

    def __attrs_post_init__(self) -> None:
        vars(self).update(size=self.part.size, classes=self.relation.classes)

    @functools.cached_property
    def _gaps(self) -> Patterns:
        return self.relation.gaps_of(self.part)

    def overlap(self, foci: Sequence[Focus]) -> Floats:
        return self._gaps.overlap(foci)

    def blocks(self, foci: Sequence[Focus]) -> Iterator[Block]:
        return self.relation.blocks(self.part, self.reason)

    def joined(self, later: Rows) -> Rows | None:
        if isinstance(later, DatabaseRows) and later.part.low == self.part.high:
            return DatabaseRows(self.relation, self.part + later.part, self.probe)
        return None

    def sums(
        self, queries: Sequence[Sequence[Term]], weights: Sequence[Sequence[float]]
    ) -> list[Sums]:
        found: dict[int, Sums | str] = {}
        by_focus: dict[Focus, dict[int, Term]] = {}
        for index, (term, *others) in enumerate(queries):
            if others or (term.gaps and self.relation.has_gaps.any()):
                found[index] = "it averages over several foci" if others else "it reads gaps"
            else:
                by_focus.setdefault(term.focus, {})[index] = term
        for focus, terms in by_focus.items():
            found |= self._sums_in_sql(focus, terms)
        if reasons := {index: why for index, why in found.items() if isinstance(why, str)}:
            streamed = attrs.evolve(self, reason="; ".join(dict.fromkeys(reasons.values())))
            rest = [queries[i] for i in reasons], [weights[i] for i in reasons]
            found.update(zip(reasons, Rows.sums(streamed, *rest), strict=True))
        return [sums for _, sums in sorted(found.items()) if isinstance(sums, Sums)]

    def count(self, partitions: Sequence[Partition], *, alone: bool = False) -> list[Counted]:
        graph = Graph()
        try:
            keys = [self._cell_and_label(graph, partition, alone) for partition in partitions]
            totals = self.relation.source("cells", self.part).totals(keys, [1.0])
        except NotSql as why:
            return Rows.count(attrs.evolve(self, reason=str(why)), partitions, alone=alone)
        tables = self.no_counts(partitions)
        for table, key in zip(tables, keys, strict=True):
            for slot, sums in totals[key].items():
                if slot != _NOT_SHOWN:
                    table.counts.flat[slot] = sums[1.0]
        return tables

    def _cell_and_label(self, graph: Graph, partition: Partition, alone: bool) -> Scalar:
        columns = self._columns(graph, partition.focus)
        digits = [*map(graph.bucket, partition.edges, columns), graph.node("column", detail="y")]
        key: Scalar = 0.0
        for digit, base in zip(digits, (*partition.shape, self.classes), strict=True):
            key = graph.total([graph.apply("multiply", key, base), digit])
        counts = self._shows(graph, partition.focus)
        if alone:
            shown = graph.total(self._shows(graph, (c,)) for c in range(len(self.relation.names)))
            counts = graph.all([counts, graph.apply("equal", shown, 1.0)])
        return graph.where(counts, key, _NOT_SHOWN)

    def _columns(self, graph: Graph, focus: Sequence[int]) -> list[Node]:
        return [graph.node("column", detail=self.relation.names[c]) for c in focus]

    def _shows(self, graph: Graph, focus: Focus) -> Scalar:
        doubtful = self._columns(graph, [c for c in focus if self.relation.has_gaps[c]])
        return graph.all(graph.node("shown", column) for column in doubtful)

    def _sums_in_sql(self, focus: Focus, terms: dict[int, Term]) -> dict[int, Sums | str]:
        """For each term its sums, or why it must be streamed."""
        found: dict[int, Sums | str] = {}
        traced: dict[int, tuple[Traced, Sums]] = {}
        aggregates = Aggregates(Graph(), self.relation.dialect.least_factor)
        for index, term in terms.items():
            seen = range(len(self.relation.names)) if term.gaps else focus
            try:
                columns, probed = self._columns(aggregates.graph, seen), self._probed(term)
                traced[index] = trace(term, columns, aggregates, probed, self.size), probed
            except NotSql as why:
                found[index] = str(why)
        if not traced:
            return found
        try:
            on_probe = self._aggregated(self.relation.points(self.probe), aggregates, focus)
            for each, probed in traced.values():
                _require_agreement(attrs.evolve(each, checked=True).sums(on_probe), probed)
            on_rows = self._aggregated(self.relation.source("sums", self.part), aggregates, focus)
            return found | {index: each.sums(on_rows) for index, (each, _) in traced.items()}
        except NotSql as why:
            return found | dict.fromkeys(traced, str(why))

    def _probed(self, term: Term) -> Sums:
        try:
            return sum_terms([term], [1.0], self.probe)
        except ValueError as error:  # If the table's rows do the same, the stream will say so.
            raise NotSql(f"it fails on points of the reference: {error}") from None

    def _aggregated(self, source: RowSource, aggregates: Aggregates, focus: Focus) -> Floats:
        """One statement for the plain sums, and one for those by cell."""
        graph, totals, shows = aggregates.graph, {}, self._shows(aggregates.graph, focus)
        for by_cell in (False, True):
            wanted = [each for each in aggregates.wanted if isinstance(each.key, Node) == by_cell]
            keys = {each.key: graph.where(shows, each.key, _NOT_SHOWN) for each in wanted}
            found = source.totals(list(keys.values()), [each.summand for each in wanted])
            totals.update({key: found[asked] for key, asked in keys.items()})
        return aggregates.read(totals)


def _require_agreement(in_sql: Sums, in_numpy: Sums) -> None:
    scale = np.sqrt(in_numpy.rows * np.asarray(in_numpy.squares))
    allowed = _AGREEMENT * (scale + min(scale.max(), 1)) + 1e-12
    if not np.all(np.abs(in_sql.total - in_numpy.total) <= allowed):
        raise NotSql("its SQL disagrees with NumPy on points of the reference")
