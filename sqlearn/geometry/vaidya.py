"""Vaidya's volumetric cutting-plane method, driven by a separation callback."""

import math
from collections.abc import Callable
from typing import Literal, NamedTuple, TypeAlias

import attrs
import numpy as np

from oracles.arrays import Floats, whole_number
from sqlearn.geometry.polytope import SearchRegion

SearchStatus: TypeAlias = Literal["found", "volume exhausted", "iteration limit", "precision limit"]

QUERIES_PER_DIMENSION = 200
"""The default cap. Cuts use up double precision in about a quarter of this."""
SHALLOWEST = 0.5
"""A cut that passes further behind the centre than this many local radii removes too little."""
THINNEST = 4 * float(np.finfo(np.float64).eps)


class Cut(NamedTuple):
    """Every solution u has ``normal @ (u - point) >= depth``, where ``point`` was the query.

    Depth 0 cuts through the query. A negative depth allows for error in the normal.
    """

    normal: Floats
    depth: float = 0.0

    @classmethod
    def through_origin(cls, normal: Floats, point: Floats) -> "Cut":
        """The cut ``normal @ u >= 0``, as seen from the query ``point``."""
        return cls(normal, -float(normal @ point))


Separator: TypeAlias = Callable[[Floats], Cut | None]
"""Accepts a point by returning None, or cuts it off."""


@attrs.frozen(eq=False)
class Search:
    """How a search ended. ``point`` is the last query, a solution only if ``status`` is found."""

    status: SearchStatus
    point: Floats
    queries: int


def vaidya(
    separator: Separator,
    dimension: int,
    *,
    log_volume: float = -math.inf,
    max_queries: int | None = None,
) -> Search:
    """Search the cube [-1, 1]^dimension for a point that ``separator`` accepts.

    Guarantee
        If the cuts are valid, "volume exhausted" proves that the solutions in the cube have
        volume below ``exp(log_volume)``. "precision limit" means that the cuts became too fine
        for double precision, or too shallow to make progress. Faces of the cube are dropped
        like any other row, so a query may lie outside it.

    Cost
        O(n log n - log_volume) queries in Anstreicher's analysis, with O(n^3) time between them.
        The step lengths and the inexact centring here are practical choices outside that proof.
        From 24 dimensions on, several cuts share one recentring.

    Source
        Vaidya's method as used in Long, "Halfspace learning, linear programming, and
        nonmalicious distributions" (1994), Lemma 2, with Anstreicher's central cuts.
    """
    dimension = whole_number(dimension, "dimension")
    if math.isnan(log_volume):
        raise ValueError("log_volume=nan must be a number, or -inf for no limit.")
    if max_queries is None:
        max_queries = QUERIES_PER_DIMENSION * dimension
    polytope = SearchRegion(dimension)
    for queries in range(1, whole_number(max_queries, "max_queries") + 1):
        point = polytope.point
        cut = separator(point.copy())
        if cut is None:
            return Search("found", point, queries)
        if status := _apply(cut, polytope, log_volume):
            return Search(status, point, queries)
    return Search("iteration limit", point, queries)


def _apply(cut: Cut, polytope: SearchRegion, log_volume: float) -> SearchStatus | None:
    """Cut, drop and recentre; or say why the search cannot go on."""
    normal = np.asarray(cut.normal, dtype=np.float64)
    if normal.shape != polytope.point.shape:
        raise ValueError(f"A cut's normal has shape {normal.shape}, not {polytope.point.shape}.")
    row = normal @ polytope.basis
    radius = math.sqrt(row @ row)
    if not math.isfinite(radius + cut.depth):
        raise ValueError(f"A cut must be finite, but the separator returned {cut}.")
    rounding = THINNEST * (np.abs(normal) @ np.abs(polytope.point))
    if radius <= rounding or cut.depth < -SHALLOWEST * radius:
        return "precision limit"
    try:
        polytope.drop_weakest()
        polytope.cut(row / radius, cut.depth / radius)
        if not polytope.off_centre:
            return None
        polytope.recentre()
    except FloatingPointError:
        return "precision limit"
    # The bound always exceeds -barrier, which is free to test.
    if -polytope.barrier < log_volume and polytope.log_volume_bound() < log_volume:
        return "volume exhausted"
    return None
