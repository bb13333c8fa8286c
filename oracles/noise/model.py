"""What a noise model must offer to the simulated oracles."""

import abc
from typing import Any

import attrs

from oracles.arrays import Floats, Ints, Seed, flip_rate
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

    @property
    def target_is_optimal(self) -> bool:
        """Whether no rule predicts the observed labels better than the target does."""
        return False


def rate_field() -> Any:
    return attrs.field(converter=lambda value: flip_rate(value, "rate"))
