"""Noise that flips labels and leaves inputs alone."""

import abc
import functools
from collections.abc import Callable
from typing import Any, TypeAlias

import attrs
import numpy as np
from numpy.typing import ArrayLike

from oracles.arrays import Floats, Ints, Seed
from oracles.interface import Answer, Focus, Partition, Term
from oracles.interface.inputs.nodes import Moments, Nodes
from oracles.noise.correction import relabelled
from oracles.noise.model import NoiseModel, rate_field
from oracles.world import World

FlipRates: TypeAlias = Callable[[Floats, Ints], Floats]


class Flips(NoiseModel):
    """Flips each label independently. A subclass gives `flip_rates`, and nothing else."""

    @abc.abstractmethod
    def flip_rates(self, x: Floats, y: Ints, world: World) -> Floats:
        """The chance that each example's true label ``y`` is flipped."""

    def corrupt(self, x: Floats, y: Ints, world: World, *, rng: Seed) -> tuple[Floats, Ints]:
        return x, y ^ (np.random.default_rng(rng).random(len(y)) < self.flip_rates(x, y, world))

    def cells(self, world: World, partition: Partition, *, tolerance: float | None) -> Answer:
        stage, columns, flip_rates = self._stage(world, partition.focus)

        def tally(nodes: Nodes) -> Moments:
            y = stage.labels(nodes.points)
            flipped = nodes.weights * flip_rates(nodes.points, y)
            slots = 2 * partition.locate(nodes.points[:, columns]) + y
            table = np.bincount(slots, nodes.weights - flipped, 2 * partition.size)
            table += np.bincount(slots ^ 1, flipped, 2 * partition.size)
            return Moments.of_events(table.reshape(*partition.shape, 2).astype(np.float64))

        integrate = functools.partial(stage.inputs.integrate, tally)
        return self._integrated_cells(world, partition, integrate, tolerance)

    def expect(self, world: World, term: Term, *, tolerance: float | None, delta: float) -> Answer:
        stage, columns, flip_rates = self._stage(world, term.focus)

        def averaged(x: Floats) -> Any:
            y, shown = stage.labels(x), x[:, columns]
            kept, flipped = term(shown, y).T, term(shown, 1 - y).T
            return (kept + flip_rates(x, y) * (flipped - kept)).T

        return stage.inputs.expect(averaged, bounds=term.bounds, tolerance=tolerance, delta=delta)

    def _stage(self, world: World, focus: Focus) -> tuple[World, list[int], FlipRates]:
        """The world to integrate over, the focus's columns in it, and the flip rates there."""
        return world, list(focus), functools.partial(self.flip_rates, world=world)


class _TransitionFlips(Flips):
    """Flips that ignore the input, so that the clean closed forms carry over."""

    @property
    @abc.abstractmethod
    def transition(self) -> Floats: ...

    @property
    def target_is_optimal(self) -> bool:
        return bool(self.transition.diagonal().min() >= 0.5)

    def flip_rates(self, x: Floats, y: Ints, world: World) -> Floats:
        return np.fliplr(self.transition).diagonal()[y]

    def cells(self, world: World, partition: Partition, *, tolerance: float | None) -> Answer:
        gain = self.transition.sum(axis=0).max()
        aim = tolerance and tolerance / gain
        clean = world.inputs.label_cells(world.target, partition, tolerance=aim)
        return attrs.evolve(
            clean, value=clean.value @ self.transition, tolerance=clean.tolerance * gain
        )

    def expect(self, world: World, term: Term, *, tolerance: float | None, delta: float) -> Answer:
        averaged = term if np.trace(self.transition) == 2 else relabelled(term, self.transition)
        return world.expect(averaged, tolerance=tolerance, delta=delta)


@attrs.frozen
class UniformFlips(_TransitionFlips):
    """Flips each label with probability ``rate``."""

    rate: float = rate_field()

    @property
    def transition(self) -> Floats:
        return np.array([[1 - self.rate, self.rate], [self.rate, 1 - self.rate]])


@attrs.frozen
class ClassFlips(_TransitionFlips):
    """Flips a true 0 with probability ``negative``, and a true 1 with probability ``positive``."""

    negative: float = attrs.field(converter=float)
    positive: float = attrs.field(converter=float)

    def __attrs_post_init__(self) -> None:
        if not (self.negative >= 0 and self.positive >= 0 and self.negative + self.positive < 1):
            raise ValueError(
                f"negative={self.negative} and positive={self.positive} must be probabilities "
                "with a sum below 1; at 1, labels carry no information."
            )

    @property
    def transition(self) -> Floats:
        return np.array([[1 - self.negative, self.negative], [self.positive, 1 - self.positive]])


@attrs.frozen
class MassartNoise(Flips):
    """Flips the label at ``x`` with probability ``function(x)``, which never exceeds ``rate``.

    By default, labels flip at the full rate where the first coordinate is above its mean, and
    never elsewhere.
    """

    rate: float = rate_field()
    function: Callable[[Floats], ArrayLike] | None = attrs.field(
        default=None, validator=attrs.validators.optional(attrs.validators.is_callable())
    )

    @property
    def target_is_optimal(self) -> bool:
        return True

    @property
    def _is_plain_value(self) -> bool:
        return self.function is None

    def flip_rates(self, x: Floats, y: Ints, world: World) -> Floats:
        if self.function is None:
            return np.where(x[:, 0] > world.inputs.mean[0], self.rate, 0.0)
        rates = np.asarray(self.function(x), dtype=np.float64)
        if rates.shape not in ((), y.shape):
            raise ValueError(
                f"The rate function returned shape {rates.shape} for {len(y)} rows; "
                "it must return one flip probability for each row."
            )
        if (stray := ~((rates >= 0) & (rates <= self.rate + 1e-12))).any():
            raise ValueError(
                f"The rate function returned {rates[stray][0]:.6g}, outside [0, {self.rate}]. "
                "Clip it, or raise the rate."
            )
        return np.broadcast_to(rates, y.shape)
