"""A learner against the adversary of a lower bound."""

from collections.abc import Iterable

import attrs

from oracles import Concept, Distribution, VersionSpaceOracle
from sqlearn.experiments.trial import Trial
from sqlearn.learners.fit import Learner
from sqlearn.theory.dimension import SQDimension, sq_dimension


@attrs.frozen
class AdversaryResult:
    queries: int
    """Each entry of a vector or a table counts as one."""
    lower_bound: int
    """No learner reaches ``epsilon`` with fewer."""
    error: float
    """Against the worst of the concepts still alive."""
    alive: int
    dimension: SQDimension


def against_adversary(
    learner: Learner,
    concepts: Iterable[Concept],
    inputs: Distribution,
    *,
    tolerance: float = 0.1,
    epsilon: float = 0.1,
) -> AdversaryResult:
    """Run ``learner`` on a `VersionSpaceOracle` over the witness of the class's dimension.

    ``tolerance`` is the finest that it gets, as a part of the width of a query's bounds.
    """
    dimension = sq_dimension(concepts, inputs.population)
    bound = dimension.queries_needed(tolerance, epsilon)
    oracle = VersionSpaceOracle(inputs, dimension.witness, tolerance=tolerance)
    error = Trial(learner.learn, oracle, oracle.worst_error).run().error
    return AdversaryResult(oracle.ledger.values, bound, error, len(oracle.alive), dimension)
