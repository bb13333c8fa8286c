"""What a noise model must offer to the simulated oracles."""

import abc
from collections.abc import Callable
from typing import Any

import attrs

from oracles.arrays import Floats, Ints, Seed, flip_rate, whole_number
from oracles.concepts import Halfspace
from oracles.interface import Answer, Partition, Term
from oracles.world import World


class NoiseModel(abc.ABC):
    """Corrupts each example independently. The three methods describe one observed law."""

    @abc.abstractmethod
    def corrupt(self, x: Floats, y: Ints, world: World, *, rng: Seed) -> tuple[Floats, Ints]:
        """The observed version of examples drawn from ``world``."""

    @abc.abstractmethod
    def cells(self, world: World, partition: Partition, *, tolerance: float | None) -> Answer:
        """The probability of each observed (cell, label)."""

    @abc.abstractmethod
    def expect(self, world: World, term: Term, *, tolerance: float | None, delta: float) -> Answer:
        """The mean of a function of an observed example."""

    @property
    def transition(self) -> Floats | None:
        """P(observed label | true label), a row for each true label, if that is all the noise.

        Only such noise has an unbiased correction.
        """
        return None

    def transition_among(self, classes: int) -> Floats | None:
        """The `transition` in a world of this many classes."""
        if self.transition is not None and len(self.transition) != classes:
            raise ValueError(
                f"{self!r} is noise for {len(self.transition)} classes, but the target has "
                f"{classes}. Use TransitionFlips with a row and a column for each class."
            )
        return self.transition

    @property
    def target_is_optimal(self) -> bool:
        """Whether no rule predicts the observed labels better than the target does."""
        return False

    @property
    def _is_plain_value(self) -> bool:
        """Whether it holds no code of the user's, whose behaviour could change."""
        return False

    def _integrated_cells(
        self,
        world: World,
        partition: Partition,
        integrate: Callable[[float | None], Answer],
        tolerance: float | None,
    ) -> Answer:
        """Every trial of a sweep needs the same integral, so plain values share it."""
        if not (self._is_plain_value and isinstance(world.target, Halfspace)):
            return integrate(tolerance)
        key = self, world.target, partition
        return world.inputs.remembered_integral(key, integrate, tolerance)


def class_number(value: Any) -> int:
    return whole_number(value, "a class", least=0)


def rate_field() -> Any:
    return attrs.field(converter=lambda value: flip_rate(value, "rate"))
