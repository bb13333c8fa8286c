"""A learner whose error under flips is known exactly."""

import attrs

from oracles import Box, CellQuery, Halfspace, World
from sqlearn import Fit

POSITIVE = 0.39
LINE = World(Box([0], [1]), Halfspace([1], 1 - POSITIVE))


@attrs.frozen
class Balance:
    """Matches the share of positives. Flips at rate r make its error r (1 - 2 POSITIVE)."""

    visibility = 1
    epsilon: float = 0.01

    def learn(self, oracle):
        [labels] = oracle.ask([CellQuery((0,), [[]], self.epsilon)], strict=False)
        guaranteed = labels.tolerance <= self.epsilon
        return Fit(Halfspace([1], 1 - labels.value[0, 1]), guaranteed=guaranteed)
