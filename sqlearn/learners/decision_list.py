"""Decision lists over literals, from whole examples."""

from collections.abc import Sequence
from typing import Any, ClassVar

import attrs
import numpy as np

from oracles.arrays import Floats, Ints
from oracles.concepts import DecisionList
from oracles.concepts.rules import BIT_EDGE
from oracles.interface import Answer, CellQuery, Oracle, Query, UnanswerableQuery
from sqlearn.learners.allowance import ask_within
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
        free = list(range(oracle.inputs.dimension))
        if not oracle.can_see(free):
            raise UnanswerableQuery("DecisionListLearner needs an oracle with whole examples.")
        needed = self.epsilon / (2 * len(free) + 2)
        rules: list[tuple[int, int, int]] = []
        asked: list[Answer] = []
        finished = False
        while not finished and (oracle.remaining or not rules):
            # Early rules catch the most, so they get the most of a budget.
            allowance = max(oracle.remaining / min(len(free), len(rules) + 4), 1)
            table, answers = _uncaught(oracle, rules, free, needed, allowance)
            asked += answers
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


def _uncaught(
    oracle: Oracle,
    rules: Sequence[tuple[int, int, int]],
    free: list[int],
    tolerance: float,
    allowance: float,
) -> tuple[Floats, Sequence[Answer]]:
    """Pr(no rule fires, bit, label), for each free coordinate."""
    used, passing = [rule[0] for rule in rules], tuple(1 - rule[1] for rule in rules)
    if len(rules) <= _CELL_DEPTH:
        edges = [[BIT_EDGE]] * (len(used) + 1)
        answers = ask_within(
            oracle, [CellQuery([*used, i], edges, tolerance) for i in free], allowance
        )
        return np.array([answer.value[passing] for answer in answers]), answers.answers

    def indicators(x: Floats, y: Ints) -> Any:
        bits = x >= BIT_EDGE
        slots = np.where(
            (bits[:, used] == passing).all(axis=1)[:, None], 2 * bits[:, free] + y[:, None], -1
        )
        return (slots[..., None] == np.arange(4)).reshape(len(y), -1)

    answers = ask_within(oracle, [Query(indicators, None, tolerance)], allowance)
    return answers[0].value.reshape(-1, 2, 2), answers.answers
