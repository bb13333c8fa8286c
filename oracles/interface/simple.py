"""The short way to write a backend: answer one plain query at a time."""

import abc
import functools
import itertools
import math
from typing import ClassVar

import attrs
import numpy as np

from oracles.arrays import Floats, Ints
from oracles.interface.answers import Answer, CellAnswer, Round, UnanswerableQuery, weighted_sum
from oracles.interface.oracle import Oracle, Request
from oracles.interface.queries import AnyQuery, CellQuery, Focus, Query, Term, steps_of
from oracles.interface.values import envelope

MAX_AVERAGED_VIEWS = 2_000


class SimpleOracle(Oracle):
    """Every kind of query reduces to a plain `Query` with one pair of bounds, for `answer`."""

    finest_aim: ClassVar[float] = 0.003
    """Where a tolerance is only an aim, `answer` is asked for no less than this. Learners aim far
    lower where that is free, and drawing rows for such an aim would take hours."""
    cheap_cells: ClassVar[bool] = False
    """Whether `answer_cells` is so fast and fine that step functions should try it first."""

    @abc.abstractmethod
    def answer(self, query: Query, delta: float) -> Answer:
        """The query's mean, with every entry within tolerance except with probability delta."""

    def answer_cells(self, query: CellQuery, delta: float) -> CellAnswer:
        """Override this where cells can be answered faster than their indicator functions."""
        flat = self._answer_terms(query, delta)
        value = np.reshape(flat.value, (*query.partition.shape, self.classes))
        return CellAnswer(
            value,
            flat.tolerance,
            flat.samples,
            effective_size=flat.effective_size,
            added_variance=flat.added_variance,
            frequencies=value,
        )

    def answer_round(self, request: Request) -> Round[Answer]:
        # A step function may be tried on its cells and then by itself.
        delta = request.delta / sum(2 if steps_of(query) else 1 for query in request.queries)
        floor = 0.0 if request.strict else self.finest_aim
        tables: dict[CellQuery, CellAnswer] = {}
        answers: list[Answer] = []
        samples = 0
        for asked in request.queries:
            answer = self._through_cells(asked, request.strict, delta, tables)
            if answer is None:
                too_fine = asked.tolerance and asked.tolerance < floor
                query = attrs.evolve(asked, tolerance=floor) if too_fine else asked
                if isinstance(query, CellQuery):
                    answer = self.answer_cells(query, delta)
                else:
                    answer = self._answer_terms(query, delta)
                samples += answer.samples
            answers.append(answer)
        return Round(answers, samples + sum(table.samples for table in tables.values()))

    def _through_cells(
        self, query: AnyQuery, strict: bool, delta: float, tables: dict[CellQuery, CellAnswer]
    ) -> Answer | None:
        """A round's step functions share ``tables``. None where the function must be run."""
        if (steps := steps_of(query)) is None:
            return None
        # Predicates are too many to run for what is only an aim.
        rough_will_do = steps.levels is not None and not strict
        if not (rough_will_do or self.cheap_cells):
            return None
        partition, aim = steps.partition, query.tolerance
        if aim:
            size = partition.size * self.classes * np.abs(steps.bounds).max()
            aim = max(2.0 ** math.floor(math.log2(aim / size)), self.finest_aim)
        if (cells := CellQuery(partition.focus, partition.edges, aim)) not in tables:
            tables[cells] = self.answer_cells(cells, delta)
        answer = steps.from_cells(tables[cells])
        return (
            answer if rough_will_do or answer.tolerance <= (query.tolerance or math.inf) else None
        )

    def _answer_terms(self, query: AnyQuery, delta: float) -> Answer:
        terms = query.terms(self.dimension, self.classes)
        if terms[0].gaps:
            terms = self._in_each_view(terms[0])
        bounds = envelope(query.bounds)
        parts = [
            self.answer(Query(term, term.focus, query.tolerance, bounds), delta / len(terms))
            for term in terms
        ]
        if len(parts) == 1:
            return parts[0]
        mean = weighted_sum(parts, [1 / len(terms)] * len(terms))
        # Rounding must not lift a mean of tolerances above the largest.
        return attrs.evolve(mean, tolerance=min(mean.tolerance, max(p.tolerance for p in parts)))

    def _in_each_view(self, term: Term) -> list[Term]:
        """An example is taken to show one of the views, drawn uniformly."""
        foci = [view.focus for view in itertools.islice(self.views, MAX_AVERAGED_VIEWS + 1)]
        if len(foci) > MAX_AVERAGED_VIEWS:
            raise UnanswerableQuery(
                f"A query with gaps is averaged over at most {MAX_AVERAGED_VIEWS:,} views, and "
                "this oracle has more. Use one that draws examples, such as SampleOracle."
            )

        def with_gaps(focus: Focus, shown: Floats, y: Ints) -> Floats:
            x = np.full((len(y), self.dimension), np.nan)
            x[:, focus] = shown
            return term(x, y)

        return [Term(functools.partial(with_gaps, focus), focus, term.bounds) for focus in foci]
