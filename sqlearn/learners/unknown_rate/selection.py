"""Choose among hypotheses when the labels are flipped at an unknown rate."""

import math
from collections.abc import Sequence

import attrs
import numpy as np

from oracles.concepts import Concept
from oracles.interface import CellQuery, Oracle
from sqlearn.cells.averages import CellAverages
from sqlearn.cells.flips import squared_profile
from sqlearn.cells.partitions import coordinate_partitions
from sqlearn.losses.disagreement import disagreement_query

_FIRST_TOLERANCE = 0.03
_NARROWING = 3
_HYPOTHESES_A_QUERY = 32  # Bounds the memory that a block of rows takes.
_CELLS = 32
_NODES = 2**15


@attrs.frozen
class Choice:
    index: int
    rate: float
    """The flip rate that goes with the chosen hypothesis."""
    tolerance: float = math.inf
    """Of that rate, as its disagreement with the observed labels; infinite if it was fitted."""
    highest_rate: float = 0.5
    """No hypothesis disagrees less often than labels are flipped, which bounds the true rate."""
    sound: bool = False
    """Whether no other hypothesis can have an error lower by more than epsilon."""


def by_disagreement(
    oracle: Oracle, hypotheses: Sequence[Concept], bound: float, epsilon: float, budget: float
) -> Choice:
    """Disagreement is rate + (1 - 2 rate) error. Coarse rounds drop the clear losers cheaply."""
    alive, tolerance = np.arange(len(hypotheses)), _FIRST_TOLERANCE
    aim, stop = _aim(bound, epsilon), oracle.ledger.samples + budget
    while True:
        is_last = tolerance <= aim
        groups = np.array_split(alive, math.ceil(len(alive) / _HYPOTHESES_A_QUERY))
        queries = [
            disagreement_query([hypotheses[i] for i in group], tolerance) for group in groups
        ]
        left = stop - oracle.ledger.samples
        answers = oracle.ask(queries, most=max(left if is_last else left * 0.7, 1), strict=False)
        values = np.concatenate([answer.value for answer in answers])
        reached, best = max(answer.tolerance for answer in answers), float(values.min())
        bound = min(best + reached, bound)
        aim = _aim(bound, epsilon)
        leader, alive = int(alive[values.argmin()]), alive[values <= best + 2 * reached]
        sound = reached <= aim or (len(alive) == 1 and reached <= _FIRST_TOLERANCE / _NARROWING)
        # Once a budget binds, another round would be no finer.
        if sound or is_last or reached > tolerance or not oracle.can_answer(queries[0]):
            return Choice(leader, best, reached, bound, sound)
        tolerance = aim if tolerance <= 2 * _NARROWING * aim else tolerance / _NARROWING


def _aim(rate: float, epsilon: float) -> float:
    """Disagreements this accurate make the least one's error at most ``epsilon`` above the best."""
    return epsilon * (1 - 2 * rate) / 2


def by_cell_loss(
    oracle: Oracle, hypotheses: Sequence[Concept], bound: float, epsilon: float, budget: float
) -> Choice:
    """No hypothesis can be evaluated on a fragment, so fit it and the rate to the cells jointly."""
    partitions = coordinate_partitions(oracle, _CELLS)
    tolerance = _aim(bound, epsilon) / _CELLS
    queries = [CellQuery(p.focus, p.edges, tolerance) for p in partitions]
    observed = np.vstack([a.value for a in oracle.ask(queries, most=max(budget, 1), strict=False)])
    nodes = oracle.inputs.nodes(_NODES)
    averages = CellAverages.of(nodes.points, nodes.weights, partitions)
    chances = np.array([averages.means(h.predict(nodes.points), 0.5) for h in hypotheses])
    losses, rates = squared_profile(chances, observed, bound)
    return Choice(int(losses.argmin()), float(rates[losses.argmin()]))
