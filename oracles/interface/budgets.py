"""How much of a budget one round may spend."""

import math
from collections.abc import Sequence

from oracles.arrays import whole_number
from oracles.interface.families import Member
from oracles.interface.queries import AnyQuery, counted_on


def plan_round(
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
    # Counting takes no longer with more examples. Running a function does, so that takes no more
    # of its part than the tolerance needs.
    if all(map(counted_on, queries)):
        return 1 / rounds, most
    return None, min(most, max(remaining / rounds, 1))
