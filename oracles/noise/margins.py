"""Flips that grow likelier toward the boundary of a linear target.

Among more than two classes, the margin is the lead of the best score over the second, and a flip
gives the best-scoring other class.
"""

import abc
import functools
import math
from collections.abc import Callable
from typing import Any, Protocol, TypeAlias, cast, runtime_checkable

import attrs
import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit

from oracles.arrays import Floats, Ints, flip_rate, frozen_floats, one_hot, probability
from oracles.concepts import Halfspace
from oracles.distributions import Gaussian, Mixture
from oracles.interface import Focus
from oracles.noise.flips import FlipRates, Flips
from oracles.noise.model import rate_field
from oracles.world import World

Profile: TypeAlias = Callable[[Floats], Floats]
"""The flip rate at each absolute margin."""


@runtime_checkable
class _Scoring(Protocol):
    def scores(self, x: Floats, /) -> Floats:
        """A column for each class. The highest gives the label."""
        ...


class _MarginFlips(Flips):
    @abc.abstractmethod
    def _fit(self, distances: Floats, masses: Floats) -> Profile:
        """The profile, given the inputs' distinct absolute margins in rising order."""

    target_is_optimal = True
    _is_plain_value = True

    def flip_rates(self, x: Floats, y: Ints, world: World) -> Floats:
        return self._profile(world)(_distances(world, x))

    def flipped_to(self, x: Floats, y: Ints, world: World) -> Ints:
        scores = cast(_Scoring, world.target).scores(x)
        others = np.where(one_hot(y, world.classes), -np.inf, scores)
        return np.asarray(others.argmax(axis=1))

    def _stage(self, world: World, focus: Focus) -> tuple[World, list[int], FlipRates]:
        profile, (stage, columns) = self._profile(world), world.reduced(focus)
        return stage, columns, lambda x, y: profile(_distances(stage, x))

    def _profile(self, world: World) -> Profile:
        if not isinstance(world.target, Halfspace | _Scoring):
            raise ValueError(
                f"{type(self).__name__} needs the margin of a Halfspace or a LinearClassifier, but "
                f"the target is {world.target!r}. Use MassartNoise with your own rate function."
            )
        return world.inputs.remembered((self, world.target), lambda: self._new_profile(world))

    def _new_profile(self, world: World) -> Profile:
        line, _ = world.reduced(())
        nodes = line.inputs.nodes()
        distances, places = np.unique(_distances(line, nodes.points), return_inverse=True)
        return self._fit(distances, np.bincount(places, nodes.weights).astype(np.float64))


def _distances(world: World, x: Floats) -> Floats:
    if isinstance(world.target, Halfspace):
        return np.abs(world.target.margin(x))
    ranked = np.sort(cast(_Scoring, world.target).scores(x), axis=1)
    return np.asarray(ranked[:, -1] - ranked[:, -2])


class _RankedFlips(_MarginFlips):
    """The rate depends on the share of inputs that lie nearer the boundary, so it has no units."""

    @abc.abstractmethod
    def _flipped_within(self, shares: Floats) -> Floats:
        """Pr(flipped, and among this share of the inputs nearest the boundary)."""

    def _fit(self, distances: Floats, masses: Floats) -> Profile:
        # Points at equal distance share their ranks, which keeps the mean rate exact on atoms.
        flipped = np.diff(self._flipped_within(np.append(0, np.cumsum(masses))))
        rates = np.clip(flipped / np.maximum(masses, 1e-300), 0, 0.5)
        changes = np.flatnonzero(np.abs(np.diff(rates)) > 1e-9)
        edges = distances[changes] / 2 + distances[changes + 1] / 2
        return functools.partial(_steps, edges, rates[np.append(0, changes + 1)])


def _steps(edges: Floats, heights: Floats, distances: Floats) -> Floats:
    return heights[np.searchsorted(edges, distances)]


@attrs.frozen
class BoundaryFlips(_RankedFlips):
    """The share ``2 * rate`` of the inputs nearest the boundary get a fair coin for a label."""

    rate: float = rate_field()

    def _flipped_within(self, shares: Floats) -> Floats:
        return np.minimum(shares / 2, self.rate)


@attrs.frozen
class TsybakovNoise(_RankedFlips):
    """Flips with mean ``rate``, whose probability rises to 1/2 at the boundary.

    The inputs that flip with probability above ``1/2 - t`` have mass at most a constant times
    ``t ** (alpha / (1 - alpha))``. A smaller ``alpha`` puts more of them near 1/2.
    """

    rate: float = rate_field()
    alpha: float = 0.5

    def __attrs_post_init__(self) -> None:
        probability(self.alpha, "alpha")

    def _flipped_within(self, shares: Floats) -> Floats:
        # At rank u the flip rate is (1 - scale * (u / reach) ** (1 / alpha - 1)) / 2, up to reach.
        reach = min(2 * self.rate / (1 - self.alpha), 1)
        scale = min((1 - 2 * self.rate) / self.alpha, 1)
        inside = np.minimum(shares, reach) / (reach or 1)
        return np.asarray(reach * (inside - self.alpha * scale * inside ** (1 / self.alpha)) / 2)


def _optional_rate(value: Any) -> float | None:
    return None if value is None else flip_rate(value, "rate")


@attrs.frozen
class OverlappingClasses(_MarginFlips):
    """Logistic labels: the log odds of label 1 are in proportion to the target's margin.

    The scale makes ``rate`` the Bayes error. Without a rate the margin itself is the log odds,
    which in a world from `gaussian_classes` labels each point by the class that it came from.
    """

    rate: float | None = attrs.field(default=None, converter=_optional_rate)

    def _fit(self, distances: Floats, masses: Floats) -> Profile:
        from scipy.optimize import brentq

        if (rate := self.rate) is None:
            return functools.partial(_logistic, 1.0)
        if rate == 0:
            return np.zeros_like

        def surplus(log_slope: float) -> Any:
            return masses @ _logistic(math.exp(log_slope), distances) - rate

        if surplus(200) >= 0:
            raise ValueError(
                f"rate={self.rate} is out of reach: {masses[0]:.3g} of the inputs lie on the "
                "boundary, where the odds are even. Move the threshold off them."
            )
        return functools.partial(_logistic, math.exp(brentq(surplus, -200, 200, xtol=1e-10)))


def _logistic(slope: float, distances: Floats) -> Floats:
    return np.asarray(expit(-slope * distances))


def gaussian_classes(
    negative: ArrayLike, positive: ArrayLike, cov: ArrayLike, prior: float = 0.5
) -> World:
    """Two Gaussian classes with these means, and the Bayes rule as the target.

    ``prior`` is the share of the positive class. Observe the world through `OverlappingClasses`.
    """
    share, cov = probability(prior, "prior"), frozen_floats(cov, "cov", ndim=2)
    low, high = (frozen_floats(mean, "each mean", ndim=1) for mean in (negative, positive))
    inputs = Mixture([Gaussian(low, cov), Gaussian(high, cov)], np.array([1 - share, share]))
    try:
        weights = np.asarray(np.linalg.solve(cov, high - low), dtype=np.float64)
    except np.linalg.LinAlgError:
        raise ValueError(f"cov={cov} is singular; drop the redundant coordinates.") from None
    threshold = weights @ (low + high) / 2 - math.log(share / (1 - share))
    return World(inputs, Halfspace(weights, float(threshold)))
