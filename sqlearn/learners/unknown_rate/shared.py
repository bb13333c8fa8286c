"""What the runs at different guesses share: the noisy oracle, its cells and its families."""

import math
from collections.abc import Hashable, Sequence
from typing import Any

import attrs
from numpy.typing import ArrayLike

from oracles.arrays import Floats, Ints
from oracles.interface import (
    AnyQuery,
    Member,
    Oracle,
    QueryFamily,
    Round,
    UnanswerableQuery,
)


class FamilyRelay:
    """One family for the oracle, in place of the copy that a learner builds in each run.

    Rows are bound to a family by identity, so a later run's copy would find them spent. The oracle
    checks that a bound family's function does not change, and here that is the latest copy's.
    """

    def __init__(self, first: QueryFamily) -> None:
        self.latest = first
        self.family = attrs.evolve(first, function=self._call)
        self.asked = False

    def _call(self, w: Floats, x: Floats, y: Ints) -> ArrayLike:
        return self.latest.function(w, x, y)


@attrs.define
class SharedOracle:
    oracle: Oracle
    most_gain: float
    """The most that a correction can magnify errors: ``1 / (1 - 2 * bound)`` for uniform flips."""
    headroom: float = attrs.field(default=2, kw_only=True)
    """A tolerance over the part of it that the oracle's error may take. The rest is for the error
    of the guess, which only a proof needs."""
    budget: float = math.inf
    """The examples that the current sweep may still spend."""
    rounds: int = 1
    """How many a run is expected to take, to ration its examples by."""
    relays: dict[Hashable, FamilyRelay] = attrs.field(factory=dict)
    _cells: dict[Sequence[AnyQuery], Round[Any]] = attrs.field(factory=dict, init=False)

    def tightened(self, query: AnyQuery, gain: float) -> AnyQuery:
        """So that its error, once magnified by the correction, leaves the headroom."""
        divisor = 1.0005 * self.headroom * gain
        return attrs.evolve(query, tolerance=query.tolerance and query.tolerance / divisor)

    def start_sweep(self, budget: float) -> None:
        """With examples to spend, earlier answers are too rough to keep."""
        self.budget = budget
        if not self.oracle.can_refine:
            self._cells.clear()

    def ask_cells(self, queries: Sequence[AnyQuery], most: float) -> Round[Any]:
        """Finely enough for every guess, so that one answer serves them all. Only cells can be
        remembered: the same function object may compute something else later."""
        if (answers := self._cells.get(queries)) is None:
            finer = [self.tightened(query, self.most_gain) for query in queries]
            answers = self._cells[queries] = self.ask(finer, most)
        return answers

    def ask(self, queries: Sequence[AnyQuery], most: float) -> Round[Any]:
        oracle = self.oracle
        if all(isinstance(query, Member) for query in queries):
            # These rows will serve every run, so nothing is held back.
            return oracle.ask(queries, strict=False)
        if (most := min(most, self.budget)) < 1 <= oracle.remaining:
            raise UnanswerableQuery(
                f"A budget of {oracle.all_examples:,.0f} examples leaves none for one of this "
                "learner's rounds; supply more examples."
            )
        # The best available is all that the run may spend, and not only what is already spent.
        share = 1 if any(query.tolerance is None for query in queries) else None
        answers = oracle.ask(queries, share=share, most=max(most, 1), strict=False)
        self.budget -= answers.samples
        return answers
