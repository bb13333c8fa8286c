"""One life of an oracle under test: what it is asked, and the rules that every reply must keep."""

import functools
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
    QueryFamily,
    StepFunction,
    UnanswerableQuery,
)
from oracles.interface.code import as_code
from sqlearn.testing.overfitting import NARROW_CELLS, AmongInputs, InChosenCells, InFullCells
from sqlearn.testing.query_strategies import Formula, FragmentFormula, LabelWithGaps, cuts_at
from sqlearn.testing.search import Broken

_MOST_VIEWS = 6
_MOST_FOCI = 30
_BEST_AVAILABLE_ROWS = 10**5
_FINER = 10
_FAMILY_ROWS = 2_000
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
        rounds.append(self._steps(rounds[0]))
        rounds = [list(filter(self._is_shown, each)) for each in rounds]
        steps = [functools.partial(self._ask_somehow, each) for each in rounds]
        # A small budget may not last, so each kind of query sometimes goes first.
        for step in rng.permutation(np.array([*steps, self._ask_family, self._ask_about_inputs])):
            step()
        self._ask_adaptively()
        if self._inputs.support is not None:
            self._ask_finely()
        if not self._oracle.can_refine:
            self._ask_best(rounds[0])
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
        return [
            *listed,
            Formula("matrix", self._middle[:1]).query((0,), self._tolerance),
            Query(LabelWithGaps(), tolerance=self._tolerance, gaps=True),
            FragmentQuery(spread, tolerance=self._tolerance),
        ]

    def _cells(self, foci: Sequence[Focus]) -> list[AnyQuery]:
        pairs = [focus for focus in foci if len(focus) == 2][:2]
        return [
            CellQuery(f, [sorted({self._low[c], self._middle[c]}) for c in f], self._tolerance)
            for f in [*(focus for focus in foci if len(focus) == 1), *pairs]
        ]

    def _steps(self, cells: Sequence[AnyQuery]) -> list[AnyQuery]:
        """A step function on the first cells of one coordinate, and two of its predicates."""
        listed = (query.partition for query in cells if isinstance(query, CellQuery))
        if (partition := next((p for p in listed if len(p.focus) == 1), None)) is None:
            return []
        values = np.add.outer(np.arange(partition.size), 2 * np.arange(self._oracle.classes)) % 3
        functions = [StepFunction(partition, values / 2, levels) for levels in (None, [0.2, 0.7])]
        return [Query.of_steps(function, self._tolerance) for function in functions]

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
        if not queries or self._ask(queries) or self._ask(queries, strict=False, rounds=2):
            return
        if len(queries) > 1:
            for query in queries:
                self._ask([query])

    def _ask_best(self, queries: list[AnyQuery]) -> None:
        if queries:
            best = [attrs.evolve(query, tolerance=None) for query in queries]
            self._ask(best, most=_BEST_AVAILABLE_ROWS)

    def _ask_finely(self) -> None:
        """Exposes a fixed sample size. Only an exact truth can judge so fine an answer."""
        query = Formula("both", self._middle[:1]).query((0,), self._tolerance / _FINER)
        if self._is_shown(query):
            self._ask([query])

    def _ask_family(self) -> None:
        """Find the cells that are too full, then ask the member that adds them up."""
        edges = self._inputs.quantile_edges(0, NARROW_CELLS)
        family = QueryFamily(InChosenCells(edges), len(edges) + 1, focus=(0,))
        each = family.at(np.zeros(family.parameters), self._tolerance)
        rows = max(min(_FAMILY_ROWS, self._oracle.remaining / 2), 1)
        if self._is_shown(each) and self._ask([each], strict=False, most=rows):
            full = self.replies[-1][1].value > 1 / family.parameters
            # With no tolerance, a budget answers from the same rows.
            aim = self._tolerance if self._oracle.can_refine else None
            self._ask([family.at(full, aim)], strict=False, most=rows)

    def _ask_about_inputs(self) -> None:
        inputs = self._oracle.inputs
        if math.isfinite(inputs.effective_size) and inputs.support and self._oracle.can_see((0,)):
            query = Query(AmongInputs(inputs.support.points[:, 0]), (0,), self._tolerance)
            self._ask([query], strict=False, rounds=2)

    def _ask_adaptively(self) -> None:
        """Ask about the narrow cells that came out too full. Reused rows are too full again."""
        sizes = [answer.samples for query, answer in self.replies if type(query) is Query]
        shown = [query.focus for query, _ in self.replies if type(query) is Query]
        focus = next((focus for focus in shown if focus and len(focus) == 1), None)
        if focus is None or not 0 < min(sizes) <= _OVERFITTED_ROWS:
            return
        edges = self._inputs.quantile_edges(focus[0], NARROW_CELLS)
        if len(edges) == NARROW_CELLS - 1 and self._ask(
            [CellQuery(focus, [edges], self._tolerance)]
        ):
            full = self.replies[-1][1].value.sum(axis=1) > 1 / NARROW_CELLS
            self._ask([Query(InFullCells(edges, full), focus, self._tolerance)])

    def _ask(self, queries: list[AnyQuery], **options: Any) -> bool:
        before, possible = self._oracle.ledger, all(map(self._oracle.can_answer, queries))
        try:
            answers = list(self._oracle.ask(queries, **options))
        except UnanswerableQuery as refusal:
            self.refusal = f"It refused with: {refusal}"
            if self._oracle.ledger != before:
                raise Broken("A refused round changed its ledger; it must spend nothing.") from None
            return False
        if not possible and all(map(self._is_shown, queries)):
            raise Broken(f"It answered {as_code(queries)}, though can_answer said it could not.")
        if len(answers) != len(queries):
            raise Broken(f"It gave {len(answers)} answers to {len(queries)} queries.")
        if (counted := self._oracle.ledger.queries - before.queries) != len(queries):
            raise Broken(f"Its ledger counted {counted} queries for a round of {len(queries)}.")
        for query, answer in zip(queries, answers, strict=True):
            _check_form(query, answer, strict=options.get("strict", True))
            self.replies.append((query, answer))
        return True


def _check_form(query: AnyQuery, answer: Answer, *, strict: bool) -> None:
    limit = query.tolerance if strict and query.tolerance else math.inf
    if not (np.isfinite(answer.value).all() and 0 <= answer.tolerance <= limit):
        raise Broken(
            f"It answered {as_code(query)} with {answer.value} and tolerance {answer.tolerance}. "
            "A value must be finite, and its tolerance from 0 to the one asked for."
        )
    if not (np.isfinite(answer.variance).all() and answer.variance.min(initial=0) >= -1e-15):
        raise Broken(f"Its answer to {as_code(query)} declares the variance {answer.variance}.")
    if isinstance(query, CellQuery):
        correction = getattr(answer, "correction", None)
        observed = answer.value if correction is None else answer.value @ correction
        frequencies = getattr(answer, "frequencies", observed)
        if np.abs(frequencies - observed).max() > 4 * answer.tolerance + 1e-9:
            raise Broken(
                f"Its answer to {as_code(query)} has frequencies {frequencies.tolist()}, but its "
                f"value and correction imply {observed.tolist()}."
            )
