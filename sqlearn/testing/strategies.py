"""Strategies for targets, noise and whole worlds."""

from collections.abc import Sequence
from typing import Any, TypeAlias, TypeVar

import numpy as np
from hypothesis import strategies as st

from oracles import ClassFlips, Distribution, Halfspace, NoiseModel, World
from oracles.arrays import flip_rate
from oracles.noise import NOISE_FAMILIES
from sqlearn.testing.inputs import distributions, vector

T = TypeVar("T")
Scope: TypeAlias = T | Sequence[T] | st.SearchStrategy[T]
"""One value, a list to choose from, or a strategy."""

_WEIGHTS = st.sampled_from([1, 0, -1, 2, -2, 3, -3])
_POSITIVE_SHARES = st.sampled_from([0.5, 0.25, 0.75, 0.15, 0.85, 0.35, 0.65, 0.05, 0.95])
_RATE_STEPS = [0, 1, 0.5, 0.75, 0.25]


def as_strategy(scope: Scope[T], kind: type, name: str) -> st.SearchStrategy[T]:
    if isinstance(scope, st.SearchStrategy):
        return scope
    listed: list[Any] = list(scope) if isinstance(scope, list | tuple) else [scope]
    if not listed or not all(isinstance(each, kind) for each in listed):
        raise ValueError(f"{name}={scope!r} must be a {kind.__name__}, a list or a strategy.")
    return st.sampled_from(listed)


def round_between(low: float, high: float) -> float:
    """The number in this range with the fewest digits."""
    middle = float(low + high) / 2
    rounded = (round(middle, digits) + 0.0 for digits in range(16))
    return next((each for each in rounded if low <= each <= high), middle)


@st.composite
def halfspaces(draw: st.DrawFn, inputs: Distribution) -> Halfspace:
    """Small whole weights for the inputs' scale, and a threshold that leaves 5% to 95% positive.

    Atoms may force other shares, and zero weights give a constant. Mass lies on the boundary only
    where arithmetic is exact, so that rounding never decides a label.
    """
    points = inputs.sample(512, rng=0)
    spread = np.where(np.ptp(points, axis=0) > 1e-9, points.std(axis=0), 1)
    # Powers of two keep the weights short and their sums exact.
    scales = 2.0 ** np.round(np.log2(spread.max() / spread))
    weights = vector(draw, _WEIGHTS, inputs.dimension) * scales
    below = 1 - draw(_POSITIVE_SHARES)
    scores = np.sort(points @ weights)
    low, high = np.quantile(scores, [below - 0.02, below + 0.02], method="nearest")
    if high - low < 1e-9:  # An atom: go to the gap on one side of it.
        above, under = scores[scores > high + 1e-9], scores[scores < low - 1e-9]
        if len(under) and (below < 0.5 or not len(above)):
            low = under[-1]
        else:
            high = above[0] if len(above) else low + 1
    support = inputs.support
    if support is not None and not (support.points % 0.125).any() and draw(st.booleans()):
        return Halfspace(weights, low)
    threshold = round_between(0.9 * low + 0.1 * high, 0.1 * low + 0.9 * high)
    if np.isclose(scores, threshold, rtol=0, atol=1e-9).any():
        threshold = round_between(threshold + (high - low) / 100, threshold + (high - low) / 10)
    return Halfspace(weights, threshold)


def worlds(inputs: Scope[Distribution] | None = None) -> st.SearchStrategy[World]:
    """Inputs, by default any of `distributions`, with one of their `halfspaces` as the target."""
    drawn = distributions() if inputs is None else as_strategy(inputs, Distribution, "inputs")
    return drawn.flatmap(lambda each: halfspaces(each).map(lambda target: World(each, target)))


def scoped_worlds(
    inputs: Scope[Distribution] | None,
    listed: Scope[World] | None,
    *,
    default: st.SearchStrategy[Distribution],
) -> st.SearchStrategy[World]:
    if listed is None:
        return worlds(default if inputs is None else inputs)
    if inputs is not None:
        raise ValueError("Give inputs= or worlds=, not both; a world has its own inputs.")
    return as_strategy(listed, World, "worlds")


def flip_rates(max_rate: float = 0.4) -> st.SearchStrategy[float]:
    """Zero, ``max_rate`` and rates between."""
    most = flip_rate(max_rate, "max_rate")
    return st.sampled_from([min(round(step * most, 12), most) for step in _RATE_STEPS])


def noise_models(*families: str, max_rate: float = 0.4) -> st.SearchStrategy[NoiseModel]:
    """Models of the named `oracles.NOISE_FAMILIES`, or of all. Some need a halfspace target."""
    for family in families:
        if family not in NOISE_FAMILIES:
            raise ValueError(f"{family!r} is unknown; choose from {', '.join(NOISE_FAMILIES)}.")
    rates = flip_rates(max_rate)
    each = [
        st.builds(ClassFlips, rates, rates)
        if family == "class-conditional"
        else st.builds(NOISE_FAMILIES[family], rates)
        for family in families or NOISE_FAMILIES
    ]
    return st.one_of(each)
