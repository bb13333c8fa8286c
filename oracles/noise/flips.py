"""Label flips that do not depend on the input."""

import attrs
import numpy as np

from oracles.arrays import Floats, Ints, Seed, flip_rate
from oracles.interface import Answer, Partition, Term
from oracles.noise.correction import relabelled
from oracles.noise.model import NoiseModel
from oracles.world import World


def _rate(value: float) -> float:
    return flip_rate(value, "rate")


@attrs.frozen
class UniformFlips(NoiseModel):
    """Flips each label with probability ``rate``."""

    rate: float = attrs.field(converter=_rate)

    @property
    def transition(self) -> Floats:
        return np.array([[1 - self.rate, self.rate], [self.rate, 1 - self.rate]])

    def corrupt(self, x: Floats, y: Ints, world: World, *, rng: Seed) -> tuple[Floats, Ints]:
        return x, y ^ (np.random.default_rng(rng).random(len(y)) < self.transition[y, 1 - y])

    def cells(self, world: World, partition: Partition, *, tolerance: float | None) -> Answer:
        gain = self.transition.sum(axis=0).max()
        aim = tolerance and tolerance / gain
        clean = world.inputs.label_cells(world.target, partition, tolerance=aim)
        return attrs.evolve(
            clean, value=clean.value @ self.transition, tolerance=clean.tolerance * gain
        )

    def expect(self, world: World, term: Term, *, tolerance: float | None, delta: float) -> Answer:
        averaged = relabelled(term, self.transition) if self.rate else term
        return world.expect(averaged, tolerance=tolerance, delta=delta)
