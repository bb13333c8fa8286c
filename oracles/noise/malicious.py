"""Examples that an adversary replaces outright."""

import functools
from collections.abc import Callable

import attrs
import numpy as np
from numpy.typing import ArrayLike

from oracles.arrays import Floats, Ints, Seed, class_labels, frozen_floats
from oracles.interface import Answer, Partition, Term
from oracles.interface.answers import weighted_sum
from oracles.interface.inputs.nodes import Moments, Nodes
from oracles.noise.model import NoiseModel, rate_field
from oracles.world import World

_LEVERAGE = 4


@attrs.frozen
class MaliciousExamples(NoiseModel):
    """With probability ``rate``, an example is replaced by ``attack(x, y)``, a new pair.

    The attack is vectorised, and each row's result must depend on that row alone. By default it
    moves the point four times as far from the mean, and labels it against the target there.
    """

    rate: float = rate_field()
    attack: Callable[[Floats, Ints], tuple[ArrayLike, ArrayLike]] | None = attrs.field(
        default=None, validator=attrs.validators.optional(attrs.validators.is_callable())
    )

    def corrupt(self, x: Floats, y: Ints, world: World, *, rng: Seed) -> tuple[Floats, Ints]:
        chosen = np.random.default_rng(rng).random(len(y)) < self.rate
        x, y = x.copy(), y.copy()
        if chosen.any():
            x[chosen], y[chosen] = self._forge(x[chosen], world)
        return x, y

    def cells(self, world: World, partition: Partition, *, tolerance: float | None) -> Answer:
        def tally(nodes: Nodes) -> Moments:
            x, y = self._forge(nodes.points, world)
            table = partition.count(x[:, partition.focus], y, nodes.weights, world.classes)
            return Moments.of_events(table)

        clean = world.inputs.label_cells(world.target, partition, tolerance=tolerance)
        integrate = functools.partial(world.inputs.integrate, tally)
        return self._mixed(clean, self._integrated_cells(world, partition, integrate, tolerance))

    def expect(self, world: World, term: Term, *, tolerance: float | None, delta: float) -> Answer:
        def on_forgeries(points: Floats) -> Floats:
            x, y = self._forge(points, world)
            return term(x[:, term.focus], y)

        forged = world.inputs.expect(
            on_forgeries, bounds=term.bounds, tolerance=tolerance, delta=delta / 2
        )
        return self._mixed(world.expect(term, tolerance=tolerance, delta=delta / 2), forged)

    @property
    def _is_plain_value(self) -> bool:
        return self.attack is None

    def _mixed(self, clean: Answer, forged: Answer) -> Answer:
        return weighted_sum([clean, forged], [1 - self.rate, self.rate])

    def _forge(self, x: Floats, world: World) -> tuple[Floats, Ints]:
        if self.attack is None:
            far = world.inputs.mean + _LEVERAGE * (x - world.inputs.mean)
            return far, (world.labels(far) + 1) % world.classes
        # A copy, since the points may be a distribution's own.
        points, labels = self.attack(x.copy(), world.labels(x))
        forged = frozen_floats(points, "the attack's x", ndim=2)
        y = class_labels(labels, world.classes, "the attack's y")
        if forged.shape != x.shape or len(y) != len(x):
            raise ValueError(
                f"The attack turned x of shape {x.shape} into {forged.shape}, with {len(y)} "
                "labels; it must return one point and one label for each row."
            )
        return forged, y
