"""Decision lists over literals, from whole examples."""

from collections.abc import Sequence
from typing import Any, ClassVar

import attrs
import numpy as np

from oracles.arrays import Floats, Ints, one_hot
from oracles.concepts import DecisionList
from oracles.concepts.rules import BIT_EDGE
from oracles.interface import Answer, AnyQuery, CellQuery, Oracle, Query, UnanswerableQuery
from oracles.interface.partition import as_edges
from sqlearn.learners.fit import Fit
from sqlearn.learners.tolerant import TolerantLearner, fit_if_within

_CELL_DEPTH = 10  # Cells double with each rule; past this many, a function is cheaper.


@attrs.frozen
class DecisionListLearner(TolerantLearner[DecisionList]):
    """Among the examples that no rule has caught yet, find a literal that fixes the label.

    Guarantee
        If a decision list gives the true labels, the error is at most ``epsilon``, under any
        inputs and against adversarial answers. The target's first rule that can still fire
        makes no mistake, so some rule always looks pure; each costs at most twice the tolerance.

    Cost
        At most d rounds of d queries, of tolerance ``epsilon / (2 * d + 2)``.

    Source
        Rivest, "Learning decision lists" (1987), in the query form of Kearns (1998).
    """

    visibility: ClassVar[None] = None

    def learn_clean(self, oracle: Oracle) -> Fit[DecisionList]:
        free = list(range(oracle.dimension))
        if not oracle.can_see(free):
            raise UnanswerableQuery("DecisionListLearner needs an oracle with whole examples.")
        needed = self.epsilon / (2 * len(free) + 2)
        rules: list[tuple[int, int, int]] = []
        asked: list[Answer] = []
        finished = False
        while not finished:
            queries = _uncaught_queries(rules, free, needed)
            if rules and not oracle.can_answer(queries[0]):
                break
            # Early rules catch the most, so the list is taken to be short. A check follows it.
            answers = oracle.ask(queries, rounds=min(len(free) + 1, len(rules) + 4), strict=False)
            asked += answers
            if isinstance(queries[0], CellQuery):
                table = np.array([answer.value[_passing(rules)] for answer in answers])
            else:
                table = answers[0].value.reshape(-1, 2, 2)
            place, bit, label = _purest(table, max(a.tolerance for a in answers), needed)
            rules.append((free.pop(place), bit, label))
            rest = table[place, 1 - bit]
            finished = not free or abs(rest.min()) <= needed or rest.sum() <= needed
        default = int(rest.argmax())
        while rules and rules[-1][-1] == default:
            rules.pop()
        fit = fit_if_within(DecisionList(rules, default), oracle, asked, needed)
        note = "No PAC guarantee: the examples ran out before the list was complete."
        return (
            fit
            if finished
            else Fit(fit.hypothesis, fit.noise_rate, False, "budget exhausted", note)
        )


def _purest(table: Floats, tolerance: float, needed: float) -> tuple[int, int, int]:
    """The rule whose share of mistakes is least, allowing for the error of a small catch."""
    wrong, masses = table[..., ::-1], np.maximum(table.sum(axis=2, keepdims=True), 1e-12)
    rates = wrong / masses + max(tolerance, needed) / (3 * np.sqrt(masses))
    # The proof needs a rule that may be flawless; rougher answers could not tell which are.
    if tolerance <= needed and (flawless := wrong <= needed).any():
        rates[~flawless] = np.inf
    place, bit, label = np.unravel_index(rates.argmin(), rates.shape)
    return int(place), int(bit), int(label)


def _passing(rules: Sequence[tuple[int, int, int]]) -> tuple[int, ...]:
    """The bits of an example that no rule catches."""
    return tuple(1 - bit for _, bit, _ in rules)


def _uncaught_queries(
    rules: Sequence[tuple[int, int, int]], free: list[int], tolerance: float
) -> Sequence[AnyQuery]:
    """For Pr(no rule fires, bit, label), on each free coordinate."""
    used, passing = [rule[0] for rule in rules], _passing(rules)
    if len(rules) <= _CELL_DEPTH:
        edges = as_edges([[BIT_EDGE]] * (len(used) + 1))
        return [CellQuery([*used, i], edges, tolerance) for i in free]

    def indicators(x: Floats, y: Ints) -> Any:
        bits = x >= BIT_EDGE
        slots = np.where(
            (bits[:, used] == passing).all(axis=1)[:, None], 2 * bits[:, free] + y[:, None], -1
        )
        return one_hot(slots, 4).reshape(len(y), -1)

    return [Query(indicators, None, tolerance)]
