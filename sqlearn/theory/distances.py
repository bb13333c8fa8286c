"""How far apart two classifiers are, on whole examples and as fragments show them.

The measures on fragments are sums over cells. They are exact on finite supports and parallel
segments. Otherwise they fall short by about 1e-4 of their value where cell probabilities have a
closed form, and carry the error of numerical integration where they do not. An `Empirical` table is
read in coarse cells, as a sample of its population.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from oracles.arrays import Floats, frozen_floats, whole_number
from oracles.concepts import Concept, Halfspace
from oracles.distributions import Distribution
from oracles.world import World
from sqlearn.theory.laws import Laws, observation_laws


def disagreement(inputs: Distribution, first: Concept, second: Concept) -> float:
    """The probability that two classifiers differ: the epsilon of "differ by epsilon"."""
    return World(inputs, first).error(second)


def variation_distance(first: ArrayLike, second: ArrayLike) -> float:
    """Definition 14, for two lists of probabilities: the L1 distance, which is at most 2."""
    p, q = frozen_floats(first, "first", ndim=1), frozen_floats(second, "second", ndim=1)
    if p.shape != q.shape:
        raise ValueError(f"There are {len(p)} and {len(q)} probabilities; give equally many.")
    return float(np.abs(p - q).sum())


def total_variation(first: World, second: World, *, coordinate: int | None = None) -> float:
    """Between the laws of a fragment (coordinate, value, label); half their L1 distance.

    On one coordinate of shared inputs this is Lemma 16's ``A_i = E|q_C - q_C'|``.
    """
    return _mean_over_fragments(first, second, coordinate, lambda laws: laws.variation)


def squared_hellinger(first: World, second: World, *, coordinate: int | None = None) -> float:
    """Between the laws of a fragment, from 0 to 1. Telling them apart takes about 1 / this."""
    return _mean_over_fragments(first, second, coordinate, lambda laws: laws.hellinger)


def excess_loss(
    inputs: Distribution, target: Concept, hypothesis: Concept, *, coordinate: int | None = None
) -> float:
    """Definition 13: the hypothesis's quadratic loss less the target's, ``E (q_C - q_H)^2``."""

    def squared_gaps(laws: Laws) -> Floats:
        masses = laws.tables.sum(axis=(0, 2)) / 2
        return np.asarray(laws.variation**2 / np.where(masses > 0, masses, 1))

    worlds = World(inputs, target), World(inputs, hypothesis)
    return _mean_over_fragments(*worlds, coordinate, squared_gaps)


def chow_parameters(inputs: Distribution, halfspace: Halfspace) -> Floats:
    """``(E[C], E[C x])`` with C in {0, 1}: what fragments reveal, and Theorem 4 compares."""
    signed = inputs.chow(halfspace).value
    return np.asarray(np.roll(signed + np.append(inputs.mean, 1), 1) / 2)


def _mean_over_fragments(
    first: World, second: World, coordinate: int | None, by_cell: Callable[[Laws], Floats]
) -> float:
    dimension = first.inputs.dimension
    chosen = (
        range(dimension)
        if coordinate is None
        else [whole_number(coordinate, "coordinate", least=0, most=dimension - 1)]
    )
    return float(np.mean([by_cell(observation_laws(first, second, i)).sum() for i in chosen]))
