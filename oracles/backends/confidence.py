"""How an oracle's ``delta`` is divided among its bounds, and the rows that each bound needs."""

import math

import attrs

from oracles.interface import Request
from oracles.interface.concentration import entry_delta, rows_needed, rows_needed_at

ALONE_SHARE = 1 / 8
"""Of the bound on all intervals, for the examples that show a coordinate and no other."""


@attrs.frozen
class Confidence:
    """Half of ``delta`` goes to the rounds. The other half goes to the bound on all intervals,
    or without a budget, which reuses nothing, to a second draw where the first was too small."""

    delta: float
    dimension: int
    budget: float

    def of_query(self, request: Request) -> float:
        return request.delta / (2 * len(request.queries))

    def of_intervals(self, *, planned: bool, alone: bool = False) -> float:
        """For one coordinate. No answer can sway the first batch or the whole table, and these
        take a third each. Other totals could be any, with or without the rows set aside."""
        share = ALONE_SHARE if alone else 1 - ALONE_SHARE
        return share * self.delta / (6 * self.dimension * (1 if planned else 2 * self.budget))

    def log_totals(self) -> float:
        """Answers can sway how many examples a family gets, so its bound covers every number."""
        return math.log(self.budget)


@attrs.frozen
class Need:
    """What one query asks of its rows."""

    width: float
    tolerance: float
    delta: float
    entries: int
    log_choices: float = 0.0
    terms: int = 1

    def rows(self, deviation: float | None = None) -> float:
        """Enough for this standard deviation, or else for the worst, with room for bad luck in
        which coordinates the examples show."""
        each = entry_delta(self.delta, self.entries)
        rows = rows_needed(self.width, self.tolerance, each, self.log_choices)
        if deviation is not None:
            width = self.width * min(self.terms, 2)  # A row may show several terms.
            rows = min(rows, rows_needed_at(deviation, width, self.tolerance, each))
        return rows + 8 * math.sqrt(rows) + 64 * self.terms
