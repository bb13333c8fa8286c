"""What a hypothesis is held to under noise."""

from typing import Any

import attrs

from oracles import Concept, NoiseModel, World
from oracles.arrays import Floats, Ints
from oracles.interface import Answer, Term
from oracles.interface.inputs.integration import INTEGRATION_DELTA
from sqlearn.experiments.names import suggestion

_GOALS = ("target", "opt", "rate")


def check_goal(goal: object) -> None:
    if goal not in _GOALS:
        raise ValueError(f"goal={goal!r} is unknown. {suggestion(str(goal), _GOALS)}")


@attrs.frozen
class Goal:
    """``target``: disagreement with the target is at most epsilon. ``opt`` and ``rate``: error on
    observed examples is at most epsilon above the target's own, or above the noise rate.
    """

    name: str
    world: World
    model: NoiseModel
    rate: float

    @property
    def is_exact(self) -> bool:
        """Where some rule may beat the target, the target's error is only a bound on OPT."""
        return self.name != "opt" or self.model.target_is_optimal

    def error(self, hypothesis: Concept) -> float:
        return float(self.excess(hypothesis).value)

    def excess(self, hypothesis: Concept) -> Answer:
        """What must not pass epsilon, with the tolerance of its integral."""
        if self.name == "target":
            inputs = self.world.inputs.population
            return inputs.disagreement(self.world.target, hypothesis, tolerance=None)

        def excess(x: Floats, y: Ints) -> Any:
            allowed = self.rate if self.name == "rate" else self.world.labels(x) != y
            return 1.0 * (hypothesis.predict(x) != y) - allowed

        term = Term(excess, tuple(range(self.world.inputs.dimension)), (-1, 1))
        population = attrs.evolve(self.world, inputs=self.world.inputs.population)
        return self.model.expect(population, term, tolerance=None, delta=INTEGRATION_DELTA)
