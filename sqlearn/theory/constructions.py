"""The hard cases of Goldberg's paper. Each is a pair of rival worlds that fragments confuse."""

import itertools
import math
from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import Literal, TypeAlias

import numpy as np

from oracles.arrays import Floats, probability, whole_number
from oracles.concepts import Halfspace
from oracles.distributions import Atoms, Box, Distribution, Gaussian, Mixture, Segment
from oracles.world import World
from sqlearn.theory.tube import PLANE, Tube

Rivals: TypeAlias = tuple[World, World]
Growth: TypeAlias = Callable[[int], float | Fraction] | float | Literal["exponential"]
"""An increasing function f >= 1; a number p stands for ``u**p``, and "exponential" for ``2**u``."""

MAX_DEPTH = 20
MAX_NESTED_GROWTH = 1e12
"""Beyond this, doubles cannot hold a segment apart from the axis."""
MAX_BLOCK_GROWTH = 1e7
"""Beyond this, rounding moves a boundary by more than the width that tells the rivals apart."""


def twin_squares() -> Rivals:
    """Fact 1: two distributions on unit squares, whose fragments have the same law."""

    def squares(*corners: tuple[int, int]) -> Mixture:
        return Mixture([Box(np.array(corner), np.add(corner, 1)) for corner in corners])

    return (
        World(squares((0, 0), (4, 2), (1, 2), (5, 4)), Halfspace([0.5, -1], -1)),
        World(squares((0, 2), (4, 0), (1, 4), (5, 2)), Halfspace([-0.5, -1], -4)),
    )


def twin_atoms() -> Rivals:
    """Fact 1, corrected: one law of fragments, and opposite labels for the origin."""
    return (
        World(_atoms([[0, 0], [1, 1], [0, -1], [-1, 0]]), Halfspace([1, 1], -0.5)),
        World(_atoms([[0, 1], [1, 0], [0, 0], [-1, -1]]), Halfspace([1, 1], 0.5)),
    )


def twin_boolean_layers(dimension: int = 4) -> Rivals:
    """Fact 21: one law of Boolean fragments. Coordinates past the fourth are always 0."""
    corners = np.array(list(itertools.product([0, 1], repeat=4)))
    padded = np.pad(corners, ((0, 0), (0, whole_number(dimension, "dimension", least=4) - 4)))
    ones = corners.sum(axis=1)

    def world(layer_masses: Sequence[int], threshold: float) -> World:
        masses = np.take(layer_masses, ones) / np.bincount(ones)[ones]
        return World(Atoms(padded, masses), Halfspace(np.ones(padded.shape[1]), threshold))

    return world([2, 2, 2, 2, 2], 1.5), world([3, 0, 1, 6, 0], 2.5)


def twin_boolean_corners() -> Rivals:
    """Fact 21 in three dimensions: one law of fragments, and opposite labels for 000 and 010."""
    return (
        World(_atoms([[0, 0, 0], [1, 1, 0], [0, 1, 0], [0, 0, 1]]), Halfspace([1, -1, -1], -0.5)),
        World(_atoms([[1, 0, 0], [0, 1, 0], [0, 0, 0], [0, 1, 1]]), Halfspace([1, 1, -1], 0.5)),
    )


def twin_gaussians(first: float = 45, second: float = 30, threshold: float = 0.3) -> Rivals:
    """Section 5: Gaussians of two covariances, whose fragments have the same law.

    Fragments show only the threshold, and each coordinate's correlation with the margin. Let those
    be the cosines of these two angles, in degrees. The coordinates can lie on the same side of the
    margin's direction or on opposite sides, and are then correlated by the cosine of the angles'
    difference or of their sum.
    """
    if not (0 < first < 90 and 0 < second < 90 and first != second):
        raise ValueError(f"The angles {first!r} and {second!r} must differ, and lie in (0, 90).")
    angles = np.radians([first, second])

    def world(between: float) -> World:
        inputs = Gaussian.correlated(2, math.cos(between))
        return World(inputs, Halfspace(np.linalg.solve(inputs.cov, np.cos(angles)), threshold))

    return world(angles[0] + angles[1]), world(angles[0] - angles[1])


def parallel_segments(xi: float) -> Rivals:
    """Example 2: opposite classifiers, which only ``xi / (1 - xi)`` of fragments tell apart."""
    if probability(xi, "xi") > 0.5:
        raise ValueError(f"xi={xi!r} must be at most 0.5, where every fragment tells already.")
    inputs = Mixture([_segment([xi, 0], [1, 1 - xi]), _segment([0, xi], [1 - xi, 1])])
    return _rivals(inputs, Halfspace([1, -1]), Halfspace([-1, 1]))


def four_tubes(epsilon: float) -> Rivals:
    """Halfspaces that differ by ``epsilon`` and need ``1 / epsilon^4`` fragments; M, V bounded."""
    epsilon = probability(epsilon, "epsilon")
    wide = [Tube(1 / 2, np.array([0, side])) for side in (1, -1)]
    narrow = [Tube(epsilon / 2, np.array([side * epsilon, 0])) for side in (1, -1)]
    inputs = Mixture([*wide, *narrow], np.repeat([1 - epsilon, epsilon], 2))
    return _rivals(inputs, Halfspace(PLANE[1] + PLANE[0]), Halfspace(PLANE[1] - PLANE[0]))


def nested_segments(growth: Growth, level: int, depth: int | None = None) -> Rivals:
    """Theorem 12: bounded inputs in 3-D, with rivals that differ by ``2**-level``.

    For ``delta <= 1/6`` they need more than ``growth(2**(level + 1))`` fragments. The inputs
    depend only on ``depth``, the last level that they serve, which is ``level`` by default.
    """
    level, masses = _levels(level, depth)
    segments = []
    for j, size in enumerate(_sizes(growth, 1, len(masses), MAX_NESTED_GROWTH)):
        offset = np.array([2 * j + 3, -2 * j - 1, -2]) / ((4 * j + 6) * size)
        segments += [Segment(offset, offset + 1), Segment(-offset, 1 - offset)]
    rival = Halfspace([level - 1, level + 2, -2 * level - 1])
    return _rivals(_in_pairs(segments, masses), Halfspace([1, 1, -2]), rival)


def nested_segments_variation(growth: Growth, level: int, depth: int | None = None) -> Fraction:
    """The exact total variation between those rivals, also where doubles cannot hold them."""
    level, masses = _levels(level, depth)
    parts = [masses[j] / _size(growth, 2 ** (j + 1)) for j in range(level, len(masses))]
    return Fraction(2, 3) * sum(parts)


def widening_blocks(growth: Growth, level: int, depth: int | None = None) -> Rivals:
    """Section 2.3: Theorem 12 in the plane. The rivals disagree on block ``level`` alone."""
    level, masses = _levels(level, depth)
    lengths = _sizes(growth, 2, len(masses), MAX_BLOCK_GROWTH)
    ends = np.append(0, np.cumsum(lengths))
    segments = [
        _segment([low, low + lift], [high, high + lift])
        for low, high in itertools.pairwise(ends)
        for lift in (0, 1)
    ]
    length = lengths[level]
    return _rivals(
        _in_pairs(segments, masses),
        Halfspace([length + 1, -length], ends[level]),
        Halfspace([1 - length, length], ends[level + 1]),
    )


def widening_blocks_variation(growth: Growth, level: int, depth: int | None = None) -> Fraction:
    """The exact total variation between those rivals, also where doubles cannot hold them."""
    level, masses = _levels(level, depth)
    return masses[level] / (2 * _size(growth, 2 ** (level + 2)))


def _segment(start: Sequence[float], end: Sequence[float]) -> Segment:
    return Segment(np.array(start), np.array(end))


def _atoms(points: Sequence[Sequence[float]]) -> Atoms:
    return Atoms(np.array(points))


def _rivals(inputs: Distribution, first: Halfspace, second: Halfspace) -> Rivals:
    return World(inputs, first), World(inputs, second)


def _in_pairs(segments: Sequence[Segment], masses: Sequence[Fraction]) -> Mixture:
    return Mixture(segments, np.repeat(np.array(masses, dtype=np.float64), 2))


def _levels(level: int, depth: int | None) -> tuple[int, list[Fraction]]:
    """The level, and masses that halve at each step; the last takes all that is left."""
    level = whole_number(level, "level", least=0, most=MAX_DEPTH)
    depth = level if depth is None else whole_number(depth, "depth", least=level, most=MAX_DEPTH)
    return level, [Fraction(1, 2 ** min(j + 1, depth)) for j in range(depth + 1)]


def _size(growth: Growth, scale: int) -> Fraction:
    if callable(growth):
        size = growth(scale)
    elif growth == "exponential":
        size = 2**scale
    elif isinstance(growth, int | float) and 0 <= growth <= 40:
        size = scale**growth
    else:
        raise ValueError(
            f'growth={growth!r} must be a function, a power from 0 to 40, or "exponential".'
        )
    if not 1 <= size < math.inf:
        raise ValueError(f"growth({scale}) is {size!r}, but must be finite and at least 1.")
    return Fraction(size if isinstance(size, int | Fraction) else float(size))


def _sizes(growth: Growth, shift: int, count: int, limit: float) -> Floats:
    sizes = []
    for level in range(count):
        sizes.append(_size(growth, 2 ** (level + shift)))
        if sizes[-1] > limit:
            raise ValueError(
                f"growth({2 ** (level + shift)}) is over {limit:.0e}, too much for double "
                f"precision. Keep level and depth below {level}, or use the exact total variation."
            )
    return np.array(sizes, dtype=np.float64)
