"""Noise that flips labels and leaves inputs alone."""

import abc
import functools
from collections.abc import Callable
from typing import Any, TypeAlias, cast

import attrs
import numpy as np
from numpy.typing import ArrayLike

from oracles.arrays import Floats, Ints, Seed, array_field, whole_number
from oracles.interface import Answer, Focus, Partition, Term
from oracles.interface.code import whole_code
from oracles.interface.inputs.nodes import Moments, Nodes
from oracles.noise.correction import is_identity, relabelled
from oracles.noise.model import NoiseModel, class_number, rate_field
from oracles.world import World

FlipRates: TypeAlias = Callable[[Floats, Ints], Floats]


def _to_any_other(classes: int) -> Floats:
    if classes < 2:
        raise ValueError("These examples have no label to flip; give the world a target.")
    return (1 - np.eye(classes)) / (classes - 1)


class Flips(NoiseModel):
    """Flips each label independently. A subclass gives `flip_rates`, and nothing else.

    Among more than two classes, a flipped label becomes each of the others equally often, unless
    the subclass gives `flipped_to` as well.
    """

    @abc.abstractmethod
    def flip_rates(self, x: Floats, y: Ints, world: World) -> Floats:
        """The chance that each example's true label ``y`` is flipped."""

    def flipped_to(self, x: Floats, y: Ints, world: World) -> Ints | None:
        """What each label would become, where that depends on the input. Two classes need none."""
        return None

    def corrupt(self, x: Floats, y: Ints, world: World, *, rng: Seed) -> tuple[Floats, Ints]:
        rng = np.random.default_rng(rng)
        flipped = rng.random(len(y)) < self.flip_rates(x, y, world)
        if world.classes == 2 or not flipped.any():
            return x, y ^ flipped
        observed = y.copy()
        if (to := self.flipped_to(x[flipped], y[flipped], world)) is None:
            to = rng.multinomial(1, self._destinations(world)[y[flipped]]).argmax(axis=1)
        observed[flipped] = to
        return x, observed

    def cells(self, world: World, partition: Partition, *, tolerance: float | None) -> Answer:
        stage, columns, flip_rates = self._stage(world, partition.focus)

        def tally(nodes: Nodes) -> Moments:
            x, y = nodes.points[:, columns], stage.labels(nodes.points)
            flipped = nodes.weights * flip_rates(nodes.points, y)
            slots, size = world.classes * partition.locate(x), world.classes * partition.size
            to = self.flipped_to(nodes.points, y, stage) if world.classes > 2 else None
            kept, moved = (
                np.bincount(slots + labels, weights, size).reshape(*partition.shape, -1)
                for labels, weights in [
                    (y, nodes.weights - flipped),
                    (y if to is None else to, flipped),
                ]
            )
            spread = self._destinations(world) if to is None else np.eye(world.classes)
            return Moments.of_events(kept + moved @ spread)

        integrate = functools.partial(stage.inputs.integrate, tally)
        return self._integrated_cells(world, partition, integrate, tolerance)

    def expect(self, world: World, term: Term, *, tolerance: float | None, delta: float) -> Answer:
        stage, columns, flip_rates = self._stage(world, term.focus)
        others = range(1, len(self._destinations(world)))

        def averaged(x: Floats) -> Any:
            y, shown = stage.labels(x), x[:, columns]
            kept = term(shown, y).T
            to = self.flipped_to(x, y, stage) if world.classes > 2 else None
            choices = [(y + k) % world.classes for k in others] if to is None else [to]
            flipped = sum(term(shown, labels).T for labels in choices) / len(choices)
            return (kept + flip_rates(x, y) * (flipped - kept)).T

        return stage.inputs.expect(averaged, bounds=term.bounds, tolerance=tolerance, delta=delta)

    def _destinations(self, world: World) -> Floats:
        """P(observed label | true label), given that it was flipped."""
        return _to_any_other(world.classes)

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
        return bool((self.transition.diagonal() == self.transition.max(axis=1)).all())

    def flip_rates(self, x: Floats, y: Ints, world: World) -> Floats:
        return np.asarray(self._flips(world).sum(axis=1)[y])

    def cells(self, world: World, partition: Partition, *, tolerance: float | None) -> Answer:
        transition = self._transition(world)
        gain = transition.sum(axis=0).max()
        aim = tolerance and tolerance / gain
        clean = world.inputs.label_cells(world.target, partition, tolerance=aim)
        return attrs.evolve(clean, value=clean.value @ transition, tolerance=clean.tolerance * gain)

    def expect(self, world: World, term: Term, *, tolerance: float | None, delta: float) -> Answer:
        transition = self._transition(world)
        averaged = term if is_identity(transition) else relabelled(term, transition)
        return world.expect(averaged, tolerance=tolerance, delta=delta)

    def _transition(self, world: World) -> Floats:
        return cast(Floats, self.transition_among(world.classes))

    def _flips(self, world: World) -> Floats:
        return self._transition(world) * (1 - np.eye(world.classes))

    def _destinations(self, world: World) -> Floats:
        flips = self._flips(world)
        return np.asarray(flips / np.maximum(flips.sum(axis=1, keepdims=True), 1e-300))


@attrs.frozen
class UniformFlips(_TransitionFlips):
    """Flips each label with probability ``rate``, among any number of classes."""

    rate: float = rate_field()

    @property
    def transition(self) -> Floats:
        return self.transition_among(2)

    def transition_among(self, classes: int) -> Floats:
        kept = (1 - self.rate) * np.eye(classes)
        return kept + self.rate * _to_any_other(classes) if self.rate else kept


def redirected(destinations: ArrayLike, rate: float) -> Floats:
    """The transition in which each class becomes its destination, with probability ``rate``."""
    kept = np.eye(np.size(destinations))
    return np.asarray(kept + rate * (kept[np.asarray(destinations)] - kept))


@attrs.frozen
class PairFlips(_TransitionFlips):
    """With probability ``rate`` a label becomes the next class, and the last becomes the first."""

    rate: float = rate_field()

    @property
    def transition(self) -> Floats:
        return self.transition_among(2)

    def transition_among(self, classes: int) -> Floats:
        return redirected((np.arange(classes) + 1) % classes, self.rate)


@attrs.frozen
class OneSidedFlips(_TransitionFlips):
    """With probability ``rate``, a label of any other class becomes the class ``to``."""

    rate: float = rate_field()
    to: int = attrs.field(default=0, converter=class_number)

    @property
    def transition(self) -> Floats:
        return self.transition_among(max(self.to + 1, 2))

    def transition_among(self, classes: int) -> Floats:
        whole_number(self.to, "to", least=0, most=classes - 1)
        return redirected(np.full(classes, self.to), self.rate)


@attrs.frozen(repr=False)
class TransitionFlips(_TransitionFlips):
    """``matrix[true, observed]`` is the chance of each observed label, so each row sums to 1."""

    matrix: Floats = array_field("matrix", ndim=2)

    __repr__ = whole_code

    def __attrs_post_init__(self) -> None:
        square = self.matrix.shape[0] == self.matrix.shape[1] > 1
        if not (square and self.matrix.min() >= 0 and np.allclose(self.matrix.sum(axis=1), 1)):
            raise ValueError(
                f"matrix={self.matrix.tolist()} must have a row and a column for each class, and "
                "each row must be probabilities that sum to 1. Transpose it if its columns do."
            )

    @property
    def transition(self) -> Floats:
        return np.asarray(self.matrix / self.matrix.sum(axis=1, keepdims=True))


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

    target_is_optimal = True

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
