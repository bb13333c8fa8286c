"""Asking on a budget that later rounds must share."""

import math
from collections.abc import Sequence
from typing import Any

from oracles.interface import AnyQuery, CellQuery, Oracle, Round, UnanswerableQuery
from oracles.interface.concentration import rows_needed
from sqlearn.learners.fit import Status

_DELTA = 1e-12  # Small enough to stand for any oracle's share of delta for one entry.


def ask_within(oracle: Oracle, queries: Sequence[AnyQuery], allowance: float) -> Round[Any]:
    """Aim for the tolerances, but spend at most ``allowance`` of a budget's examples."""
    if math.isinf(oracle.remaining) or oracle.remaining == 0:
        return oracle.ask(queries, strict=False)
    if allowance < 1:
        raise UnanswerableQuery(
            f"A budget of {oracle.remaining + oracle.ledger.samples:,.0f} examples leaves none for "
            "one of this learner's rounds; supply more examples."
        )
    if allowance >= oracle.remaining:
        return oracle.ask(queries, strict=False)
    needed = max(_examples_needed(oracle, query) for query in queries)
    return oracle.ask(queries, share=min(needed, allowance) / oracle.remaining, strict=False)


def shortfall_status(oracle: Oracle) -> Status:
    return "precision limit" if math.isinf(oracle.remaining) else "budget exhausted"


def _examples_needed(oracle: Oracle, query: AnyQuery) -> float:
    """An estimate on the high side. Only the oracle knows how many examples show a focus."""
    dimension = oracle.inputs.dimension
    if query.tolerance is None:
        return math.inf
    if isinstance(query, CellQuery):  # Cheap at any size; known noise may magnify the error.
        return rows_needed(20, query.tolerance, _DELTA) * dimension
    shown = 1 if oracle.can_see(range(dimension)) else dimension
    return rows_needed(query.bounds[1] - query.bounds[0], query.tolerance, _DELTA) * shown
