"""The abstract oracle: it validates, shares out ``delta`` and keeps the ledger."""

import abc
import math
from collections.abc import Iterable, Sequence
from typing import Any, ClassVar, overload

import attrs
import numpy as np

from oracles.arrays import Floats, probability
from oracles.interface.answers import Answer, CellAnswer, Ledger, Round, weighted_sum
from oracles.interface.declarations import Clean, ListedViews, Noise, View, Views
from oracles.interface.errors import UnanswerableQuery
from oracles.interface.inputs.distribution import Distribution
from oracles.interface.queries import AnyQuery, CellQuery, Focus, Query

DEFAULT_DELTA = 0.01


@attrs.frozen
class Request:
    """One validated round, as a backend receives it."""

    queries: tuple[AnyQuery, ...]
    delta: float
    """The probability with which any answer of this round may miss its tolerance."""
    share: float | None
    strict: bool

    def shortfall(self, answers: Iterable[Answer]) -> tuple[float, float] | None:
        """The tolerances asked for and reached, for the first answer that falls short."""
        for query, answer in zip(self.queries, answers, strict=True):
            if query.tolerance is not None and not answer.tolerance <= query.tolerance:
                return query.tolerance, answer.tolerance
        return None


class Oracle(abc.ABC):
    """Answers statistical queries about examples whose inputs come from ``inputs``.

    The promise: with probability ``1 - delta`` over the oracle's life, every answer is within
    its tolerance of the truth, also when queries depend on earlier answers.

    A backend supplies `answer_round`. `SimpleOracle` asks only for one answer at a time.
    """

    def __init__(
        self,
        inputs: Distribution,
        *,
        views: Iterable[View] | None = None,
        noise: Noise | None = None,
        delta: float = DEFAULT_DELTA,
    ) -> None:
        """By default, whole examples are visible and labels are clean."""
        self.inputs = inputs
        listed = [View(range(inputs.dimension))] if views is None else views
        self.views = listed if isinstance(listed, Views) else ListedViews(listed)
        self.noise: Noise = noise or Clean()
        self.delta = probability(delta, "delta")
        self.ledger = Ledger()
        self._attempts = 0

    @abc.abstractmethod
    def answer_round(self, request: Request) -> Round[Answer]:
        """One answer for each query, and a `CellAnswer` for a `CellQuery`. Call `ask`, not this."""

    @property
    def remaining(self) -> float:
        """Examples not yet spent; infinite if the oracle is exact or open-ended."""
        return math.inf

    def can_see(self, focus: Iterable[int]) -> bool:
        return self.views.shows(focus)

    def edges(self, coordinate: int) -> Floats | None:
        """The edges that all published counts of this coordinate share; None if any will do."""
        return self.views.edges(coordinate)

    @overload
    def ask(
        self, queries: Sequence[CellQuery], *, share: float | None = ..., strict: bool = ...
    ) -> Round[CellAnswer]: ...
    @overload
    def ask(
        self, queries: Sequence[AnyQuery], *, share: float | None = ..., strict: bool = ...
    ) -> Round[Answer]: ...
    def ask(
        self, queries: Sequence[AnyQuery], *, share: float | None = None, strict: bool = True
    ) -> Round[Any]:
        """Answer one round, or raise `UnanswerableQuery` and spend nothing.

        On a budget, ``share`` spends that part of what is left. With ``strict=False`` a
        tolerance is an aim, and an answer that falls short is returned with the one it reached.
        """
        checked = self._checked(queries)
        if share is not None and not 0 < share <= 1:
            raise ValueError(f"share={share!r} must lie in (0, 1].")
        if not checked:
            return Round(())
        # The slices sum to delta. A refusal tells one bit about the rows, so it takes one too.
        self._attempts += 1
        delta = self.delta / (self._attempts * (self._attempts + 1))
        request = Request(checked, delta, share, strict)
        answers = self.answer_round(request)
        if strict and (shortfall := request.shortfall(answers)):
            raise UnanswerableQuery(
                "tolerance={:.3g} is out of this oracle's reach; it can give {:.3g}. Ask for "
                "that, or pass strict=False to take the best available.".format(*shortfall)
            )
        self._record(checked, answers)
        return answers

    def _checked(self, queries: Sequence[AnyQuery]) -> tuple[AnyQuery, ...]:
        if isinstance(queries, AnyQuery):
            raise TypeError("ask takes a list of queries; write ask([query]).")
        listed = tuple(queries)
        for query in listed:
            if not isinstance(query, AnyQuery):
                raise TypeError(f"{query!r} is not a Query, FragmentQuery or CellQuery.")
        dimension = self.inputs.dimension
        for focus in dict.fromkeys(t.focus for query in listed for t in query.terms(dimension)):
            self._check_focus(focus)
        return listed

    def _check_focus(self, focus: Focus) -> None:
        last = self.inputs.dimension - 1
        if max(focus, default=0) > last:
            raise UnanswerableQuery(f"focus={focus} is out of range: coordinates are 0 to {last}.")
        if not self.can_see(focus):
            raise UnanswerableQuery(
                f"No source of this oracle shows all of focus={focus}. Ask about a focus in "
                "oracle.views, or use an oracle with more coordinates visible."
            )

    def _record(self, queries: tuple[AnyQuery, ...], answers: Round[Answer]) -> None:
        tolerances = [q.tolerance or a.tolerance for q, a in zip(queries, answers, strict=True)]
        self.ledger = Ledger(
            queries=self.ledger.queries + len(queries),
            rounds=self.ledger.rounds + 1,
            samples=self.ledger.samples + answers.samples,
            values=self.ledger.values + sum(np.size(answer.value) for answer in answers),
            smallest_tolerance=min(self.ledger.smallest_tolerance, *tolerances),
        )


class SimpleOracle(Oracle):
    """An oracle that answers one plain `Query` at a time; the other kinds reduce to that."""

    finest_aim: ClassVar[float] = 0.003
    """Where a tolerance is only an aim, `answer` is asked for no less than this. Learners aim far
    lower where that is free, and drawing rows for such an aim would take hours."""

    @abc.abstractmethod
    def answer(self, query: Query, delta: float) -> Answer:
        """The query's mean, with every entry within tolerance except with probability delta."""

    def answer_cells(self, query: CellQuery, delta: float) -> CellAnswer:
        """Override this where cells can be answered faster than their indicator functions."""
        flat = self._answer_terms(query, delta)
        value = np.reshape(flat.value, (*query.partition.shape, 2))
        return CellAnswer(
            value,
            flat.tolerance,
            flat.samples,
            effective_size=flat.effective_size,
            frequencies=value,
        )

    def answer_round(self, request: Request) -> Round[Answer]:
        delta = request.delta / len(request.queries)
        floor = 0.0 if request.strict else self.finest_aim
        queries = [
            attrs.evolve(q, tolerance=floor) if q.tolerance and q.tolerance < floor else q
            for q in request.queries
        ]
        answers = [
            self.answer_cells(q, delta)
            if isinstance(q, CellQuery)
            else self._answer_terms(q, delta)
            for q in queries
        ]
        return Round(answers, sum(answer.samples for answer in answers))

    def _answer_terms(self, query: AnyQuery, delta: float) -> Answer:
        terms = query.terms(self.inputs.dimension)
        parts = [
            self.answer(Query(term, term.focus, query.tolerance, term.bounds), delta / len(terms))
            for term in terms
        ]
        mean = weighted_sum(parts, [1 / len(terms)] * len(terms))
        # Rounding must not lift a mean of tolerances above the largest.
        return attrs.evolve(mean, tolerance=min(mean.tolerance, max(p.tolerance for p in parts)))
