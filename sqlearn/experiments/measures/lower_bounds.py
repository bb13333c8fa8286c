"""What the scenarios on lower bounds measure."""

import functools
from collections.abc import Sequence

import attrs
import numpy as np

from oracles import BooleanCube, Concept, Oracle, correlational
from oracles.arrays import Floats, whole_number
from sqlearn import theory
from sqlearn.experiments.adversary import against_adversary
from sqlearn.experiments.rows import Row
from sqlearn.learners.fit import Fit

_GUESSES = 2_000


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
