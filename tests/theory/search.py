"""A search for the tightest case of an inequality, and the cases that it searches."""

import numpy as np
import pytest
from hypothesis import Phase, given, settings, target
from hypothesis import strategies as st

from oracles import Atoms, Box, Gaussian, Halfspace, Mixture


def assert_bound(cases, ratio, *, breaks_at, accuracy=1e-9, examples=60):
    """``ratio(*case)`` is at most 1, and the same search refutes a bound ``breaks_at`` as tight.

    The ratio is the side that should be smaller over the other; ``accuracy`` allows for the
    numerical error in it.
    """

    def search(factor, examples):
        @settings(max_examples=examples, phases=[Phase.generate, Phase.target])
        @given(cases)
        def holds(case):
            found = float(ratio(*case))
            target(found)
            assert factor * found <= 1 + accuracy, "the bound fails"

        holds()

    search(1, examples)
    # This search stops at its first counterexample, so a generous limit costs nothing.
    with pytest.raises(AssertionError, match="the bound fails"):
        search(breaks_at, 2000)


def over(smaller, larger):
    """A ratio that is 0 where the claim is empty, and infinite where it is flatly wrong."""
    if smaller <= 1e-12:
        return 0.0
    return smaller / larger if larger > 0 else np.inf


def vectors(dimension, least=-2, most=2):
    """Small integers, among which the tight cases lie."""
    return st.lists(st.integers(least, most), min_size=dimension, max_size=dimension).map(np.array)


def directions(dimension):
    return vectors(dimension).filter(np.any).map(lambda v: v / np.linalg.norm(v))


def halfspaces(dimension):
    thresholds = st.just(0) | st.integers(-4, 4).map(lambda n: n / 4)
    return st.builds(Halfspace, directions(dimension), thresholds)


def boxes(dimension):
    return vectors(dimension, 1, 3).map(lambda reach: Box(-reach, reach))


@st.composite
def gaussians(draw, dimension):
    factor = np.tril([draw(vectors(dimension)) for _ in range(dimension)], -1) / 2
    factor += np.diag(draw(vectors(dimension, 1, 3)))
    return Gaussian(draw(vectors(dimension)) / 2, factor @ factor.T)


def mixtures(dimension):
    return st.builds(Mixture, st.tuples(gaussians(dimension), boxes(dimension)), vectors(2, 1, 4))


def densities(dimension):
    """Inputs of full rank with finite M and V."""
    return boxes(dimension) | gaussians(dimension) | mixtures(dimension)


@st.composite
def atoms(draw, dimension):
    points = draw(st.lists(vectors(dimension), min_size=2, max_size=6, unique_by=tuple))
    return Atoms(points, draw(vectors(len(points), 1, 5)))


def in_any_dimension(*parts, most=3):
    """One value from each of some strategies that take the dimension."""
    return st.integers(1, most).flatmap(lambda d: st.tuples(*(part(d) for part in parts)))


def pairs_on(inputs, most=3):
    """Inputs and two halfspaces with unit weights. Opposites, often the tight case, are common."""
    opposed = in_any_dimension(inputs, halfspaces, most=min(most, 2)).map(
        lambda case: (*case, Halfspace(-case[1].weights, -case[1].threshold))
    )
    free = in_any_dimension(inputs, halfspaces, halfspaces, most=most)
    return st.integers(0, 3).flatmap(lambda choice: free if choice < 3 else opposed)
