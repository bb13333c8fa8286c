"""Two limits of statistical queries: rows cannot be reused, and parities cannot be learned."""

import numpy as np

from oracles import (
    AdversarialOracle,
    Answer,
    BooleanCube,
    ExactOracle,
    Oracle,
    Parity,
    Query,
    ReusableOracle,
    SimpleOracle,
    TableOracle,
    World,
)
from oracles.arrays import Floats, Ints, whole_number
from oracles.interface.concentration import hoeffding_deviation
from sqlearn.experiments.measures.lower_bounds import TryEach
from sqlearn.experiments.rows import Row
from sqlearn.learners.decision_list import DecisionListLearner
from sqlearn.learners.gradient import GradientLearner

_MAX_ROWS = 20_000
_MAX_PARITY_BITS = 14


class _ReusedHoldout(SimpleOracle):
    """Answers every query on the same rows, with the tolerance that fresh rows would have."""

    def __init__(self, inputs: BooleanCube, x: Floats, y: Ints) -> None:
        super().__init__(inputs)
        self._x, self._y = x, y

    def answer(self, query: Query, delta: float) -> Answer:
        [term] = query.terms(self.inputs.dimension)
        mean = term(self._x[:, term.focus], self._y).mean(axis=0)
        return Answer(mean, hoeffding_deviation(1, len(self._y), delta / mean.size))


def adaptive_analyst(
    *, rows: int, features: int, reuse: bool | str, rng: np.random.Generator
) -> Row:
    """Labels are coin tosses, so every rule's true accuracy is 1/2.

    The analyst asks which way each feature leans, then for the accuracy of their majority vote.
    """
    inputs = BooleanCube(features)
    x = inputs.sample(whole_number(rows, "rows", least=2, most=_MAX_ROWS), rng=rng)
    y = rng.integers(2, size=len(x))
    oracle: Oracle = TableOracle(x, y, reference=inputs, rng=rng)
    if reuse not in (True, False, "checked"):
        raise ValueError(f'reuse={reuse!r} must be true, false or "checked".')
    if reuse:
        oracle = ReusableOracle(oracle) if reuse == "checked" else _ReusedHoldout(inputs, x, y)
    [agreements] = oracle.ask([Query(lambda x, y: x == y[:, None])], share=0.5)
    votes = np.sign(agreements.value - 0.5)
    [accuracy] = oracle.ask([Query(lambda x, y: ((2 * x - 1) @ votes > 0) == y)])
    return {
        "accuracy": accuracy.value,
        "tolerance": accuracy.tolerance,
        "promise_kept": abs(accuracy.value - 0.5) <= accuracy.tolerance,
    }


def hidden_parity(*, dimension: int, rng: np.random.Generator) -> Row:
    """A parity of half of the bits or more, learned from queries and from examples."""
    dimension = whole_number(dimension, "dimension", least=2, most=_MAX_PARITY_BITS)
    size = rng.integers(dimension // 2 + 1, dimension + 1)
    world = World(BooleanCube(dimension), Parity(rng.permutation(dimension)[:size]))

    def hostile() -> Oracle:
        return AdversarialOracle(ExactOracle(world.inputs, world.target), "no signal")

    fits = [learner.learn(hostile()) for learner in (DecisionListLearner(), GradientLearner())]
    examples = dimension + 30  # They fail to fix the parity with probability below 2 ** -30.
    return {
        "sq_error": min(world.error(fit.hypothesis) for fit in fits),
        "search_queries": _queries_to_find(ExactOracle(world.inputs, world.target), rng),
        "elimination_error": world.error(_eliminate(*world.sample(examples, rng=rng))),
        "elimination_examples": examples,
    }


def _queries_to_find(oracle: Oracle, rng: np.random.Generator) -> int:
    """A wrong parity agrees exactly half of the time, so asking about it rules out no other."""
    bits = np.arange(oracle.inputs.dimension)
    numbers = rng.permutation(2 ** len(bits))
    TryEach([Parity(np.flatnonzero(number >> bits & 1)) for number in numbers]).learn(oracle)
    return oracle.ledger.queries


def _eliminate(x: Floats, y: Ints) -> Parity:
    """Gaussian elimination modulo 2. It adds examples together, which no query can do."""
    equations, pivots = np.column_stack([x, y]).astype(np.bool_), dict[int, int]()
    for column in range(x.shape[1]):
        rows = np.flatnonzero(equations[:, column])
        if unused := [row for row in rows.tolist() if row not in pivots.values()]:
            pivots[column] = unused[0]
            equations[rows[rows != unused[0]]] ^= equations[unused[0]]
    return Parity(column for column, row in pivots.items() if equations[row, -1])
