"""One life of an oracle under test: what it is asked, and the rules that every reply must keep."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import attrs
import numpy as np

from oracles import (
    Answer,
    AnyQuery,
    CellQuery,
    Distribution,
    Focus,
    FragmentQuery,
    Oracle,
    Query,
    UnanswerableQuery,
)
from sqlearn.testing.display import as_code
from sqlearn.testing.query_strategies import Formula, FragmentFormula, cuts_at
from sqlearn.testing.search import Broken

_MOST_VIEWS = 6
_MOST_FOCI = 30
_BEST_AVAILABLE_ROWS = 10**5
_FINER = 10
_NARROW_CELLS = 128
_OVERFITTED_ROWS = 30_000  # With more, a vector of that many cells costs too much to ask for.


class Interview:
    """Puts a fixed set of questions, and the case's own, to whatever the oracle says it shows."""

    def __init__(
        self, oracle: Oracle, inputs: Distribution, tolerance: float, visible: int | None
    ) -> None:
        self._oracle, self._inputs, self._tolerance = oracle, inputs, tolerance
        self._most = inputs.dimension if visible is None else visible
        self._views = list(oracle.views)
        self._middle, self._low = cuts_at(inputs, 0.5), cuts_at(inputs, 0.2)
        self.replies: list[tuple[AnyQuery, Answer]] = []
        self.refusal = "Its views show no coordinate."

    def conduct(self, drawn: Sequence[AnyQuery], rng: np.random.Generator) -> None:
        coordinates = range(self._inputs.dimension)
        subsets = (itertools.combinations(coordinates, size + 1) for size in coordinates)
        foci = [*itertools.islice(itertools.chain(*subsets), _MOST_FOCI), tuple(coordinates)]
        foci = list(dict.fromkeys(foci))
        questions = [*self._functions(foci), *self._cells(foci), *drawn]
        for query in questions:
            if not self._is_shown(query):
                self._expect_refusal(query)
        rounds = [self._published() or self._cells(foci), self._functions(foci), list(drawn)]
        budget = self._oracle.remaining
        # A small budget may not last, so each kind of query sometimes goes first.
        for index in rng.permutation(len(rounds)):
            self._ask_somehow(list(filter(self._is_shown, rounds[index])))
        self._ask_adaptively()
        if self._inputs.support is not None and rng.random() < 0.5:
            self._ask_finely()
        if math.isfinite(budget):
            self._ask_best(list(filter(self._is_shown, rounds[0])))
            if self._oracle.remaining < 0:
                raise Broken(f"It spent {-self._oracle.remaining:,} examples beyond its budget.")

    def _functions(self, foci: Sequence[Focus]) -> list[AnyQuery]:
        """Events of probability near a half vary the most, and so show a lack of examples."""
        listed: list[AnyQuery] = []
        for focus in foci:
            cuts = tuple(self._middle[c] for c in focus)
            plain = Formula("y xor above", cuts).query(focus, self._tolerance)
            if len(focus) == 1:
                listed += [Formula(s, cuts).query(focus, self._tolerance) for s in ("y", "above")]
            if len(focus) == self._inputs.dimension:
                listed.append(attrs.evolve(plain, focus=None))
            elif len(focus) <= 2:
                listed.append(plain)
        spread = FragmentFormula("y and above", self._middle)
        return [*listed, FragmentQuery(spread, tolerance=self._tolerance)]

    def _cells(self, foci: Sequence[Focus]) -> list[AnyQuery]:
        pairs = [focus for focus in foci if len(focus) == 2][:2]
        return [
            CellQuery(f, [sorted({self._low[c], self._middle[c]}) for c in f], self._tolerance)
            for f in [*(focus for focus in foci if len(focus) == 1), *pairs]
        ]

    def _published(self) -> list[AnyQuery]:
        """Counts answer only at their own edges: all of them, and every other one."""
        return [
            CellQuery(view.focus, [row[::step] for row in view.edges], self._tolerance)
            for view in self._views[:_MOST_VIEWS]
            if view.edges is not None
            for step in (1, 2)
        ]

    def _is_shown(self, query: AnyQuery) -> bool:
        return all(
            len(term.focus) <= self._most
            and self._oracle.can_see(term.focus)
            and any(set(term.focus) <= set(view.focus) for view in self._views)
            for term in query.terms(self._inputs.dimension)
        )

    def _expect_refusal(self, query: AnyQuery) -> None:
        refusal = self.refusal
        if self._ask([query]):
            shown = [
                view.focus for view in self._views[:_MOST_VIEWS] if len(view.focus) <= self._most
            ]
            raise Broken(
                f"It answered {as_code(query)}, which is about hidden coordinates: it may show "
                f"only {shown}. It must raise UnanswerableQuery."
            )
        self.refusal = refusal

    def _ask_somehow(self, queries: list[AnyQuery]) -> None:
        """A refusal is no fault, so go on to what the oracle can do."""
        share = {"share": 0.5} if math.isfinite(self._oracle.remaining) else {}
        affordable = self._oracle.remaining <= _BEST_AVAILABLE_ROWS or not share
        if not queries or self._ask(queries):
            return
        if affordable and self._ask(queries, strict=False, **share):
            return
        if len(queries) > 1:
            for query in queries:
                self._ask([query])

    def _ask_best(self, queries: list[AnyQuery]) -> None:
        left = self._oracle.remaining
        share = {"share": _BEST_AVAILABLE_ROWS / left} if left > _BEST_AVAILABLE_ROWS else {}
        if queries:
            self._ask([attrs.evolve(query, tolerance=None) for query in queries], **share)

    def _ask_finely(self) -> None:
        """Exposes a fixed sample size. Only an exact truth can judge so fine an answer."""
        query = Formula("above", self._middle[:1]).query((0,), self._tolerance / _FINER)
        if self._is_shown(query):
            self._ask([query])

    def _ask_adaptively(self) -> None:
        """Ask about the narrow cells that came out too full. Reused rows are too full again."""
        sizes = [answer.samples for query, answer in self.replies if isinstance(query, Query)]
        shown = [query.focus for query, _ in self.replies if isinstance(query, Query)]
        focus = next((focus for focus in shown if focus and len(focus) == 1), None)
        if focus is None or not 0 < min(sizes) <= _OVERFITTED_ROWS:
            return
        edges = self._inputs.quantile_edges(focus[0], _NARROW_CELLS)
        if len(edges) == _NARROW_CELLS - 1 and self._ask(
            [CellQuery(focus, [edges], self._tolerance)]
        ):
            full = self.replies[-1][1].value.sum(axis=1) > 1 / _NARROW_CELLS
            self._ask([Query(_InFullCells(edges, full), focus, self._tolerance)])

    def _ask(self, queries: list[AnyQuery], **options: Any) -> bool:
        before = self._oracle.ledger
        try:
            answers = list(self._oracle.ask(queries, **options))
        except UnanswerableQuery as refusal:
            self.refusal = f"It refused with: {refusal}"
            if self._oracle.ledger != before:
                raise Broken("A refused round changed its ledger; it must spend nothing.") from None
            return False
        if len(answers) != len(queries):
            raise Broken(f"It gave {len(answers)} answers to {len(queries)} queries.")
        if (counted := self._oracle.ledger.queries - before.queries) != len(queries):
            raise Broken(f"Its ledger counted {counted} queries for a round of {len(queries)}.")
        for query, answer in zip(queries, answers, strict=True):
            _check_form(query, answer, strict=options.get("strict", True))
            self.replies.append((query, answer))
        return True


class _InFullCells:
    def __init__(self, edges: np.ndarray, full: np.ndarray) -> None:
        self._edges, self._full = edges, full

    def __call__(self, x: np.ndarray, y: np.ndarray) -> Any:
        return self._full[np.digitize(x[:, 0], self._edges)]

    def __repr__(self) -> str:
        return "<x lies in a cell that the last answer overstated; are rows being reused?>"


def _check_form(query: AnyQuery, answer: Answer, *, strict: bool) -> None:
    limit = query.tolerance if strict and query.tolerance else math.inf
    if not (np.isfinite(answer.value).all() and 0 <= answer.tolerance <= limit):
        raise Broken(
            f"It answered {as_code(query)} with {answer.value} and tolerance {answer.tolerance}. "
            "A value must be finite, and its tolerance from 0 to the one asked for."
        )
    if isinstance(query, CellQuery):
        correction = getattr(answer, "correction", None)
        observed = answer.value if correction is None else answer.value @ correction
        frequencies = getattr(answer, "frequencies", observed)
        if np.abs(frequencies - observed).max() > 4 * answer.tolerance + 1e-9:
            raise Broken(
                f"Its answer to {as_code(query)} has frequencies {frequencies.tolist()}, but its "
                f"value and correction imply {observed.tolist()}."
            )
