"""The statistical-query dimension of a class, and the number of queries that it forces."""

import math
from collections.abc import Iterable

import attrs
import numpy as np

from oracles.arrays import Bools, probability
from oracles.concepts import Concept
from oracles.distributions import Distribution, Nodes
from oracles.interface import Answer
from oracles.interface.concept import classes_of, label_table
from oracles.interface.inputs.nodes import Moments

MAX_CONCEPTS = 2_048
SEARCH_STEPS = 300_000
"""Finding the dimension is a clique problem. Past this many steps, it is a lower bound."""
_ROUNDING = 1e-9
_BLOCK = 2**12


@attrs.frozen
class SQDimension:
    """The most concepts, d, that are correlated by at most 1 / d in every pair."""

    witness: tuple[Concept, ...] = attrs.field(repr=False)
    """That many concepts of the class. Check them with `correlations`."""
    correlation: float
    """No two of them have a correlation larger than this, in size."""
    exact: bool
    """Whether no larger set exists. If not, ``value`` is a lower bound."""
    value: int = attrs.field(
        init=False, default=attrs.Factory(lambda self: len(self.witness), takes_self=True)
    )

    def queries_needed(self, tolerance: float, epsilon: float = 0.1, delta: float = 0.0) -> int:
        """`query_lower_bound` for this witness."""
        return query_lower_bound(self.value, self.correlation, tolerance, epsilon, delta)


def correlations(
    concepts: Iterable[Concept], inputs: Distribution, *, tolerance: float = 0.02
) -> Answer:
    """E[f g] for each two concepts, with labels as -1 and +1. Integrals aim for ``tolerance``."""
    listed = tuple(concepts)
    if len(listed) > MAX_CONCEPTS:
        raise ValueError(
            f"There are {len(listed):,} concepts, and the limit is {MAX_CONCEPTS:,}. Any part of "
            "the class gives a lower bound."
        )
    if others := [concept for concept in listed if classes_of(concept) != 2]:
        raise ValueError(f"{others[0]!r} does not have two classes, which a correlation needs.")

    def tally(nodes: Nodes) -> Moments:
        total = np.zeros((len(listed), len(listed)))
        for start in range(0, len(nodes.points), _BLOCK):
            rows = slice(start, start + _BLOCK)
            signs = (2 * label_table(listed, nodes.points[rows]) - 1) * np.sqrt(nodes.weights[rows])
            total += signs @ signs.T
        return Moments(total, 1 - total**2, 2.0)

    return inputs.integrate(tally, probability(tolerance, "tolerance"))


def sq_dimension(
    concepts: Iterable[Concept], inputs: Distribution, *, tolerance: float = 0.02
) -> SQDimension:
    """The dimension of Blum, Furst, Jackson, Kearns, Mansour and Rudich (1994).

    Where the correlations are integrals, their error counts against the witness, and against
    the claim that it is the largest. So the value is at most about ``1 / tolerance`` there.
    """
    listed = tuple(concepts)
    found = correlations(listed, inputs, tolerance=tolerance)
    sizes = np.abs(found.value)
    np.fill_diagonal(sizes, 0)
    # A set that serves d serves d - 1 with one fewer, so the dimension can be bisected.
    best, low, high = [0], 1, len(listed)
    while low < high:
        size = (low + high + 1) // 2
        if clique := _clique(sizes + found.tolerance <= 1 / size + _ROUNDING, size):
            best, low = clique, size
        else:
            high = size - 1
    larger = _clique(sizes - found.tolerance <= 1 / (low + 1) + _ROUNDING, low + 1)
    correlation = float(sizes[np.ix_(best, best)].max() + found.tolerance)
    return SQDimension(tuple(listed[i] for i in sorted(best)), correlation, larger == [])


def _clique(adjacent: Bools, size: int) -> list[int] | None:
    """``size`` nodes that are all adjacent; empty if there are none, None if undecided.

    Branch and bound, on sets of nodes held as bits.
    """
    order = np.argsort(-adjacent.sum(axis=1), kind="stable")
    ordered = adjacent[np.ix_(order, order)] & ~np.eye(len(order), dtype=bool)
    packed = np.packbits(ordered, axis=1, bitorder="little")
    neighbours = [int.from_bytes(row.tobytes(), "little") for row in packed]
    if _colours(neighbours) < size:
        return []
    chosen, candidates = list[int](), [(1 << len(order)) - 1]
    for _ in range(SEARCH_STEPS):
        if len(chosen) == size:
            return [int(order[node]) for node in chosen]
        if len(chosen) + (left := candidates[-1]).bit_count() >= size:
            chosen.append(node := (left & -left).bit_length() - 1)
            candidates[-1] ^= 1 << node
            candidates.append(left & neighbours[node])
        elif chosen:
            del chosen[-1], candidates[-1]
        else:
            return []
    return None


def _colours(neighbours: list[int]) -> int:
    """Of a greedy colouring. A clique has at most one node of each colour."""
    colours: list[int] = []
    for node, adjacent in enumerate(neighbours):
        free = next((k for k, members in enumerate(colours) if not members & adjacent), None)
        if free is None:
            colours.append(1 << node)
        else:
            colours[free] |= 1 << node
    return len(colours)


def most_correlated(correlation: float, level: float) -> float:
    """How many concepts one function in [-1, 1] can be correlated with by ``level`` or more, if
    no two of them are correlated by more than ``correlation``. Infinite if nothing limits it.

    Proof
        Add up m such concepts, each with the sign that makes its correlation positive. The
        function's correlation with the sum is at least m * level, and by Cauchy and Schwarz at
        most the sum's norm, whose square is at most m + m (m - 1) * correlation.
    """
    if level**2 <= correlation:
        return math.inf
    return math.floor((1 - correlation) / (level**2 - correlation) + _ROUNDING)


def query_lower_bound(
    concepts: int, correlation: float, tolerance: float, epsilon: float = 0.1, delta: float = 0.0
) -> int:
    """The queries without which no learner has error ``epsilon`` with probability ``1 - delta``,
    on each of so many ``concepts`` that are correlated by at most ``correlation``.

    ``tolerance`` is the finest allowed, as a part of the width of a query's bounds. Each entry of
    a vector counts as a query.

    Proof
        A query of width 1 is a(x) + s g(x) / 2, for the label s as a sign and g in [-1, 1].
        Answer E[a]. That is valid for every concept correlated with g by less than twice the
        tolerance, so it rules out at most m of them, by `most_correlated`. A hypothesis of error
        epsilon is correlated with its target by 1 - 2 epsilon, so it serves at most k. After q
        queries the learner thus succeeds on at most q m + k concepts, whatever its coins.
    """
    if not (0 <= epsilon < 0.5 and 0 <= delta < 1):
        raise ValueError(
            f"epsilon={epsilon!r} must lie in [0, 0.5), and delta={delta!r} in [0, 1)."
        )
    ruled_out = most_correlated(correlation, 2 * probability(tolerance, "tolerance"))
    unserved = (1 - delta) * concepts - most_correlated(correlation, 1 - 2 * epsilon)
    if unserved <= _ROUNDING:
        return 0
    # Past a tolerance of one half nothing is ruled out, and the bound for one is still true.
    return max(math.ceil(unserved / max(ruled_out, 1) - _ROUNDING), 1)
