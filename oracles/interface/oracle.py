"""The abstract oracle: it validates, shares out ``delta``, plans a budget and keeps the ledger."""

import abc
import math
from collections.abc import Iterable, Sequence
from typing import Any, overload

import attrs
import numpy as np

from oracles.arrays import MAX_CLASSES, Floats, probability, whole_number
from oracles.interface.answers import Answer, CellAnswer, Ledger, Round, UnanswerableQuery
from oracles.interface.declarations import Clean, ListedViews, Noise, View, Views
from oracles.interface.families import Member, QueryFamily
from oracles.interface.inputs.distribution import Distribution
from oracles.interface.queries import AnyQuery, CellQuery, Focus, counted_on

DEFAULT_DELTA = 0.01


@attrs.frozen
class Request:
    """One validated round, as a backend receives it."""

    queries: tuple[AnyQuery, ...]
    delta: float
    """The probability with which any answer of this round may miss its tolerance."""
    share: float | None
    """The part of what is left of a budget to spend, whatever the tolerances need."""
    strict: bool
    most: float = math.inf
    """The most examples to spend."""
    rounds: int | None = None
    """How many the learner has still to ask, this one included, if it said."""

    @property
    def wants_best(self) -> bool:
        return any(query.tolerance is None for query in self.queries)

    def allowance(self, remaining: float) -> float:
        """The most that this round may spend of what is left of a budget."""
        if self.share is not None and self.share < 1:  # A float cannot hold every large integer.
            remaining = min(max(remaining * self.share, 1), remaining)
        return min(remaining, self.most)

    def shortfall(self, answers: Iterable[Answer]) -> tuple[float, float] | None:
        """The tolerances asked for and reached, for the first answer that falls short."""
        for query, answer in zip(self.queries, answers, strict=True):
            if query.tolerance is not None and not answer.tolerance <= query.tolerance:
                return query.tolerance, answer.tolerance
        return None

    def put_to(self, oracle: "Oracle") -> Round[Answer]:
        """For a wrapper: ask the same of the oracle inside it."""
        rounds = self.rounds if self.share is None else None
        return oracle.ask(
            self.queries, rounds=rounds, share=self.share, most=self.most, strict=self.strict
        )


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
        classes: int = 2,
        delta: float = DEFAULT_DELTA,
    ) -> None:
        """By default, whole examples are visible, with clean labels of two classes. Examples
        without a label have one class."""
        self.inputs, self.dimension = inputs, inputs.dimension
        listed = [View(range(self.dimension))] if views is None else views
        self.views = listed if isinstance(listed, Views) else ListedViews(listed)
        self.noise: Noise = noise or Clean()
        self.classes = whole_number(classes, "classes", most=MAX_CLASSES)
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

    @property
    def all_examples(self) -> float:
        """Its whole budget, spent or not."""
        return self.remaining + self.ledger.samples

    @property
    def can_refine(self) -> bool:
        """Whether it has no budget to run out of, so that any answer can be asked more finely."""
        return math.isinf(self.remaining)

    @property
    def privacy_noise(self) -> float:
        """Above 0 if every answer costs privacy, also a family's, so that a learner should ask few.

        It is the deviation of the noise on each entry of a mean of vectors of length at most 1, if
        one query got all that is left. Dividing that among k multiplies it by the root of k.
        """
        return 0.0

    def can_see(self, focus: Iterable[int]) -> bool:
        return self.views.shows(focus)

    def can_answer(self, query: AnyQuery) -> bool:
        """Whether this could be asked now, at some tolerance. Finding out costs nothing."""
        return all(self.can_see(term.focus) for term in query.terms(self.dimension))

    def edges(self, coordinate: int) -> Floats | None:
        """The edges that all published counts of this coordinate share; None if any will do."""
        return self.views.edges(coordinate)

    def require_two_classes(self, who: str) -> None:
        if self.classes != 2:
            found = "no labels" if self.classes == 1 else f"{self.classes} classes"
            raise ValueError(
                f"{who} is for two classes, but this oracle has {found}. Give it labels of 0 "
                "and 1, for example y == k for one class against the rest."
            )

    @overload
    def ask(
        self,
        queries: Sequence[CellQuery],
        *,
        rounds: int | None = ...,
        share: float | None = ...,
        most: float = ...,
        strict: bool = ...,
    ) -> Round[CellAnswer]: ...
    @overload
    def ask(
        self,
        queries: Sequence[AnyQuery],
        *,
        rounds: int | None = ...,
        share: float | None = ...,
        most: float = ...,
        strict: bool = ...,
    ) -> Round[Answer]: ...
    def ask(
        self,
        queries: Sequence[AnyQuery],
        *,
        rounds: int | None = None,
        share: float | None = None,
        most: float = math.inf,
        strict: bool = True,
    ) -> Round[Any]:
        """Answer one round, or raise `UnanswerableQuery` and spend nothing.

        ``rounds`` is how many the learner has still to ask, this one included. A budget is then
        divided evenly among them, and an oracle without one goes by the tolerances. ``share``
        spends just that part of what is left of a budget, and ``most`` is a limit in examples.

        With ``strict=False`` a tolerance is an aim, and an answer that falls short is returned
        with the one it reached.
        """
        checked = self._checked(queries)
        share, most = _planned(checked, self.remaining, rounds, share, most)
        if not checked:
            return Round(())
        # The slices sum to delta. A refusal tells one bit about the rows, so it takes one too.
        self._attempts += 1
        delta = self.delta / (self._attempts * (self._attempts + 1))
        request = Request(checked, delta, share, strict, most, rounds)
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
            if isinstance(query, QueryFamily):
                raise TypeError("A family is asked at its parameters; write ask([family.at(w)]).")
            if not isinstance(query, AnyQuery):
                raise TypeError(f"{query!r} is not a Query, FragmentQuery or CellQuery.")
        foci = (term.focus for query in listed for term in query.terms(self.dimension))
        for focus in dict.fromkeys(foci):
            self._check_focus(focus)
        return listed

    def _check_focus(self, focus: Focus) -> None:
        last = self.dimension - 1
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


def _planned(
    queries: Sequence[AnyQuery],
    remaining: float,
    rounds: int | None,
    share: float | None,
    most: float,
) -> tuple[float | None, float]:
    """The ``share`` and ``most`` of a request, from the options of `Oracle.ask`."""
    if share is not None and not 0 < share <= 1:
        raise ValueError(f"share={share!r} must lie in (0, 1].")
    if not most >= 1:
        raise ValueError(f"most={most!r} must be at least one example.")
    if rounds is None:
        return share, most
    if share is not None:
        raise ValueError(f"Give rounds={rounds!r} or share={share!r}, but not both.")
    rounds = whole_number(rounds, "rounds")
    # A family's rows answer all of its rounds, so there is nothing to divide.
    if math.isinf(remaining) or all(isinstance(query, Member) for query in queries):
        return None, most
    # Counting takes no longer with more examples. Running a function does, so that takes no
    # more of its part than the tolerance needs.
    if all(map(counted_on, queries)):
        return 1 / rounds, most
    return None, min(most, max(remaining / rounds, 1))
