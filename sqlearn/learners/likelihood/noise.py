"""How true labels become observed ones: the transition matrix that a fit assumes."""

from typing import ClassVar

import attrs
import numpy as np

from oracles.arrays import Floats


@attrs.frozen(kw_only=True)
class FlipModel:
    """The flip rates of negatives and of positives are ``known + loadings @ parameters``.

    Each parameter lies between 0 and its own entry of ``bounds``. A new model of noise is a
    subclass with its own ``loadings``.
    """

    loadings: ClassVar[Floats]

    known: tuple[float, float] = (0.0, 0.0)
    bounds: tuple[float, ...] = ()
    declared: bool = False
    """Whether the oracle declares flips, which makes them a likelier cause of mixed labels than
    overlap is."""

    @property
    def size(self) -> int:
        """The number of parameters."""
        return int(self.loadings.shape[1])

    @property
    def lowest_rate(self) -> float:
        """A rate without a label is the mean of the two labels' rates."""
        return sum(self.known) / 2

    @property
    def highest_rate(self) -> float:
        return float(self.highest_flips.mean())

    @property
    def highest_flips(self) -> Floats:
        return self.flips(np.array(self.bounds))

    def imbalances(self, rates: Floats) -> tuple[Floats, Floats]:
        """At each mean rate, the least and the most by which positives' rate can exceed it."""
        lowest, highest = self.known, self.highest_flips
        return (
            np.maximum(lowest[1] - rates, rates - highest[0]),
            np.minimum(highest[1] - rates, rates - lowest[0]),
        )

    def flips(self, parameters: Floats) -> Floats:
        return np.asarray(self.known + self.loadings @ parameters)

    def jacobian(self, risks: Floats) -> Floats:
        """Of the chance of an observed positive at each risk, by the parameters."""
        of_negatives, of_positives = self.loadings
        return np.asarray(of_negatives - risks[:, None] * (of_negatives + of_positives))


class KnownFlips(FlipModel):
    """No flips, a rate that the user fixes, or the matrix that an oracle discloses."""

    loadings: ClassVar[Floats] = np.empty((2, 0))


class FreeFlipRate(FlipModel):
    """One rate for both labels."""

    loadings: ClassVar[Floats] = np.ones((2, 1))


class FreeClassRates(FlipModel):
    """One rate for true negatives and one for true positives."""

    loadings: ClassVar[Floats] = np.eye(2)
