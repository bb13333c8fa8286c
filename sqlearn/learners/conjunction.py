"""Conjunctions of literals, from one-coordinate fragments."""

from typing import ClassVar

import attrs
import numpy as np

from oracles.concepts import Conjunction
from oracles.concepts.rules import BIT_EDGE
from oracles.interface import CellQuery, Oracle
from sqlearn.learners.fit import Fit
from sqlearn.learners.tolerant import TolerantLearner, fit_if_within, positive_surplus


@attrs.frozen
class ConjunctionLearner(TolerantLearner[Conjunction]):
    """Keep each literal that positive examples hardly ever break.

    Guarantee
        If a conjunction gives the true labels, the error is at most ``epsilon``, under any
        inputs and against adversarial answers. No positive breaks a literal of the target, so
        all of those are kept; each other one that is kept costs at most twice the tolerance.

    Cost
        One round of d cell queries, of tolerance ``epsilon / (2 * d + 2)``.

    Source
        Kearns, "Efficient noise-tolerant learning from statistical queries" (1998).
    """

    visibility: ClassVar[int] = 1

    def learn_clean(self, oracle: Oracle) -> Fit[Conjunction]:
        dimension = oracle.dimension
        needed = self.epsilon / (2 * dimension + 2)
        queries = [CellQuery((i,), [[BIT_EDGE]], needed) for i in range(dimension)]
        answers = oracle.ask(queries, strict=False)
        never_zero, never_one = np.array([positive_surplus(a, needed, 3) <= 0 for a in answers]).T
        hypothesis = Conjunction(np.flatnonzero(never_zero), np.flatnonzero(never_one))
        return fit_if_within(hypothesis, oracle, answers.answers, needed)
