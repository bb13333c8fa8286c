"""Classes that few examples identify, and that statistical queries cannot learn quickly."""

import functools
import itertools
import math

import numpy as np
from numpy.polynomial.hermite_e import hermegauss, hermevander
from numpy.typing import ArrayLike
from scipy.special import factorial, ndtr

from oracles.arrays import Floats, frozen_floats, whole_number
from oracles.concepts import Parity, Stripes
from oracles.distributions import Gaussian
from oracles.distributions.gaussian import bivariate_normal, normal_density
from oracles.world import World

MAX_PARITIES = 10**6
MAX_MOMENTS = 12


def parities(dimension: int, size: int | None = None) -> list[Parity]:
    """Every parity of ``size`` bits, or every one but the empty. On the uniform cube, no two are
    correlated."""
    dimension = whole_number(dimension, "dimension")
    sizes = (
        range(1, dimension + 1) if size is None else [whole_number(size, "size", most=dimension)]
    )
    counts = itertools.accumulate(math.comb(dimension, each) for each in sizes)
    if any(count > MAX_PARITIES for count in counts):
        raise ValueError(
            f"These are over the limit of {MAX_PARITIES:,} parities. Take fewer bits, or a size."
        )
    return [Parity(bits) for k in sizes for bits in itertools.combinations(range(dimension), k)]


def hidden_direction(direction: ArrayLike, moments: int) -> World:
    """Standard Gaussian inputs, labelled in stripes across ``direction``.

    The stripes are placed so that each class has the Gaussian's first ``moments`` moments. No
    polynomial of that degree is then correlated with the label, so a query must nearly guess the
    direction to learn anything. After Diakonikolas, Kane and Zarifis (2020).
    """
    vector = frozen_floats(direction, "direction", ndim=1)
    if not vector.any():
        raise ValueError(f"direction={vector.tolist()} must not be zero.")
    target = Stripes(vector / np.linalg.norm(vector), _edges(moments))
    return World(Gaussian.correlated(len(vector)), target)


def hidden_correlation(cosines: ArrayLike, moments: int) -> Floats:
    """Of two `hidden_direction` targets whose directions have this cosine. By Mehler's formula,
    its size is at most ``|cosine| ** (moments + 1)``."""
    edges, cosine = _edges(moments), np.clip(cosines, -1, 1)[..., None, None]
    # A target is a constant plus alternating steps, and has mean zero.
    both = bivariate_normal(edges[:, None], edges, cosine, np.sqrt(1 - cosine**2))
    steps = 2 * (-1.0) ** np.arange(len(edges))
    return np.asarray((both - np.outer(ndtr(edges), ndtr(edges))) @ steps @ steps)


@functools.cache
def _edges(moments: int) -> Floats:
    """One for each Hermite coefficient that must vanish; Hobby and Rice showed that they exist."""
    from scipy.optimize import root

    count = whole_number(moments, "moments", least=0, most=MAX_MOMENTS) + 1
    signs, norms = (-1.0) ** np.arange(count), np.sqrt(factorial(np.arange(1, count)))

    def coefficients(edges: Floats) -> Floats:
        # The integral of He_j times the density, from an edge up, is He_(j - 1) times the density.
        higher = (signs * normal_density(edges)) @ hermevander(edges, count)[:, : count - 1]
        return np.append(signs @ ndtr(-edges) - 0.5, higher / norms)

    return np.asarray(root(coefficients, 0.7 * hermegauss(count)[0], tol=1e-14).x)
