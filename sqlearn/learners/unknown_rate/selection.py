"""Choose among hypotheses when the labels are flipped at an unknown rate."""

import math
from collections.abc import Iterable, Sequence

import attrs
import numpy as np

from oracles.arrays import Bools, Floats, Ints, one_hot
from oracles.concepts import AxisBox, Concept, Conjunction, DecisionList, Halfspace
from oracles.interface import Oracle, Query, cell_queries
from sqlearn.cells.averages import CellAverages
from sqlearn.cells.flips import RateProfile, class_profile, squared_profile
from sqlearn.cells.partitions import coordinate_partitions
from sqlearn.learners.fit import Fit
from sqlearn.losses.disagreement import disagreement_query

_FIRST_TOLERANCE = 0.03
_NARROWING = 3
_HYPOTHESES_A_QUERY = 32  # Bounds the memory that a block of rows takes.
_CELLS = 32
_NODES = 2**15


@attrs.frozen
class Selected:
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
) -> Selected:
    """Disagreement is rate + (1 - 2 rate) error. Coarse rounds drop the clear losers cheaply."""
    alive, tolerance = np.arange(len(hypotheses)), _FIRST_TOLERANCE
    aim, stop = aim_at(bound, epsilon), oracle.ledger.samples + budget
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
        aim = aim_at(bound, epsilon)
        leader, alive = int(alive[values.argmin()]), alive[values <= best + 2 * reached]
        sound = reached <= aim or (len(alive) == 1 and reached <= _FIRST_TOLERANCE / _NARROWING)
        # Once a budget binds, another round would be no finer.
        if sound or is_last or reached > tolerance or not oracle.can_answer(queries[0]):
            return Selected(leader, best, reached, bound, sound)
        tolerance = aim if tolerance <= 2 * _NARROWING * aim else tolerance / _NARROWING


def aim_at(rate: float, epsilon: float) -> float:
    """Disagreements this accurate make the least one's error at most ``epsilon`` above the best."""
    return epsilon * (1 - 2 * rate) / 2


def by_cell_loss(
    oracle: Oracle, hypotheses: Sequence[Concept], bound: float, epsilon: float, budget: float
) -> Selected:
    """No hypothesis can be evaluated on a fragment, so fit it and the rate to the cells jointly."""
    terms = _cell_terms(oracle, hypotheses, aim_at(bound, epsilon), budget)
    losses, rates = squared_profile(*terms, bound)
    return Selected(int(losses.argmin()), float(rates[losses.argmin()]))


def class_losses(
    oracle: Oracle,
    hypotheses: Sequence[Concept],
    bounds: tuple[float, float],
    tolerance: float,
    budget: float,
    *,
    whole: bool,
) -> RateProfile:
    """Each hypothesis's least squared loss as a predictor of the observed label, and its two rates.

    Disagreement weighs the two kinds of error unequally under flips by class, and past a rate of
    one half it prefers a constant to the target. This loss is least at the target whatever the
    rates. On ``whole`` examples, an error e adds between ``(1 - sum(bounds))^2 e`` and ``e`` to it.
    """
    if not whole:
        return class_profile(*_cell_terms(oracle, hypotheses, tolerance, budget), bounds)
    observed = agreement_tables(oracle, hypotheses, tolerance, budget)
    return class_profile(np.tile([0.0, 1.0], (len(hypotheses), 1)), observed, bounds)


def agreement_tables(
    oracle: Oracle, hypotheses: Sequence[Concept], tolerance: float, budget: float
) -> Floats:
    """The share of whole examples in each ``[hypothesis, its prediction, observed label]``."""

    def tables(group: Sequence[Concept]) -> Query:
        def slots(x: Floats, y: Ints) -> Bools:
            own = np.array([2 * hypothesis.predict(x) + y for hypothesis in group]).T
            return one_hot(own, 4)

        return Query(slots, tolerance=tolerance)

    step = _HYPOTHESES_A_QUERY // 4
    queries = [tables(hypotheses[i : i + step]) for i in range(0, len(hypotheses), step)]
    answers = oracle.ask(queries, most=max(budget, 1), strict=False)
    shares: Floats = np.vstack([answer.value for answer in answers])
    return np.maximum(shares.reshape(-1, 2, 2), 0)


def _cell_terms(
    oracle: Oracle, hypotheses: Sequence[Concept], tolerance: float, budget: float
) -> tuple[Floats, Floats]:
    partitions = coordinate_partitions(oracle, _CELLS)
    queries = cell_queries(partitions, tolerance / _CELLS)
    observed = np.vstack([a.value for a in oracle.ask(queries, most=max(budget, 1), strict=False)])
    nodes = oracle.inputs.nodes(_NODES)
    averages = CellAverages.of(nodes.points, nodes.weights, partitions)
    return np.array([averages.means(h.predict(nodes.points), 0.5) for h in hypotheses]), observed


def sees_whole(oracle: Oracle, visibility: int | None) -> bool:
    """A table's few complete rows are no basis for a choice, unless the learner needs them."""
    whole = (len(view.focus) == oracle.dimension for view in oracle.views)
    return oracle.can_answer(disagreement_query([])) and (visibility is None or all(whole))


def distinct(fits: Iterable[Fit[Concept]]) -> list[Fit[Concept]]:
    """Only the library's own concepts are known to compare by value."""
    kept: dict[object, Fit[Concept]] = {}
    for fit in fits:
        by_value = isinstance(fit.hypothesis, AxisBox | Conjunction | DecisionList | Halfspace)
        kept.setdefault(fit.hypothesis if by_value else id(fit), fit)
    return list(kept.values())
