"""Limits of statistical queries: rows cannot be reused, and some classes take many queries."""

import functools
from collections.abc import Sequence

import attrs
import numpy as np

from oracles import (
    AdversarialOracle,
    Answer,
    BooleanCube,
    Concept,
    ExactOracle,
    Oracle,
    Parity,
    Query,
    ReusableOracle,
    SimpleOracle,
    TableOracle,
    World,
    correlational,
)
from oracles.arrays import Floats, Ints, whole_number
from oracles.interface.concentration import hoeffding_deviation
from sqlearn import theory
from sqlearn.experiments.adversary import against_adversary
from sqlearn.experiments.rows import Row
from sqlearn.learners.decision_list import DecisionListLearner
from sqlearn.learners.fit import Fit
from sqlearn.learners.gradient import GradientLearner

_GUESSES = 2_000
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


@attrs.frozen
class TryEach:
    """For uncorrelated concepts: ask each in turn whether it is correlated with the label."""

    concepts: Sequence[Concept]

    def learn(self, oracle: Oracle) -> Fit[Concept]:
        for concept in self.concepts[:-1]:
            query = correlational(functools.partial(_signs, concept), tolerance=0.4)
            if oracle.ask([query])[0].value > 0.5:
                return Fit(concept)
        return Fit(self.concepts[-1])


def _signs(concept: Concept, x: Floats) -> Floats:
    return 2.0 * concept.predict(x) - 1


def sparse_parities(*, dimension: int, size: int) -> Row:
    concepts = theory.parities(dimension, size)
    found = against_adversary(TryEach(concepts), concepts, BooleanCube(dimension), tolerance=0.2)
    return {
        "sq_dimension": found.dimension.value,
        "queries": found.queries,
        "lower_bound": found.lower_bound,
        "queries_over_bound": found.queries / max(found.lower_bound, 1),
        "error": found.error,
    }


def guessed_direction(*, dimension: int, moments: int, rng: np.random.Generator) -> Row:
    """The signal in a query along a random direction. A coarser tolerance hides it."""
    others = rng.chisquare(whole_number(dimension, "dimension", least=2) - 1, _GUESSES)
    along = rng.standard_normal(_GUESSES)
    signals = theory.hidden_correlation(along / np.sqrt(along**2 + others), moments)
    return {"signal": float(np.median(np.abs(signals)))}
