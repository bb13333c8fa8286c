"""Strategies for input distributions.

Every number is drawn from a short list, so cases are readable and sums of atoms are exact.
"""

from collections.abc import Callable
from typing import Any, Literal, TypeAlias

import numpy as np
from hypothesis import strategies as st

from oracles import (
    Atoms,
    BooleanCube,
    Box,
    Distribution,
    Empirical,
    Gaussian,
    Mixture,
    Polytope,
    Product,
    Segment,
)
from oracles.arrays import Floats, whole_number

MAX_DIMENSION = 12
Rank: TypeAlias = Literal["full", "positive", "any"]

_PLACES = st.sampled_from([0, 1, -1, 2, -2, 0.5, -0.5, 3, -3, 1.5, 8])
_SLOPES = st.sampled_from([0, 1, -1, 0.5, -0.5])
_SCALES = [1, 2, 0.5, 3, 0.125, 10]
_MASSES = st.sampled_from([1, 2, 3, 5, 20])
_BIASES = [0.5, 0.25, 0.75, 0.1, 0.9]
_MARGINALS = [
    ("uniform", ()),
    ("norm", ()),
    ("expon", ()),
    ("laplace", ()),
    ("lognorm", (1,)),
    ("triang", (0.25,)),
    ("poisson", (2,)),
]


def distributions(
    *families: type[Distribution],
    min_dimension: int = 1,
    max_dimension: int = 4,
    rank: Rank = "positive",
) -> st.SearchStrategy[Distribution]:
    """Distributions of the given classes, or of every class that `oracles` has.

    By default they may be flat: singular Gaussians, constant coordinates, segments.
    ``rank="full"`` leaves those out, and ``rank="any"`` adds single points.
    """
    least = whole_number(min_dimension, "min_dimension", most=MAX_DIMENSION)
    most = whole_number(max_dimension, "max_dimension", least=least, most=MAX_DIMENSION)
    if rank not in ("full", "positive", "any"):
        raise ValueError(f'rank={rank!r} must be "full", "positive" or "any".')
    for family in families:
        if not (isinstance(family, type) and family in _BUILDERS):
            names = ", ".join(known.__name__ for known in _BUILDERS)
            raise ValueError(f"{family!r} is not a family; choose among the classes {names}.")

    def has_rank(inputs: Distribution) -> bool:
        found = np.linalg.matrix_rank(inputs.covariance, tol=1e-9)
        return bool(found >= {"full": inputs.dimension, "positive": 1, "any": 0}[rank])

    return _distribution(families or tuple(_BUILDERS), least, most, rank != "full").filter(has_rank)


@st.composite
def _distribution(
    draw: st.DrawFn, families: tuple[type, ...], least: int, most: int, flat: bool
) -> Distribution:
    build = _BUILDERS[draw(st.sampled_from(families))]
    return build(draw, draw(st.sampled_from(range(least, most + 1))), flat)


def vector(draw: st.DrawFn, entries: st.SearchStrategy[Any], size: int) -> Floats:
    return np.array([draw(entries) for _ in range(size)], dtype=np.float64)


def _scales(draw: st.DrawFn, dimension: int, flat: bool) -> Floats:
    return vector(draw, st.sampled_from(_SCALES + [0] * flat), dimension)


def _points(draw: st.DrawFn, dimension: int, least: int, most: int) -> Floats:
    rows = st.tuples(*[_PLACES] * dimension)
    return np.array(draw(st.lists(rows, min_size=least, max_size=most)), dtype=np.float64)


def _gaussian(draw: st.DrawFn, dimension: int, flat: bool) -> Gaussian:
    factor = np.eye(dimension)
    factor[np.tril_indices(dimension, -1)] = vector(draw, _SLOPES, sum(range(dimension)))
    if flat:  # A coordinate with nothing of its own is a sum of the earlier ones.
        factor *= vector(draw, st.sampled_from([1, 1, 1, 0]), dimension)
    factor *= _scales(draw, dimension, flat=False)[:, None]
    return Gaussian(vector(draw, _PLACES, dimension), factor @ factor.T)


def _box(draw: st.DrawFn, dimension: int, flat: bool) -> Box:
    low = vector(draw, _PLACES, dimension)
    return Box(low, low + _scales(draw, dimension, flat))


def _cube(draw: st.DrawFn, dimension: int, flat: bool) -> BooleanCube:
    biases = vector(draw, st.sampled_from(_BIASES + [0, 1] * flat), dimension)
    return BooleanCube(dimension, biases if np.ptp(biases) else biases[0])


def _atoms(draw: st.DrawFn, dimension: int, flat: bool) -> Atoms:
    points = _points(draw, dimension, 1 if flat else dimension + 1, dimension + 5)
    return Atoms(points, vector(draw, _MASSES, len(points)))


def _table(draw: st.DrawFn, dimension: int, flat: bool) -> Empirical:
    return Empirical(_points(draw, dimension, 2 if flat else dimension + 1, dimension + 12))


def _segment(draw: st.DrawFn, dimension: int, flat: bool) -> Segment:
    start = vector(draw, _PLACES, dimension)
    signs = vector(draw, st.sampled_from([1, -1]), dimension)
    return Segment(start, start + signs * _scales(draw, dimension, flat))


def _polytope(draw: st.DrawFn, dimension: int, flat: bool) -> Polytope:
    """A corner with an edge along some or all of the axes, and a few more vertices."""
    edges = draw(st.sampled_from(range(dimension, 0, -1))) if flat else dimension
    sides = np.diag(_scales(draw, dimension, flat=False))[:edges]
    corner = np.vstack([np.zeros(dimension), sides]) + vector(draw, _PLACES, dimension)
    more = _points(draw, dimension, 0, 2 if dimension <= 4 else 0).reshape(-1, dimension)
    return Polytope(np.vstack([corner, more]))


def _product(draw: st.DrawFn, dimension: int, flat: bool) -> Product:
    from scipy import stats

    chosen = [draw(st.sampled_from(_MARGINALS)) for _ in range(dimension)]
    return Product([getattr(stats, name)(*shape) for name, shape in chosen])


def _mixture(draw: st.DrawFn, dimension: int, flat: bool) -> Mixture:
    builders = st.sampled_from([_gaussian, _box, *[_segment, _atoms] * flat])
    parts = [draw(builders)(draw, dimension, flat) for _ in range(draw(st.integers(2, 3)))]
    return Mixture(parts, vector(draw, _MASSES, len(parts)))


# Shrinking moves toward the first.
_BUILDERS: dict[type, Callable[[st.DrawFn, int, bool], Distribution]] = {
    BooleanCube: _cube,
    Atoms: _atoms,
    Box: _box,
    Gaussian: _gaussian,
    Segment: _segment,
    Empirical: _table,
    Polytope: _polytope,
    Mixture: _mixture,
    Product: _product,
}
