"""The parameters of a rule and of its noise, chosen so that label rates are nearly linear in them.

A row is labelled 1 with probability ``rate + (1 - 2 rate) sigmoid(w @ z)``. The weights ``w``
make poor parameters: they are infinite for a sharp rule, and trade against the rate along a
curve. So the parameters are ``m`` and those of the `FlipModel`, with

    m = (1 - 2 rate) w / sqrt(Var(w @ z) + 8 / pi).

Fragments fix ``m`` almost independently of the rate. The *strength* ``sqrt(Var(m @ z))`` is below
``1 - 2 rate``, and reaches it as the rule becomes sharp. Where the two labels flip at different
rates, ``rate`` is their mean.
"""

import functools
import math
from typing import Any, ClassVar

import attrs
import numpy as np

from oracles.arrays import Floats

PROBIT_VARIANCE = 8 / math.pi
"""Of the normal distribution whose distribution function is as steep as the sigmoid."""
_STEEP = 4.0
"""A standard deviation of the log odds. Below it, straight steps do as well."""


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


@attrs.frozen(slots=False, eq=False)
class Space:
    """The allowed parameters: the slopes of ``m``, its intercept, then those of the noise."""

    covariance: Floats
    """Of the columns."""
    sharpest: float
    """The largest standard deviation of the log odds."""
    noise: FlipModel
    curves: tuple[Floats, ...] = ()
    """As `Design.curves`."""

    @property
    def width(self) -> int:
        """The number of slopes, and so the place of the intercept."""
        return len(self.covariance)

    @property
    def reach(self) -> float:
        """The largest strength, over ``1 - 2 rate``."""
        return self.sharpest / math.sqrt(self.sharpest**2 + PROBIT_VARIANCE)

    @functools.cached_property
    def rate_gradient(self) -> Floats:
        return np.concatenate([np.zeros(self.width + 1), self.noise.loadings.sum(axis=0) / 2])

    def rate(self, parameters: Floats) -> float:
        return self.noise.lowest_rate + float(self.rate_gradient @ parameters)

    def strength(self, parameters: Floats) -> tuple[float, Floats]:
        """The strength and its gradient."""
        gradient = np.zeros(len(parameters))
        gradient[: self.width] = self.covariance @ parameters[: self.width]
        strength = math.sqrt(max(float(gradient @ parameters), 0))
        return strength, gradient / (strength or 1)

    def strongest(self, parameters: Floats) -> float:
        """The largest strength at this flip rate."""
        return (1 - 2 * self.rate(parameters)) * self.reach

    def is_sharp(self, parameters: Floats) -> bool:
        return self.strength(parameters)[0] >= self.strongest(parameters) - 1e-4

    def gain(self, parameters: Floats) -> float:
        return float(gain(self.strength(parameters)[0], self.rate(parameters)))

    def around(self, parameters: Floats) -> "Space":
        """The part within one step. A leap to a sharp rule can strand its boundary in a cell."""
        spread = self.strength(parameters)[0] * self.gain(parameters)
        return Space(self.covariance, min(self.sharpest, 4 * spread + 4), self.noise)

    def constraints(self, parameters: Floats) -> tuple[Floats, Floats]:
        """The normal and the slack of each limit: on the strength, and on the noise."""
        (strength, outward), noise = self.strength(parameters), parameters[self.width + 1 :]
        upward = np.eye(len(noise), len(parameters), self.width + 1)
        normals = np.vstack([outward + 2 * self.reach * self.rate_gradient, upward, -upward])
        room = self.strongest(parameters) - strength
        return normals, np.concatenate([[room], self.noise.bounds - noise, noise])

    def nearest(self, parameters: Floats) -> Floats:
        """An allowed point with the same boundary."""
        near, noise = parameters.copy(), slice(self.width + 1, None)
        near[noise] = near[noise].clip(0, np.array(self.noise.bounds))
        near[: noise.start] /= max(self.strength(near)[0] / self.strongest(near), 1)
        return near

    def coefficients(self, parameters: Floats) -> Floats:
        """The weights ``w`` of the columns, then the intercept."""
        return parameters[: self.width + 1] * self.gain(parameters)

    def coefficient_jacobian(self, parameters: Floats) -> Floats:
        return self.by_parameters(np.eye(self.width + 1), parameters)

    def by_parameters(self, by_coefficients: Floats, parameters: Floats) -> Floats:
        """Derivatives by the coefficients, along the last axis, as derivatives by these."""
        (strength, outward), rate = self.strength(parameters), self.rate(parameters)
        factor, rule = gain(strength, rate), slice(self.width + 1)
        gradient = strength * outward + 2 * (1 - 2 * rate) * self.rate_gradient
        by_gain = by_coefficients @ parameters[rule] * factor**3 / PROBIT_VARIANCE
        derivatives = np.multiply.outer(by_gain, gradient)
        derivatives[..., rule] += factor * by_coefficients
        return np.asarray(derivatives)


@attrs.frozen(slots=False, eq=False)
class CurvedSpace(Space):
    """Near a sharp rule, a straight step that only turns the boundary also adds strength at second
    order, which multiplies every weight. Rows notice that, so the line search would crawl. Here a
    step from the ``origin`` is scaled to the strength that it promised."""

    origin: Floats | None = attrs.field(default=None, kw_only=True)

    def around(self, parameters: Floats) -> Space:
        steep = self.strength(parameters)[0] * self.gain(parameters) > _STEEP
        sharpest = super().around(parameters).sharpest
        return attrs.evolve(self, sharpest=sharpest, origin=parameters if steep else None)

    def nearest(self, parameters: Floats) -> Floats:
        if self.origin is not None and (promised := self.strength(self.origin)[1] @ parameters) > 0:
            parameters = parameters.copy()
            parameters[: self.width + 1] *= promised / self.strength(parameters)[0]
        return super().nearest(parameters)


def gain(strength: Any, rate: Any) -> Any:
    """``w / m``."""
    return (PROBIT_VARIANCE / ((1 - 2 * rate) ** 2 - strength**2)) ** 0.5
